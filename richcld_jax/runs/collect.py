"""Recording a dataset of frames, with the true states beside them."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from tqdm import tqdm

from richcld_jax.collection.mazes import HORIZON, maze_episodes
from richcld_jax.collection.medium import check_trainable, medium_policy
from richcld_jax.collection.shards import SHARD_FRAMES, collected_episodes, drawn_shards, played_shards
from richcld_jax.data.discovery import UNFINISHED, data_files
from richcld_jax.envs import Layout
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.envs.control_suite import QUALITIES, View, mujoco_version
from richcld_jax.envs.maze_data import draw_frames
from richcld_jax.envs.simulators import Simulator
from richcld_jax.errors import InputError
from richcld_jax.evaluation.playing import (
    Act,
    Played,
    acting,
    check_actions,
    joined,
    observed_column,
)
from richcld_jax.options import check_options, option
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.catalogue import describe_fields, flags_of, tree_digest
from richcld_jax.runs.collect_files import Shards, write_dataset
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.folder import RECORD, RunFolder, read_record
from richcld_jax.runs.history import recording
from richcld_jax.runs.learning import plan_folders
from richcld_jax.runs.policies import load_policy
from richcld_jax.runs.tasks import TASK_HELP, task_flag, task_layout

POLICIES = ("medium", "random")
AT_ONCE = 4
HALF_RETURN = 500.0  # every dm_control task's best is 1,000


@dataclass(frozen=True)
class Collection:
    task: str = option("cheetah-run", TASK_HELP)
    policy: str = option("medium", "Who plays: medium, random, or the folder of a run that saved a policy.")
    frames: int = option(100_000, "Transitions to collect, rounded up to whole episodes.", least=1, most=2_000_000)
    episode_steps: int = option(0, "Most steps in an episode; 0 takes the task's own.", least=0, most=SHARD_FRAMES)
    target_return: str | float = option(
        "auto", "The medium policy's return, to within a fifth; 0 takes any, and auto is halfway to the best."
    )
    image_size: int = option(84, "Side of a simulator's frames, in pixels.", least=8, most=480)
    quality: str = option("full", "MuJoCo with V-D4RL's shadows and antialiasing, or neither.", choices=QUALITIES)
    camera: int = option(0, "Number of dm_control's camera.", least=0)
    observation: str = option("pixel", "How a maze's agent is drawn.", choices=tuple(CAMERAS))
    states_from: str = option("", "A collected folder whose episodes to draw again, in place of playing new ones.")

    def __post_init__(self) -> None:
        check_options(self)
        try:
            is_valid = np.isfinite(self.target)
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(f"target_return must be auto or a number, not {self.target_return!r}")

    @property
    def target(self) -> float:
        return HALF_RETURN if self.target_return == "auto" else float(self.target_return)


def collect(
    run: Collection, out: str | os.PathLike, seed: int = 0, progress: bool = True, module: nn.Module | str | None = None
) -> dict[str, Any]:
    """What `richcld collect` does. It gives the dataset's sizes and mean return. `module` is as for `load_policy`."""
    layout, source = task_layout(run.task), Path(run.states_from).expanduser().resolve() if run.states_from else None
    task, saved = tree_digest(layout) if layout else run.task, Path(run.policy).expanduser().resolve()
    if source and [read_record(source)["settings"].get(key) for key in ("task", "command")] != [task, "collect"]:
        raise InputError(f"{source} is not a collection of {run.task}: pass its --task")
    if run.policy not in POLICIES and (layout or not saved.is_dir()):
        others = "in a maze" if layout else "or the folder of a run"
        raise InputError(f"policy must be one of {', '.join(POLICIES)} {others}, not {run.policy!r}")
    played = collected_episodes(source) if source else None
    policy = None if run.policy in POLICIES else load_policy(saved, module)

    digests = {
        "task": task,
        "states_from": tree_digest(played),
        "policy": tree_digest(policy) if policy else run.policy,
    }
    settings = {"command": "collect", **describe_fields(run), **digests, "target_return": run.target}
    flags = flags_of(run) | {
        "task": task_flag(run.task),
        "states_from": source or "",
        "policy": saved if policy else run.policy,
    }
    folder = plan_folders(out, seed, settings, ("frames", run.frames), flags)[seed]
    assert folder is not None
    if folder.path.is_dir() and not (folder.path / RECORD).exists():
        for clash in (*data_files(folder.path), *folder.path.glob("states")):
            raise InputError(f"{folder.path} already holds {clash.name}: choose another --out")
    if layout:
        shards, origin = maze_shards(run, layout, seed, played)
    else:
        stack = read_record(saved)["settings"].get("stack", 1) if policy else 1
        shards, origin = simulator_shards(run, seed, played, policy, stack, progress)
    with folder.claim():
        if (folder.path / UNFINISHED).exists() or not (folder.path / "metrics.json").exists():
            write_dataset(folder, shards, origin, tqdm(total=run.frames, unit="frame", disable=not progress))
        return json.loads((folder.path / "metrics.json").read_bytes())


