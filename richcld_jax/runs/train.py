"""Learning a decoder from the user's own episodes."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from richcld_jax.data.actions import check_outliers
from richcld_jax.data.episodes import Episodes
from richcld_jax.errors import InputError
from richcld_jax.evaluation.neighbours import nearest_neighbours, neighbours_figure
from richcld_jax.evaluation.report import effective_rank, judge
from richcld_jax.networks import Conv
from richcld_jax.objectives import Objective
from richcld_jax.options import check_options, option
from richcld_jax.runs.catalogue import find_class, flags_of
from richcld_jax.runs.choices import Choices
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import Out, Result, Seed, learn_decoders, objective_settings, plan_folders
from richcld_jax.runs.loop import Job
from richcld_jax.runs.trained import TrainedDecoder

log = logging.getLogger(__name__)

SHOWN_OBSERVATIONS = 4096
LEAST_TRANSITIONS = 4
TABLE_2_STACK, TABLE_2_SHIFT = 3, 4


@dataclass(frozen=True)
class TrainRun:
    iterations: int = option(40, "Iterations of training.", least=0)
    stack: int = option(
        0, "Frames in an observation; 0 measures how many help, or takes 3 for the conv decoder.", least=0, most=64
    )
    shift: int = option(
        -1, "Largest random shift in pixels; -1 takes 4 for the conv decoder and 0 for others.", least=-1, most=64
    )

    def __post_init__(self) -> None:
        check_options(self)


def train(
    episodes: Episodes,
    run: TrainRun | None = None,
    objective: Objective | None = None,
    *,
    seed: Seed = 0,
    out: Out = None,
    host: Host | None = None,
    data_flags: dict[str, Any] | None = None,
    choices: Choices | None = None,
) -> list[Result]:
    """What `richcld train` does, with one result for each seed. Without `out`, nothing is written.

    With no `objective`, it takes the one and the decoder that `choices` picks. `data_flags` go into `flags.txt`.
    """
    run, host = run or TrainRun(), host or Host()
    host.connect()
    choices = choices or Choices(episodes)
    objective = objective or find_class("objective", choices.objective)(find_class("decoder", choices.decoder)())
    is_conv, frames = isinstance(objective.decoder, Conv), episodes.centred_frames()
    shift = run.shift if run.shift >= 0 else TABLE_2_SHIFT * is_conv
    if shift and frames.ndim != 4:
        raise InputError("shift applies to images, and these observations are vectors")
    if len(episodes.actions) < LEAST_TRANSITIONS:
        raise InputError(f"training needs at least {LEAST_TRANSITIONS} transitions, not {len(episodes.actions)}")
    check_outliers(episodes)
    if host.mesh.local_devices[0].memory_stats():  # a CPU trains on the frames where they lie
        host.check_fits("the data (see --devices)", frames.nbytes // host.mesh.size)

    views = {"stack": run.stack or (TABLE_2_STACK if is_conv else choices.stack), "shift": shift}
    settings = {"command": "train", "data": episodes.digest(), **views, **objective_settings(objective)}
    flags = (data_flags or {}) | flags_of(run) | views | flags_of(objective)
    folders = plan_folders(out, seed, settings, ("iterations", run.iterations), flags, episodes.form)
    host.announce()
    log.info("Using --stack=%d and --shift=%d.", *views.values())

    placed = host.shard(frames)
    data = host.distribute(episodes.transitions(**views, frames=placed), placed)

    def evaluate(decoder: TrainedDecoder, job: Job) -> dict[str, Any]:
        found = choices.evidence
        rows = found.observations if found else np.random.default_rng(0).permutation(len(frames))[:SHOWN_OBSERVATIONS]
        stacks = episodes.stacks(decoder.stack)[rows]
        latents, untrained = (each.encode(frames, stacks) for each in (decoder, decoder.untrained(job.seed)))
        report = judge(found, decoder.stack, latents, untrained)
        for warning in report["warnings"]:
            log.warning("Warning: %s.", warning)
        if not report["warnings"]:
            log.info("Held-out episodes show nothing amiss.")
        if job.folder:
            with job.folder.create("neighbours.png") as file:
                shown = stacks[::-1][nearest_neighbours(latents[::-1])]  # the held-out ones come last
                neighbours_figure(frames[shown]).savefig(file, dpi=100)
        sizes = {"episodes": len(episodes.lengths), "transitions": len(episodes.actions), "stack": decoder.stack}
        return report | {"effective_rank": effective_rank(latents), **sizes}

    return learn_decoders(objective, [data] * len(folders), folders, run.iterations, host, evaluate)
