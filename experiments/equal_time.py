"""Training different objectives for the same time."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

import jax

from richcld_jax.cli import training
from richcld_jax.cli.flags import Flags
from richcld_jax.data.store import Transitions
from richcld_jax.objectives import Objective
from richcld_jax.runs.batching import Batch
from richcld_jax.runs.host import Host

TIMED_ITERATIONS = 4


def objective_from(arguments: Sequence[str]) -> Objective:
    """The objective that `richcld maze` would build from these flags."""
    flags = Flags(arguments)
    training.add_objective_flags(flags, "small")
    flags.parse()
    return training.build_objective(flags)


def seconds_per_iteration(objective: Objective, data: Transitions, record: Path) -> float:
    """The fastest of a few compiled iterations. It is measured once and kept, so that a sweep that resumes agrees."""
    if not record.exists():
        batch, times = Batch([(objective, data, 0)], Host()), []
        state = batch.init()
        for _ in range(TIMED_ITERATIONS):
            started = time.perf_counter()
            state = jax.block_until_ready(batch.advance(state, TIMED_ITERATIONS))[0]
            times.append(time.perf_counter() - started)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(min(times)))
    return json.loads(record.read_text())
