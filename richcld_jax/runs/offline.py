"""A whole run of offline RL on a frozen decoder."""

import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from gymnasium import spaces

from richcld_jax.control.cloning import BC
from richcld_jax.control.frozen import FrozenPolicy, LatentFQI
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.data.actions import action_range
from richcld_jax.data.collected import read_origin
from richcld_jax.data.conventions import MOST_CHOICES
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.form import Form
from richcld_jax.data.scaling import Scaling
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.errors import InputError
from richcld_jax.evaluation.playing import check_actions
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
from richcld_jax.runs.trials import MazeTrial, SimulatorTrial, Trial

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
    episode_steps: int = option(0, "Most steps in each; 0 takes the task's own.", least=0, most=100_000)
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
    if isinstance(algorithm, TD3BC | LatentFQI):
        check_rewards(episodes)
    decoder = decoder or identity_decoder(episodes)
    trial = make_trial(run, episodes, decoder.stack, Path(source).expanduser() if source else None)
    labelled, choices, bounds = settle_actions(episodes, run.task, trial.space if trial else None)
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
    folders = plan_folders(out, seed, settings, ("iterations", settings.pop("iterations")), flags, decoder.scaling.form)
    host.announce()

    # Nothing is measured on held-out transitions here, so all are learned from.
    on_latents = replace(labelled, frames=encode_episodes(decoder, episodes), form=Form()).transitions(
        held_out_share=0.0
    )
    learner, data = algorithm.suited(on_latents, *bounds)
    # Tracing first refuses an algorithm that does not suit the data before anything is written.
    jax.eval_shape(learner.init, jax.random.key(0), data)

    def policy(state: Any) -> FrozenPolicy:
        return FrozenPolicy(
            decoder.params, decoder.scaling, learner.policy(state, data), decoder.module, jax.device_put(choices)
        )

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


def identity_decoder(episodes: Episodes) -> TrainedDecoder:
    """Vector observations as their own latents."""
    return TrainedDecoder(Identity(), {}, Scaling.identity(episodes.frames.shape[1:]).replace(form=episodes.form))


def check_rewards(episodes: Episodes) -> None:
    rewards = episodes.rewards
    if not np.ptp(rewards) and not (rewards[0] and episodes.terminals.any()):
        cause = f"every reward is {rewards[0]:g} and no episode truly ends" if rewards[0] else "the data has no rewards"
        raise InputError(f"{cause}, so all policies are worth the same: add rewards, or clone with --algorithm=bc")


def settle_actions(
    episodes: Episodes, task: str, space: spaces.Space | None
) -> tuple[Episodes, np.ndarray | None, tuple[np.ndarray, np.ndarray]]:
    """The episodes with any discrete actions as labels, what the labels stand for, and the range of continuous ones."""
    labelled, choices = (episodes, None) if isinstance(space, spaces.Box) else episodes.labelled()
    if labelled.action_choices > MOST_CHOICES:
        raise InputError(
            f"the actions are whole numbers, and take {labelled.action_choices:,} distinct values where the limit is "
            f"{MOST_CHOICES:,}: if fractions would do, pass --actions=continuous"
        )
    if space:
        check_actions(task, space, (episodes.actions if choices is None else choices).shape[1:], "the data's")
        for action in () if isinstance(space, spaces.Box) else np.unique(episodes.actions, axis=0):
            if not space.contains(np.asarray(action, space.dtype).reshape(space.shape or ())):
                raise InputError(f"the data has the action {action}, which is not one of {task}'s, {space}")
    limits = (space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) and space.is_bounded() else None
    return labelled, choices, action_range(labelled, limits)


def make_trial(run: OfflineRun, episodes: Episodes, stack: int, source: Path | None) -> Trial | None:
    if not run.task:
        return None
    sizes = episodes, stack, run.test_episodes, run.episode_steps
    if layout := task_layout(run.task):
        drawn = read_origin(source).get("observation", "") if source else ""
        return MazeTrial(layout, *sizes, drawn if run.observation == "auto" else run.observation)
    return SimulatorTrial(run.task, *sizes, source)
