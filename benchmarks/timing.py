"""Times a compiled function beside its peers, work on the host, or a whole command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax

from benchmarks.rates import best_rates, product_flops
from richcld_jax.runs.compiling import quick_jit

Row: TypeAlias = dict[str, Any]
Work: TypeAlias = Callable[[], object]
Cases: TypeAlias = dict[str, Callable[[], Row]]

REPEATS = 5
# Nothing is repeated once it has used this long, so that the slowest peers stay affordable.
PATIENCE_SECONDS = 25.0
# A library's threads spin for a while after its turn, and would take a core from the next.
PAUSE_SECONDS = 0.25


def measure(function: Callable, arguments: tuple, peers: Mapping[str, Work] | None = None, steps: int = 1) -> Row:
    """The `function`, compiled as a run would, and each peer, which must return only when its device has finished.

    If the function does the peers' work `steps` times over, its figures are for one of them.
    """
    started = time.perf_counter()
    traced = quick_jit(function).trace(*arguments)
    compiled = traced.lower().compile()
    compile_seconds = time.perf_counter() - started
    ours, *theirs = take_turns([lambda: jax.block_until_ready(compiled(*arguments)), *(peers or {}).values()])
    memory: Any = compiled.memory_analysis()
    moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
    (most_flops, most_bytes), seconds = best_rates(), statistics.median(ours)
    return summary([each / steps for each in ours], moved + memory.temp_size_in_bytes) | {
        "compile_seconds": compile_seconds,
        "peers": dict(zip(peers or {}, map(statistics.median, theirs), strict=True)),
        "share_of_matmul_rate": product_flops(traced.jaxpr.jaxpr) / seconds / most_flops,
        "share_of_memory_rate": moved / seconds / most_bytes,
    }


def measure_on_host(work: Work, moved_bytes: int) -> Row:
    """Work that Python drives. Its memory is what Python and NumPy allocate, in a call of its own."""
    [times] = take_turns([work])
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return summary(times, peak) | {"share_of_memory_rate": moved_bytes / statistics.median(times) / best_rates()[1]}


def measure_command(arguments: Sequence[str], status: int = 0, is_warm: bool = False) -> Row:
    """`richcld` in a new process and an empty folder each time: with no compilation cache, or with a full one."""
    peaks = []
    with tempfile.TemporaryDirectory() as cache:
        caching = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        environment = os.environ | (caching if is_warm else {"JAX_ENABLE_COMPILATION_CACHE": "false"})

        def run() -> None:
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
                command = [sys.executable, "-c", WITH_PEAK, *arguments]
                code = subprocess.call(command, cwd=folder, env=environment, stdout=log, stderr=log)
                log.seek(0)
                *lines, peak = log.read().splitlines()
            if code != status:
                raise RuntimeError(f"richcld {' '.join(arguments)} ended with status {code}: {lines[-5:]}")
            peaks.append(int(peak))

        if is_warm:
            run()
        times = [_seconds(run)]
        while len(times) < REPEATS and sum(times) + times[-1] < PATIENCE_SECONDS:
            times.append(_seconds(run))
    return summary(times, peaks[-1])


# A child's own account of its peak memory starts from its parent's, so the command runs as a grandchild.
WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call([sys.executable, "-m", "richcld_jax", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(status)
"""


def take_turns(works: Sequence[Work]) -> list[list[float]]:
    """The seconds of each work's calls, which alternate so that noise hits all alike."""
    # The first call warms up, and counts only if it is too slow to repeat.
    times = [[_seconds(work)] for work in works]
    for _ in range(REPEATS):
        for work, seconds in zip(works, times, strict=True):
            if sum(seconds) < PATIENCE_SECONDS:
                if len(works) > 1:
                    time.sleep(PAUSE_SECONDS)
                    if seconds[-1] < PAUSE_SECONDS:
                        work()  # or a short call would be mostly the waking of its own threads
                seconds.append(_seconds(work))
    return [seconds[1:] or seconds for seconds in times]


def summary(times: Sequence[float], peak_bytes: int) -> Row:
    spread = {"fastest_and_slowest": [min(times), max(times)], "calls": len(times)}
    return {"seconds": statistics.median(times), **spread, "compile_seconds": 0, "peak_bytes": peak_bytes, "peers": {}}


def _seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
