"""Keeping other libraries' logs to what a user can act on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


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
