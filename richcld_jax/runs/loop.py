"""The host's loop: between compiled iterations it reports, checkpoints and listens for signals."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from richcld_jax import trees
from richcld_jax.errors import DivergedError, InputError
from richcld_jax.runs import checkpoints
from richcld_jax.runs.batching import Algorithm, Batch
from richcld_jax.runs.folder import RunFolder, is_writer
from richcld_jax.runs.history import Row, recording
from richcld_jax.runs.host import Host, across_processes
from richcld_jax.runs.interrupts import deferred_signals

log = logging.getLogger(__name__)
SHOWN = ("loss", "gap", "mean_return", "success_rate")
STATE_COPIES = 2  # as it is, and as it will be


@dataclass
class Job:
    """One run. `run_jobs` fills in `state` and `rows`.

    Attributes:
        product: picks from a state the arrays that users load later, which are saved beside it.
        grows: whether the state's arrays are longer under a larger budget.
        measure: figures that the host adds to an iteration's, from its state.
    """

    algorithm: Algorithm
    data: Any
    seed: int = 0
    folder: RunFolder | None = None
    product: Callable[[Any], Any] = lambda state: None
    grows: bool = False
    measure: Callable[[Any], dict[str, float]] | None = None
    state: Any = None
    rows: list[Row] = field(default_factory=list)

    @property
    def last_figures(self) -> Row:
        return {name: value for name, value in (self.rows or [{}])[-1].items() if name != "iteration"}

    def report(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Writes the run's final figures, and gives them back."""
        if self.folder:
            self.folder.write_json("metrics.json", metrics)
        return metrics

    def save(self) -> None:
        if self.folder and is_writer():
            names = {name for row in self.rows for name in row}
            history = {name: np.array([row.get(name, np.nan) for row in self.rows]) for name in names}
            tree = {"state": self.state, "product": self.product(self.state), "history": history}
            checkpoints.save(self.folder.path, len(self.rows), tree)

    def restore(self, template: Callable[[], Any]) -> None:
        if self.folder and (arrays := checkpoints.load(self.folder.path)):
            self.state = checkpoints.fill(template(), checkpoints.part(arrays, "state"), self.grows)
            history = checkpoints.part(arrays, "history")
            self.rows = [
                _row(done + 1, {name: column[done] for name, column in history.items()})
                for done in range(self.state.iteration)
            ]
            log.info("Resuming %s after iteration %d.", self.folder.path, len(self.rows))


def run_jobs(jobs: Sequence[Job], iterations: int, host: Host | None = None) -> None:
    """Trains the jobs together, with one compilation, each from its checkpoint if it has one."""
    host = host or Host()
    batch = Batch([(job.algorithm, job.data, job.seed) for job in jobs], host)
    with ExitStack() as stack:
        signals = stack.enter_context(deferred_signals())
        host.check_fits("the state of training", STATE_COPIES * trees.size_in_bytes(batch.shapes()))
        _restore(jobs, batch)
        running = [len(job.rows) < iterations and not (job.state and job.state.converged) for job in jobs]
        # The iteration compiles, which leaves Python free, while the states are made and the files opened.
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(batch.lowered(iterations).compile) if any(running) else None
            states = _start(jobs, batch)
            record = [stack.enter_context(recording(job.folder, job.rows)) for job in jobs]
        if compiling and (needs := compiling.result().memory_analysis()):
            host.check_fits("an iteration", needs.temp_size_in_bytes + needs.output_size_in_bytes)
        done = min(len(job.rows) for job in jobs)
        bar = stack.enter_context(tqdm(total=iterations, initial=done, disable=not (host.progress and is_writer())))

        def save() -> float:
            for job, state in zip(jobs, batch.split(states), strict=True):
                job.state = state
                job.save()
            return time.monotonic() + host.checkpoint_seconds

        due = time.monotonic() + host.checkpoint_seconds
        while any(running):
            stop, save_now = across_processes(max(signals, default=0), time.monotonic() >= due).max(axis=0)
            if stop:
                signals.append(int(stop))
                break
            if save_now:
                due = save()
            stepped, infos, finite = batch.advance(states, iterations)
            outcomes = batch.split((infos, finite, stepped.converged))
            for job, (_, is_finite, _) in zip(jobs, outcomes, strict=True):
                if not is_finite:
                    save()
                    raise DivergedError(_divergence(job))
            states = stepped
            for number, (job, (info, _, converged)) in enumerate(zip(jobs, outcomes, strict=True)):
                if running[number]:
                    measured = job.measure(batch.split(states)[number]) if job.measure else {}
                    record[number](_row(len(job.rows) + 1, info | jax.tree.map(np.float64, measured)))
                    running[number] = len(job.rows) < iterations and not converged
            bar.set_postfix(
                {name: value for name, value in jobs[0].last_figures.items() if name in SHOWN}, refresh=False
            )
            bar.update()
        save()
        bar.close()
        if signals and jobs[0].folder:
            log.info("Stopped and saved: the same command continues the run.")


def _restore(jobs: Sequence[Job], batch: Batch) -> None:
    for job in jobs:
        job.restore(batch.template)
    if np.ptp(across_processes(*(len(job.rows) for job in jobs)), axis=0).any():
        raise InputError("the processes found different checkpoints: --out must be on storage that they share")
    for job in jobs:
        if job.folder and is_writer():
            checkpoints.set_aside(job.folder.path, after=len(job.rows))


def _start(jobs: Sequence[Job], batch: Batch) -> Any:
    if any(job.state is None for job in jobs):
        for job, fresh in zip(jobs, batch.split(batch.init()), strict=True):
            job.state = fresh if job.state is None else job.state
    return batch.join([job.state for job in jobs])


def _row(iteration: int, info: dict[str, np.ndarray]) -> Row:
    return {"iteration": iteration} | {name: info[name].item() for name in sorted(info)}


def _divergence(job: Job) -> str:
    kept = f" Iteration {len(job.rows)} is kept in {job.folder.path}." if job.folder else ""
    when = f"in iteration {len(job.rows) + 1} of seed {job.seed}"
    return f"the loss stopped being finite {when}.{kept} Try lower learning rates."
