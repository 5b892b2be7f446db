"""Times a piece of work beside its peers."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import jax

Row: TypeAlias = dict[str, Any]
Work: TypeAlias = Callable[[], object]

REPEATS = 5
# Nothing is repeated once it has used this long, so that the slowest peers stay affordable.
PATIENCE_SECONDS = 40.0


def measure(name: str, function: Callable, arguments: tuple, peers: Mapping[str, Work]) -> Row:
    """Median seconds of the compiled `function` and of each peer. They take turns, so that noise hits all alike.

    A peer must return only when its device has finished.
    """
    started = time.perf_counter()
    compiled = jax.jit(function).lower(*arguments).compile()
    compile_seconds = time.perf_counter() - started
    works = {name: lambda: jax.block_until_ready(compiled(*arguments)), **peers}
    # The first call warms up, and counts only if it is too slow to repeat.
    times = {label: [_seconds(work)] for label, work in works.items()}
    for _ in range(REPEATS):
        for label, work in works.items():
            if sum(times[label]) < PATIENCE_SECONDS:
                times[label].append(_seconds(work))
    times = {label: seconds[1:] or seconds for label, seconds in times.items()}
    return {
        "name": name,
        "seconds": statistics.median(times[name]),
        "fastest_and_slowest": [min(times[name]), max(times[name])],
        "compile_seconds": compile_seconds,
        "peers": {label: statistics.median(times[label]) for label in peers},
    }


def _seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
