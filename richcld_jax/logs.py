"""Keeping other libraries' logs to what a user can act on."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def muting(logger: str, words: str) -> Iterator[None]:
    """Drops that logger's records which hold these words."""

    def is_kept(record: logging.LogRecord) -> bool:
        return words not in record.getMessage()

    logging.getLogger(logger).addFilter(is_kept)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(is_kept)


@cache
def mute_closed_loops() -> None:
    """From now on, drops the traceback of each transfer that ends after a failure has closed orbax's event loop."""
    previous = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            previous(unraisable)

    sys.unraisablehook = hook
