"""Errors whose message is all that a user needs: the command prints them as one line."""


class RichCLDError(Exception):
    """Base of the errors below."""


class InputError(RichCLDError, ValueError):
    """A setting, file or array that cannot be used."""


class DivergedError(RichCLDError, FloatingPointError):
    """Training produced a NaN or an infinity."""


def one_line(error: BaseException) -> str:
    """An error's message without its line breaks."""
    return " ".join(str(error).split()) or type(error).__name__
