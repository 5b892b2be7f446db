"""Refusing a bad flag at once. Defining the flags imports JAX, so this reads their definitions from the source."""

import ast
import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import make_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from richcld_jax.cli.flags import Flags
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option

PACKAGE = Path(__file__).parents[1]
DEFINITION = re.compile(r'(\w+): .+ = option\(|flags\.add\(\s*"(\w+)"')
OTHER_NAMES = ("objective", "decoder", "help", "helpfull")


def screen(command: str, arguments: Sequence[str]) -> None:
    """Refuses a flag that no command has, or a value that none takes. What is not sure is left to the command."""
    if any(re.fullmatch(r"--undefok.*|(--(objective|decoder)=.*|[^-].*):.+", word) for word in arguments):
        return  # a class of the user's brings flags of its own
    known, last = _files_by_flag(), {}
    for previous, word in pairwise(["=", *arguments]):
        flag = re.match(r"--(\w+\.)?(\w+)(=|$)", word)
        may_be_value = previous.startswith("-") and "=" not in previous and not previous.startswith("--no")
        if flag and not may_be_value and not known.keys() & {flag[2], flag[2].removeprefix("no")}:
            close = difflib.get_close_matches(flag[2], known, n=2, cutoff=0.75)
            raise InputError(
                f"Unknown command line flag {flag[2]!r}" + f". Did you mean: {', '.join(close)}?" * bool(close)
            )
        # A later mention of a flag, in whatever form, overrides an earlier one.
        last[word.lstrip("-").partition("=")[0].removeprefix("no")] = None if may_be_value else flag
    for flag in last.values():
        if flag and flag[3] and not flag[1] and flag[2] in known:
            files = known[flag[2]] & {PACKAGE / "runs" / f"{command}.py"} or known[flag[2]]
            verdicts = {verdict for file in files for verdict in _verdicts(file, flag[2], flag.string)}
            if len(verdicts) == 1 and None not in verdicts:
                raise InputError(verdicts.pop())


@cache
def _files_by_flag() -> dict[str, set[Path]]:
    files: dict[str, set[Path]] = {name: set() for name in OTHER_NAMES}
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("theory/*")):  # no command runs the theory
        for match in DEFINITION.findall(path.read_text(encoding="utf-8")):
            files.setdefault("".join(match), set()).add(path)
    return files


def _verdicts(file: Path, name: str, argument: str) -> Iterator[str | None]:
    """What each definition of a flag in a file says against an argument, as far as it is written in literals."""
    for node in ast.walk(_parsed(file)):
        match node:
            case ast.AnnAssign(ast.Name(found), _, ast.Call(ast.Name("option"), [default, *_], keywords)) | ast.Call(
                ast.Attribute(attr="add"), [ast.Constant(found), default, *_], keywords
            ) if found == name:
                yield _verdict(name, default, keywords, argument)


def _verdict(name: str, default: ast.expr, keywords: list[ast.keyword], argument: str) -> str | None:
    limits = {}
    for keyword in (keyword for keyword in keywords if keyword.arg in ("least", "most", "choices")):
        with suppress(ValueError):
            limits[str(keyword.arg)] = ast.literal_eval(keyword.value)
    try:
        config = make_dataclass("Config", [(name, object, option(ast.literal_eval(default), "", **limits))])
        flags = Flags([argument])
        flags.add_options(config)
        flags.parse()
        check_options(flags.build(config))
    except InputError as error:
        return str(error)
    except ValueError:  # the default is not a literal
        return None
    return None


@cache
def _parsed(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())
