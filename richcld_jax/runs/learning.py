"""What the runs that learn a decoder from fixed data share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import jax

from richcld_jax.data.form import Form
from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.objectives import Objective, State
from richcld_jax.objectives.condensing import condense, scaled_for
from richcld_jax.runs.catalogue import describe
from richcld_jax.runs.folder import RunFolder
from richcld_jax.runs.history import Row
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.trained import TrainedDecoder

Seed: TypeAlias = int | Sequence[int]
Out: TypeAlias = str | os.PathLike | None
MOST_SEEDS = 64  # each keeps several files open


@dataclass(frozen=True)
class Result:
    decoder: TrainedDecoder
    metrics: dict[str, Any]
    history: list[Row]


def checked_seeds(seed: Seed) -> list[int]:
    seeds = [int(each) for each in seed] if isinstance(seed, Sequence) else [int(seed)]
    if len(seeds) > MOST_SEEDS:
        raise InputError(f"at most {MOST_SEEDS} seeds run at once, not {len(seeds):,}")
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= each < 2**32 for each in seeds):
        raise InputError(f"seeds must be distinct whole numbers from 0 to 2**32 - 1, not {seed}")
    return seeds


def plan_folders(
    out: Out,
    seed: Seed,
    settings: dict[str, Any],
    budget: tuple[str, int],
    flags: dict[str, Any],
    form: Form = Form(),
    iteration_cost: int = 1,
) -> dict[int, RunFolder | None]:
    """The checked folder of each seed: `out` itself for one seed, and `out/seed_N` for a sequence of them."""
    seeds = checked_seeds(seed)
    if out is None:
        return dict.fromkeys(seeds)
    folders = {}
    for each in seeds:
        path = Path(out, f"seed_{each}") if isinstance(seed, Sequence) else Path(out)
        folders[each] = RunFolder(
            path, settings | {"seed": each}, budget, flags | {"seed": each}, asdict(form), iteration_cost
        )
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
    evaluate: Callable[[TrainedDecoder, Job], dict[str, Any]],
) -> list[Result]:
    """Trains one decoder for each seed, and adds the figures from `evaluate` to those of its last iteration."""
    # Seeds that share a store must go on sharing it.
    scaled = {id(data): scaled_for(objective.decoder, data) for data in {id(data): data for data in stores}.values()}
    condensed = {key: condense(objective, data) for key, data in scaled.items()}
    first = scaled[id(stores[0])]
    # Tracing first refuses a decoder that does not suit the data before anything is written.
    jax.eval_shape(objective.latent_size, jax.eval_shape(objective.random_params, jax.random.key(0), first), first)

    def product(data: Transitions, state: State) -> dict[str, Any]:
        return {"params": state.params, "scaling": data.observation_scaling}

    jobs = [
        Job(*condensed[id(data)], seed, folder, partial(product, scaled[id(data)]))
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
