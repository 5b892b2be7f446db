"""Writing a dataset of a medium policy's episodes, so that everything offline runs with no download."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from tqdm import tqdm

from richcld_jax import trees
from richcld_jax.data.collected import write_shard
from richcld_jax.data.discovery import UNFINISHED, data_files
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.formats.plain import write_plain
from richcld_jax.data.formats.source import blaming
from richcld_jax.envs import locomotion
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.envs.maze_data import draw_frames
from richcld_jax.envs.rollouts import Episode
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.catalogue import describe_fields, flags_of, tree_digest
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.folder import RECORD, RunFolder, read_record
from richcld_jax.runs.history import recording
from richcld_jax.runs.learning import plan_folders
from richcld_jax.runs.maze_episodes import HORIZON, medium_maze_episodes
from richcld_jax.runs.medium import Played, medium_episodes
from richcld_jax.runs.tasks import TASK_HELP, task_flag, task_layout

STATES = "states/episodes.npz"
SHARD_FRAMES = 5000

Draw: TypeAlias = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Collection:
    task: str = option("cheetah-run", TASK_HELP)
    frames: int = option(100_000, "Transitions to collect, rounded up to whole episodes.", least=1, most=2_000_000)
    episode_steps: int = option(0, "Most steps in an episode; 0 takes the task's own.", least=0, most=500)
    target_return: float = option(500.0, "The mean return to come within a fifth of; 0 takes any.", least=0, most=1000)
    image_size: int = option(84, "Side of a MuJoCo frame, in pixels.", least=8, most=480)
    quality: str = option("full", "V-D4RL's shadows and antialiasing, or neither.", choices=locomotion.QUALITIES)
    observation: str = option("pixel", "How a maze's agent is drawn.", choices=tuple(CAMERAS))
    states_from: str = option("", "A collected folder whose episodes to draw again, in place of playing new ones.")

    def __post_init__(self) -> None:
        check_options(self)


def collect(run: Collection, out: str | os.PathLike, seed: int = 0, progress: bool = True) -> dict[str, Any]:
    """What `richcld collect` does. It gives the dataset's sizes and mean return."""
    layout, source = task_layout(run.task), Path(run.states_from).expanduser().resolve() if run.states_from else None
    task = tree_digest(layout) if layout else run.task
    if source and (read_record(source)["settings"].get("task"), read_record(source)["settings"]["command"]) != (
        task,
        "collect",
    ):
        raise InputError(f"{source} is not a collection of {run.task}: pass its --task")
    played = load_states(source) if source else None
    settings = {"command": "collect", **describe_fields(run), "task": task, "states_from": tree_digest(played)}
    flags = flags_of(run) | {"task": task_flag(run.task), "states_from": source or ""}
    folder = plan_folders(out, seed, settings, ("frames", run.frames), flags)[seed]
    assert folder is not None
    if folder.path.is_dir() and not (folder.path / RECORD).exists():
        for clash in (*data_files(folder.path), *folder.path.glob("states")):
            raise InputError(f"{folder.path} already holds {clash.name}: choose another --out")
    draw, origin = maze_camera(run, seed) if layout else mujoco_camera(run)

    with folder.claim():
        (folder.path / UNFINISHED).touch()
        if (folder.path / STATES).exists():
            played = load_states(folder.path)
        else:
            played = played or (play_maze(run, seed) if layout else play_locomotion(run, seed, folder, progress))
            (folder.path / STATES).parent.mkdir(exist_ok=True)
            with folder.create(STATES) as file:
                write_plain(
                    file, iter(played["observations"]), {k: played[k] for k in played.keys() - {"observations"}}
                )
        summary = write_shards(folder, played, draw, origin, progress)
        folder.write_json("metrics.json", summary)
        (folder.path / UNFINISHED).unlink()
    return summary


