"""Refusing a misspelt flag at once. Defining the flags imports JAX, so this reads their names from the source."""

import difflib
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from richcld_jax.errors import InputError

DEFINITION = re.compile(r'(\w+): .+ = option\(|flags\.add\(\s*"(\w+)"')
OTHER_NAMES = {"objective", "decoder", "help", "helpfull"}


def flag_names() -> set[str]:
    """Those of all commands together."""
    sources = (path.read_text(encoding="utf-8") for path in Path(__file__).parents[1].rglob("*.py"))
    return OTHER_NAMES | {"".join(match) for source in sources for match in DEFINITION.findall(source)}


def check_spelling(arguments: Sequence[str]) -> None:
    """Refuses a flag that no command has. What it cannot be sure of, it leaves to the command."""
    if any(re.fullmatch(r"--undefok.*|(--(objective|decoder)=.*|[^-].*):.+", word) for word in arguments):
        return  # a class of the user's brings flags of its own
    known = flag_names()
    for previous, word in pairwise(["=", *arguments]):
        flag = re.match(r"--(?:\w+\.)?(\w+)(=|$)", word)
        may_be_value = previous.startswith("-") and "=" not in previous and not previous.startswith("--no")
        if flag and not may_be_value and not known & {flag[1], flag[1].removeprefix("no")}:
            close = difflib.get_close_matches(flag[1], known, n=2, cutoff=0.75)
            raise InputError(
                f"Unknown command line flag {flag[1]!r}" + f". Did you mean: {', '.join(close)}?" * bool(close)
            )
