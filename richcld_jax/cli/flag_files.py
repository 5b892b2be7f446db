"""Flag files. absl reads them too, but takes a byte-order mark or a comment for part of a flag, and has no limits."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from richcld_jax.errors import InputError, one_line

MOST_DEPTH, MOST_FILES, MOST_BYTES = 32, 1000, 2**20


def expand_flagfiles(arguments: Sequence[str]) -> list[str]:
    """Puts each `--flagfile`'s lines in its place."""
    opened = count(1)

    def expand(words: Iterator[str], within: tuple[Path, ...]) -> Iterator[str]:
        for word in words:
            name, equals, value = word.partition("=")
            if name not in ("--flagfile", "-flagfile"):
                yield word
                continue
            path = Path(value if equals else next(words, "")).expanduser()
            if path.resolve() in within:
                raise InputError(f"flag file {path} includes itself")
            if len(within) >= MOST_DEPTH or next(opened) > MOST_FILES:
                raise InputError(
                    f"flag files may nest {MOST_DEPTH} deep and number {MOST_FILES:,}: {path} is past that"
                )
            yield from expand(iter(read_flags(path)), (*within, path.resolve()))

    return list(expand(iter(arguments), ()))


def read_flags(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except (OSError, UnicodeError) as error:
        raise InputError(f"flag file {path} cannot be read as UTF-8 text: {one_line(error)}") from error
    if len(text) > MOST_BYTES:
        raise InputError(f"flag file {path} holds more than {MOST_BYTES:,} characters")
    lines = (line.strip() for line in text.split("\n"))
    return [without_comment(line, path) for line in lines if line and not line.startswith(("#", "//"))]


def without_comment(line: str, path: Path) -> str:
    """A flag with neither its comment nor the quotes round its value.

    >>> without_comment("--out=mine  # where it goes", Path()), without_comment('--out="run #2"', Path())
    ('--out=mine', '--out=run #2')
    """
    if quoted := re.fullmatch(r"""([^=]+=)(["'])(.*?)\2\s*((#|//).*)?""", line):
        return quoted[1] + quoted[3]
    mark = re.search(r"\s(#|//)|#\s", line)
    if not mark or os.path.lexists(line.partition("=")[2]):
        return line
    if not re.match(r"\s(#+|//)(\s|$)", line[mark.start() :]):
        raise InputError(f"flag file {path}: put spaces round the mark of a comment, or quotes round the value: {line}")
    return line[: mark.start()].rstrip()