def play_locomotion(run: Collection, seed: int, folder: RunFolder, progress: bool) -> Played:
    steps = run.episode_steps or locomotion.EPISODE_STEPS
    with recording(folder, []) as record, tqdm(desc="Training", unit="round", disable=not progress) as bar:

        def report(row: dict[str, float]) -> None:
            record(row)
            bar.set_postfix(mean_return=row["mean_return"], refresh=False)
            bar.update()

        return medium_episodes(run.task, -(-run.frames // steps), steps, run.target_return, seed, report)


def play_maze(run: Collection, seed: int) -> Played:
    steps, batches, total = run.episode_steps or HORIZON, list[Episode](), 0
    play = quick_jit(medium_maze_episodes, "camera", "episodes", "steps")
    while total < run.frames:
        key, episodes = side_key(seed, 1 + len(batches)), -(-3 * run.frames // steps)
        batches.append(play(key, task_layout(run.task), CAMERAS[run.observation], episodes, steps))
        total += int(batches[-1].played.sum())
    played = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    played = trees.take(played, slice(np.searchsorted(played.played.sum(axis=1).cumsum(), run.frames) + 1))
    distractors = played.states.distractors.reshape(*played.observations.shape[:2], -1)
    return {
        **{name: getattr(played, name) for name in ("observations", "actions", "rewards", "terminals")},
        "physics_states": np.concatenate([played.observations, distractors], axis=2),
    }


def mujoco_camera(run: Collection) -> tuple[Draw, dict[str, Any]]:
    renderer = locomotion.Renderer(run.task, run.image_size, run.quality)
    origin = {"task": run.task, "quality": run.quality, "mujoco": locomotion.mujoco_version()}
    return lambda states, _: renderer(states), origin


def maze_camera(run: Collection, seed: int) -> tuple[Draw, dict[str, Any]]:
    camera = CAMERAS[run.observation]

    def draw(states: np.ndarray, shard: int) -> np.ndarray:
        if states.shape[1] != 2 + 2 * camera.distractors:
            raise InputError(f"these episodes were not played with the distractors of --observation={run.observation}")
        # One length for all shards compiles once.
        padded = np.resize(states, (SHARD_FRAMES + 2 * locomotion.EPISODE_STEPS, *states.shape[1:]))
        key, distractors = jax.random.fold_in(side_key(seed), shard), padded[:, 2:].reshape(len(padded), -1, 2)
        return np.asarray(quick_jit(draw_frames, "camera")(key, camera, padded[:, :2], distractors))[: len(states)]

    return draw, {"observation": run.observation}


def write_shards(
    folder: RunFolder, played: Played, draw: Draw, origin: dict[str, Any], progress: bool
) -> dict[str, Any]:
    """Draws the shards that are not there yet."""
    terminals = played.get("terminals", np.zeros(played["rewards"].shape, bool))
    is_step = np.cumsum(terminals, axis=1) <= terminals
    is_frame, lengths = np.insert(is_step, 0, True, axis=1), is_step.sum(axis=1)
    shards = (np.cumsum(lengths + 1) - lengths - 1) // SHARD_FRAMES
    for shard in tqdm(np.unique(shards), desc="Drawing", unit="shard", disable=not progress):
        name, steps = f"shard_{shard:03}.hdf5", is_step & (shards == shard)[:, None]
        if not (folder.path / name).exists():
            states = played["physics_states"][is_frame & (shards == shard)[:, None]]
            per_step = played["actions"][steps], played["rewards"][steps], terminals[steps]
            with folder.create(name) as file:
                write_shard(file, Episodes(draw(states, shard), *per_step, lengths[shards == shard]), states, origin)
    return {
        "episodes": len(lengths),
        "transitions": int(lengths.sum()),
        "mean_return": float(played["rewards"].sum(axis=1).mean()),
    }


def load_states(folder: Path) -> Played:
    """A collection's episodes from states, with `physics_states` beside their observations."""
    with blaming(folder / STATES), np.load(folder / STATES) as saved:
        return dict(saved)
