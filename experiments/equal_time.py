"""Training different objectives for the same time."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from richcld_jax.cli import training
from richcld_jax.cli.flags import Flags
from richcld_jax.data.store import Transitions
from richcld_jax.objectives import Objective
from richcld_jax.runs.batching import Batch
from richcld_jax.runs.host import Host

TIMED_ITERATIONS = 4


def parsed(arguments: Sequence[str], *configs: type, decoder: str = "small") -> Flags:
    """Flags as a command would read them: the options of the configs and, with a default `decoder`, an objective's."""
    flags = Flags(arguments)
    for config in configs:
        flags.add_options(config)
    if decoder:
        training.add_objective_flags(flags, decoder)
    flags.parse()
    return flags


def seconds_per_iteration(problem: Callable[[], tuple[Objective, Transitions]], record: Path) -> float:
    """The fastest of a few compiled iterations. It is measured once and kept, so that a sweep that resumes agrees."""
    if not record.exists():
        batch, times = Batch([(*problem(), 0)], Host()), []
        state = batch.init()
        for _ in range(TIMED_ITERATIONS):
            started = time.perf_counter()
            state = jax.block_until_ready(batch.advance(state, TIMED_ITERATIONS))[0]
            times.append(time.perf_counter() - started)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(min(times)))
    return json.loads(record.read_text())
