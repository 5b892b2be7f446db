"""Holding back Ctrl-C and SIGTERM until a run has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the list of signals received, and acts on the first on leaving. A second one acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def defer(number: int, frame: FrameType | None) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
        # An earlier handler may return, and the caller must not take the run as finished.
        raise KeyboardInterrupt
