"""What the runs that learn a decoder from fixed data share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import jax

from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.objectives import Objective, State
from richcld_jax.objectives.condensing import condense
from richcld_jax.runs.catalogue import describe
from richcld_jax.runs.folder import RunFolder
from richcld_jax.runs.history import Row
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.trained import TrainedDecoder

Seed: TypeAlias = int | Sequence[int]
Out: TypeAlias = str | os.PathLike | None


@dataclass(frozen=True)
class Result:
    decoder: TrainedDecoder
    metrics: dict[str, Any]
    history: list[Row]


def plan_folders(
    out: Out, seed: Seed, settings: dict[str, Any], budget: tuple[str, int], flags: dict[str, Any]
) -> dict[int, RunFolder | None]:
    """The checked folder of each seed: `out` itself for one seed, and `out/seed_N` for a sequence of them."""
    seeds = [int(each) for each in seed] if isinstance(seed, Sequence) else [int(seed)]
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= each < 2**32 for each in seeds):
        raise InputError(f"seeds must be distinct whole numbers from 0 to 2**32 - 1, not {seed}")
    if out is None:
        return dict.fromkeys(seeds)
    folders = {}
    for each in seeds:
        path = Path(out, f"seed_{each}") if isinstance(seed, Sequence) else Path(out)
        folders[each] = RunFolder(path, settings | {"seed": each}, budget, flags | {"seed": each})
        folders[each].check()
    return {**folders}


@contextmanager
def claimed(folders: dict[int, RunFolder | None]) -> Iterator[None]:
    with ExitStack() as stack:
        for folder in filter(None, folders.values()):
            stack.enter_context(folder.claim())
        yield


def objective_settings(objective: Objective) -> dict[str, Any]:
    return {"objective": describe(objective), "network": describe(objective.network)}


def learn_decoders(
    objective: Objective,
    stores: Sequence[Transitions],
    folders: dict[int, RunFolder | None],
    iterations: int,
    host: Host,
    evaluate: Callable[[TrainedDecoder, Job], dict[str, float]],
) -> list[Result]:
    """Trains one decoder for each seed, and adds the figures from `evaluate` to those of its last iteration."""
    # Tracing first refuses a decoder that does not suit the data before anything is written.
    jax.eval_shape(
        objective.latent_size, jax.eval_shape(objective.random_params, jax.random.key(0), stores[0]), stores[0]
    )

    def product(data: Transitions, state: State) -> dict[str, Any]:
        return {"params": state.params, "scaling": data.observation_scaling}

    # Seeds that share a store must go on sharing it.
    condensed = {id(data): condense(objective, data) for data in {id(data): data for data in stores}.values()}
    jobs = [
        Job(*condensed[id(data)], seed, folder, partial(product, data))
        for data, (seed, folder) in zip(stores, folders.items(), strict=True)
    ]
    results = []
    with claimed(folders):
        run_jobs(jobs, iterations, host)
        for job in jobs:
            stack = stores[0].stacks.shape[1]  # a condensed store has joined its stacks
            decoder = TrainedDecoder(objective.network, **jax.device_get(job.product(job.state)), stack=stack)
            progress = {"iterations": len(job.rows), "converged": bool(job.state.converged)}
            metrics = job.report(evaluate(decoder, job) | job.last_figures | progress)
            results.append(Result(decoder, metrics, job.rows))
    return results
