"""Learning a decoder from the user's own episodes."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from richcld_jax.analysis.report import effective_rank, nearest_neighbours, neighbours_figure
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.memory import check_fits
from richcld_jax.errors import InputError
from richcld_jax.networks import Conv
from richcld_jax.objectives import BCRL, Objective
from richcld_jax.options import check_options, option
from richcld_jax.runs.catalogue import find_class, flags_of
from richcld_jax.runs.choices import suitable_decoder
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import Out, Result, Seed, learn_decoders, objective_settings, plan_folders
from richcld_jax.runs.loop import Job
from richcld_jax.runs.trained import TrainedDecoder

log = logging.getLogger(__name__)

REPORTED_OBSERVATIONS = 4096
LEAST_TRANSITIONS = 4


@dataclass(frozen=True)
class TrainRun:
    iterations: int = option(40, "Iterations of training.", least=0)
    stack: int = option(
        0, "Frames in an observation; 0 takes 3 for the conv decoder and 1 for others.", least=0, most=64
    )
    shift: int = option(
        -1, "Largest random shift in pixels; -1 takes 4 for the conv decoder and 0 for others.", least=-1, most=64
    )

    def __post_init__(self) -> None:
        check_options(self)


def pick_decoder(episodes: Episodes) -> str:
    name, reason = suitable_decoder(episodes)
    log.info("Picked --decoder=%s, since %s.", name, reason)
    return name


def train(
    episodes: Episodes,
    run: TrainRun | None = None,
    objective: Objective | None = None,
    *,
    seed: Seed = 0,
    out: Out = None,
    host: Host | None = None,
    data_flags: dict[str, Any] | None = None,
) -> list[Result]:
    """What `richcld train` does, with one result for each seed. Without `out`, nothing is written.

    With no `objective`, it is BCRL.C with a decoder that suits the episodes. `data_flags` go into `flags.txt`.
    """
    run, host = run or TrainRun(), host or Host()
    host.connect()
    objective = objective or BCRL(decoder=find_class("decoder", pick_decoder(episodes))())
    is_conv, frames = isinstance(objective.decoder, Conv), episodes.frames
    views = {"stack": run.stack or (3 if is_conv else 1), "shift": run.shift if run.shift >= 0 else 4 * is_conv}
    if views["shift"] and frames.ndim != 4:
        raise InputError("shift applies to images, and these observations are vectors")
    if len(episodes.actions) < LEAST_TRANSITIONS:
        raise InputError(f"training needs at least {LEAST_TRANSITIONS} transitions, not {len(episodes.actions)}")
    if memory := host.mesh.local_devices[0].memory_stats():
        free = memory["bytes_limit"] - memory["bytes_in_use"]
        check_fits("the data", frames.nbytes // host.mesh.size, free, "memory on each device (see --devices)")

    settings = {"command": "train", "data": episodes.digest(), **views, **objective_settings(objective)}
    flags = (data_flags or {}) | flags_of(run) | views | flags_of(objective)
    folders = plan_folders(out, seed, settings, ("iterations", run.iterations), flags)
    host.announce()
    scaling = "coordinate by coordinate" if frames.ndim == 2 else "less their mean image"
    log.info("Using --stack=%d and --shift=%d, with observations standardised %s.", *views.values(), scaling)

    placed = host.shard(frames)
    data = host.distribute(episodes.transitions(**views, frames=placed), placed)

    def evaluate(decoder: TrainedDecoder, job: Job) -> dict[str, float]:
        shown = np.random.default_rng(0).permutation(len(frames))[:REPORTED_OBSERVATIONS]
        latents = decoder.encode(frames, episodes.stacks(decoder.stack)[shown])
        if job.folder:
            with job.folder.create("neighbours.png") as file:
                neighbours_figure(frames[shown[nearest_neighbours(latents)]]).savefig(file, dpi=100)
        return {
            "effective_rank": effective_rank(latents),
            "episodes": len(episodes.lengths),
            "transitions": len(episodes.actions),
        }

    return learn_decoders(objective, [data] * len(folders), folders, run.iterations, host, evaluate)
