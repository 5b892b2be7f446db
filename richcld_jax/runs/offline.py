"""A whole run of offline RL on a frozen decoder."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import jax

from richcld_jax.control.cloning import BC
from richcld_jax.control.frozen import FrozenPolicy, LatentFQI
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.data.collected import read_origin
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.scaling import Scaling
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.errors import InputError
from richcld_jax.networks import Identity
from richcld_jax.options import check_options, option
from richcld_jax.runs.catalogue import describe, describe_fields, flags_of, tree_digest
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.history import Row
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import Out, Seed, claimed, plan_folders
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.tasks import TASK_HELP, task_flag, task_layout
from richcld_jax.runs.trained import TrainedDecoder
from richcld_jax.runs.trials import COMPARED_FRAMES, LocomotionTrial, MazeTrial, Trial

OfflineLearner: TypeAlias = BC | LatentFQI
ALGORITHMS: dict[str, type[OfflineLearner]] = {"td3_bc": TD3BC, "fqi": LatentFQI, "bc": BC}
# A maze's data is largely uniform play, which is not worth cloning, and only a steep discount makes a short way pay.
MAZE_TD3_BC = TD3BC(
    alpha=100.0, discount=0.92, return_steps=1, target_rate=0.02, learning_rate=1e-3, width=128, batch_size=128
)


@dataclass(frozen=True)
class OfflineRun:
    task: str = option("", f"Where to test the policy, if anywhere. {TASK_HELP}")
    iterations: int = option(100, "Iterations of training, each followed by a test.", least=1)
    test_episodes: int = option(0, "Episodes in a test; 0 takes 10, or 200 in a maze.", least=0, most=10_000)
    episode_steps: int = option(0, "Most steps in each; 0 takes the task's own.", least=0, most=500)
    observation: str = option("auto", "How a maze's agent is drawn in the data.", choices=("auto", *CAMERAS))

    def __post_init__(self) -> None:
        check_options(self)


@dataclass(frozen=True)
class Learned:
    policy: FrozenPolicy
    metrics: dict[str, Any]
    history: list[Row]


def offline(
    episodes: Episodes,
    decoder: TrainedDecoder | None = None,
    run: OfflineRun | None = None,
    algorithm: OfflineLearner | None = None,
    *,
    source: str | os.PathLike | None = None,
    seed: Seed = 0,
    out: Out = None,
    host: Host | None = None,
    other_flags: dict[str, Any] | None = None,
) -> list[Learned]:
    """What `richcld offline` does, with one result for each seed. Without `out`, nothing is written.

    With no `decoder`, vector observations are the latents. `source` is where the episodes were read from: a collected
    dataset says there how its frames were drawn, and tests draw theirs alike.
    """
    run, host = run or OfflineRun(), host or Host()
    layout = task_layout(run.task) if run.task else None
    algorithm = algorithm or (MAZE_TD3_BC if layout else TD3BC())
    if host.devices != 1 or host.processes != 1:
        raise InputError("offline runs on one device")
    if decoder is None and episodes.frames.ndim != 2:
        raise InputError("the observations are images: --run must name a run that trained a decoder for them")
    decoder = decoder or TrainedDecoder(Identity(), {}, Scaling.identity(episodes.frames.shape[1:]))
    trial = make_trial(run, episodes, decoder.stack, source)
    name = {cls: name for name, cls in ALGORITHMS.items()}.get(type(algorithm), type(algorithm).__name__)
    settings = {
        "command": "offline",
        **describe_fields(run),
        "task": tree_digest(layout) if layout else run.task,
        "algorithm": {**describe_fields(algorithm), "class": name},
        "data": episodes.digest(),
        "run": tree_digest((decoder.params, decoder.scaling)),
        "network": describe(decoder.module),
        "stack": decoder.stack,
    }
    flags = (other_flags or {}) | flags_of(run) | {"task": task_flag(run.task), "algorithm": name} | flags_of(algorithm)
    folders = plan_folders(out, seed, settings, ("iterations", settings.pop("iterations")), flags)
    host.announce()

    bounds = (-trial.reach, trial.reach) if trial else (episodes.actions.min(axis=0), episodes.actions.max(axis=0))
    learner, data = algorithm.suited(
        replace(episodes, frames=encode_episodes(decoder, episodes)).transitions(), *bounds
    )
    # Tracing first refuses an algorithm that does not suit the data before anything is written.
    jax.eval_shape(learner.init, jax.random.key(0), data)

    def policy(state: Any) -> FrozenPolicy:
        return FrozenPolicy(decoder.params, decoder.scaling, learner.policy(state, data), decoder.module)

    def test(seed: int, state: Any) -> dict[str, float]:
        return trial.figures(jax.device_put(policy(state)), (seed, int(state.iteration))) if trial else {}

    jobs = [Job(learner, data, each, folder, policy, measure=partial(test, each)) for each, folder in folders.items()]
    results = []
    with claimed(folders):
        run_jobs(jobs, run.iterations, host)
        for job in jobs:
            final = jax.device_put(policy(job.state))
            if trial and job.folder:
                trial.show(final, job.folder)
            facts = {"iterations": len(job.rows), "data_mean_return": episodes.summary()["mean_return"]}
            results.append(
                Learned(final, job.report(job.last_figures | facts | (trial.facts if trial else {})), job.rows)
            )
    return results


def make_trial(run: OfflineRun, episodes: Episodes, stack: int, source: str | os.PathLike | None) -> Trial | None:
    if not run.task:
        return None
    origin, states = read_origin(Path(source).expanduser(), COMPARED_FRAMES) if source else ({}, None)
    sizes = episodes, stack, run.test_episodes, run.episode_steps
    if layout := task_layout(run.task):
        return MazeTrial(
            layout, *sizes, origin.get("observation", "") if run.observation == "auto" else run.observation
        )
    return LocomotionTrial(run.task, *sizes, origin, states)
