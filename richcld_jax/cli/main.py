"""The entry point: picks the command, and turns errors into one line and an exit status."""

import atexit
import gc
import importlib
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.metadata import version

from richcld_jax.cli.flags import Flags
from richcld_jax.cli.screening import screen
from richcld_jax.errors import InputError, RichCLDError, one_line

COMMANDS = {
    "maze": "roll out a maze, learn a decoder from its pixels, and score it",
    "inspect": "check a dataset and print its sizes",
    "train": "learn a decoder from your own episodes",
    "encode": "write one latent for each observation of a dataset",
    "probe": "measure how much of a true state a decoder's latent holds",
    "explore": "solve a sparse-reward task from its observations with CRIEE",
    "offline": "learn a policy from a dataset on a frozen decoder",
    "collect": "record frames and true states in a simulator or a maze",
    "download": "fetch a V-D4RL dataset",
}
USAGE = "\n".join(
    [
        "usage: richcld COMMAND [--flag=value ...] [--flagfile=FILE]\n",
        *(f"  {name:9}{purpose}" for name, purpose in COMMANDS.items()),
        "\n`richcld COMMAND --help` lists a command's flags.",
    ]
)


@contextmanager
def uncollected() -> Iterator[None]:
    """Hides what is imported from the garbage collector, which would spend seconds on it, at the start and the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("--help", "-h", "help", "--version"):
        print(version("richcld-jax") if command == "--version" else USAGE)
        return 0
    log = logging.getLogger("richcld_jax")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        if command not in COMMANDS:
            raise InputError(f"unknown command {command!r}: choose one of {', '.join(COMMANDS)}")
        flags = Flags(arguments)
        screen(command, flags.arguments)
        # Each command imports only what it needs.
        with uncollected() if argv is None else nullcontext():
            module = importlib.import_module(f"richcld_jax.cli.{command}")
        module.main(flags)
    except (RichCLDError, OSError) as error:
        print(f"richcld: {one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except (MemoryError, RuntimeError, ValueError) as error:
        if not (isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", str(error))):
            raise
        print(f"richcld: out of memory ({one_line(error)[:200]}): lower the sizes, or run fewer seeds", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.handlers, log.propagate = [], True
    return 0