def simulator_shards(
    run: Collection, seed: int, played: list[Played] | None, policy: Any, stack: int, progress: bool
) -> tuple[Shards, dict[str, Any]]:
    simulators = [Simulator(run.task, View(run.image_size, run.quality, run.camera)) for _ in range(AT_ONCE)]
    first, steps = simulators[0], run.episode_steps or simulators[0].episode_steps
    origin: dict[str, Any] = {"task": run.task, "quality": run.quality, "camera": run.camera}
    origin |= {"mujoco": mujoco_version()} if first.mujoco else {}
    if (drawn := first.drawn().shape[:2]) != first.frame().shape[:2]:
        origin["drawn_sides"] = drawn
    if played:
        if not (mujoco := first.mujoco):
            raise InputError(f"{run.task} cannot be drawn again from its states: only dm_control and mazes can")

        def redraw(shard: list[Played], _: int) -> list[np.ndarray]:
            return [mujoco.redraw(each["physics_state"], int(each.get("seed", [0])[0])) for each in shard]

        return lambda _, done, __: drawn_shards(played, redraw, done), origin
    if policy:
        *sides, channels = shape = policy.scaling.mean.shape
        column = observed_column(first, (*sides, channels // stack), "the policy takes")
        action = jax.eval_shape(policy, jax.random.key(0), jax.ShapeDtypeStruct(shape, np.float32))
        check_actions(run.task, first.action_space, action.shape and (action.size,), "the policy's")
    elif run.policy == "medium":
        check_trainable(first)

    def player(folder: RunFolder) -> Callable[[tuple[int, ...]], Act | None]:
        if policy:
            return lambda own: acting(policy, jax.random.key(np.random.default_rng(own).integers(2**31)), column, stack)
        return (
            (lambda _: None) if run.policy == "random" else train_medium(run, simulators, steps, seed, folder, progress)
        )

    def shards(folder: RunFolder, done: int, transitions: int) -> Iterator[list[Played]]:
        return played_shards(simulators, player(folder), steps, seed, done, run.frames - transitions)

    return shards, origin


def train_medium(
    run: Collection, simulators: list[Simulator], steps: int, seed: int, folder: RunFolder, progress: bool
) -> Callable[[tuple[int, ...]], Act]:
    is_given = run.target_return != "auto"
    with recording(folder, []) as record, tqdm(desc="Training", unit="round", disable=not progress) as bar:

        def report(row: dict[str, float]) -> None:
            record(row)
            bar.set_postfix(mean_return=row["mean_return"], refresh=False)
            bar.update()

        target = run.target if is_given or simulators[0].mujoco else None
        return medium_policy(simulators, steps, target, seed, report, insist=is_given).acting


def maze_shards(
    run: Collection, layout: Layout, seed: int, played: list[Played] | None
) -> tuple[Shards, dict[str, Any]]:
    camera = CAMERAS[run.observation]
    if played and played[0]["physics_state"].shape[1] != 2 + 2 * camera.distractors:
        raise InputError(f"these episodes were not played with the distractors of --observation={run.observation}")

    def draw(shard: list[Played], number: int) -> list[np.ndarray]:
        states = joined(shard, "physics_state")
        # Few lengths compile few times.
        padded = np.resize(states, (-(-len(states) // 2048) * 2048, states.shape[1]))
        key, distractors = jax.random.fold_in(side_key(seed), number), padded[:, 2:].reshape(len(padded), -1, 2)
        frames = np.asarray(quick_jit(draw_frames, "camera")(key, camera, padded[:, :2], distractors))
        return np.split(frames, np.cumsum([len(each["physics_state"]) for each in shard]))[:-1]

    return lambda _, done, __: drawn_shards(played or play_maze(run, layout, seed), draw, done), {
        "observation": run.observation
    }


def play_maze(run: Collection, layout: Layout, seed: int) -> list[Played]:
    """An episode's `state` is the agent's position, and its `physics_state` has the distractors' too."""
    steps, played, total = run.episode_steps or HORIZON, list[Played](), 0
    play = partial(
        quick_jit(maze_episodes, "camera", "episodes", "steps", "is_medium"), is_medium=run.policy == "medium"
    )
    number = 0
    while True:
        number += 1
        batch = jax.device_get(
            play(side_key(seed, number), layout, CAMERAS[run.observation], -(-3 * run.frames // steps), steps)
        )
        states = np.concatenate(
            [batch.observations, batch.states.distractors.reshape(*batch.observations.shape[:2], -1)], 2
        )
        for row, length in enumerate(batch.played.sum(axis=1)):
            per_step = {name: getattr(batch, name)[row, :length] for name in ("actions", "rewards", "terminals")}
            played.append(
                per_step | {"state": states[row, : length + 1, :2], "physics_state": states[row, : length + 1]}
            )
            if (total := total + length) >= run.frames:
                return played
