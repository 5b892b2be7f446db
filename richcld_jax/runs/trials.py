"""Testing an offline policy in its task's simulator, on observations like its dataset's."""

import logging
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray
from PIL import Image

from richcld_jax.analysis.maze_plots import draw_task, panels
from richcld_jax.collection.mazes import HORIZON
from richcld_jax.control.frozen import FrozenPolicy
from richcld_jax.data.collected import first_shard, read_origin, read_shard
from richcld_jax.data.episodes import Episodes
from richcld_jax.envs import Layout, Maze, MazeParams, PixelCamera, PositionCamera
from richcld_jax.envs.cameras import CAMERAS, Camera
from richcld_jax.envs.control_suite import View, mujoco_version
from richcld_jax.envs.maze import REACH
from richcld_jax.envs.simulators import Simulator
from richcld_jax.errors import InputError
from richcld_jax.evaluation.playing import Played, act, acting, joined, mean_return, observed_column, play, pushed
from richcld_jax.networks.resizing import shrink
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.folder import RunFolder

log = logging.getLogger(__name__)

AT_ONCE = 10  # each simulator has a renderer of its own
VIDEO_STEPS, VIDEO_SIDE, VIDEO_MILLISECONDS, DRAWN_PATHS = 150, 252, 40, 20
COMPARED_FRAMES, COMPARED_BLOCKS, SAME_STATE_LEVELS, FIRST_FRAME_LEVELS = 8, 6, 1.0, 6.0


class Trial(Protocol):
    space: spaces.Space  # of the actions
    facts: dict[str, Any]

    def figures(self, policy: FrozenPolicy, seed: tuple[int, int]) -> dict[str, float]: ...

    def show(self, policy: FrozenPolicy, folder: RunFolder) -> None: ...


class SimulatorTrial:
    """Episodes in a simulator on the host. `source` is where the data was read from, if it says how it was drawn."""

    def __init__(self, task: str, data: Episodes, stack: int, episodes: int, steps: int, source: Path | None) -> None:
        origin, shape = read_origin(source) if source else {}, data.frames.shape[1:]
        if origin.get("task", task) != task:
            raise InputError(f"the data was collected in {origin['task']}, not in {task}")
        side = max(data.form.sides or shape[:2]) if len(shape) == 3 else View.size
        view = View(side, origin.get("quality", View.quality), origin.get("camera", View.camera))
        self.episodes = episodes or AT_ONCE
        self.simulators = [Simulator(task, view) for _ in range(min(self.episodes, AT_ONCE))]
        first = self.simulators[0]
        self.stack, self.steps, self.space = stack, steps or first.episode_steps, first.action_space
        self.column = observed_column(first, (*data.form.sides, *shape[len(data.form.sides) :]), "the data's have")
        if self.column == "frames" and data.frames.dtype != np.uint8:
            raise InputError(f"{task} gives frames of 8 bits, and the data's are not whole grey levels")
        self.facts: dict[str, Any] = {"mujoco": mujoco_version()} if first.mujoco else {}
        if self.column == "frames":
            self.facts["frame_difference"] = self.compare_frames(
                data, first_shard(source) if source and origin else None
            )

    def compare_frames(self, data: Episodes, shard: Path | None) -> float:
        """The mean difference at the same states or, with none saved, between the typical first frames."""
        mujoco, size = self.simulators[0].mujoco, data.frames.shape[1:3]
        if mujoco and shard and "physics_state" in (saved := read_shard(shard)[0]):
            states, tolerance = saved["physics_state"][:COMPARED_FRAMES], SAME_STATE_LEVELS
            ours = shrink(mujoco.redraw(states, int(saved.get("seed", [0])[0])), size)
            theirs = data.frames[: len(states)]
        else:
            theirs = np.median(data.frames[(np.cumsum(data.lengths + 1) - data.lengths - 1)[:COMPARED_FRAMES]], axis=0)
            starts = [play(self.simulators[:1], None, (each,), 0, draw=True)[0] for each in range(COMPARED_FRAMES)]
            ours, tolerance = np.median(shrink(joined(starts, "frames"), size), axis=0), FIRST_FRAME_LEVELS
            # Coarse blocks hide what differs from one start or one release to the next, such as a pose or the stars.
            ours, theirs = (shrink(each, (COMPARED_BLOCKS, COMPARED_BLOCKS)) for each in (ours, theirs))
        if (difference := float(np.abs(ours.round() - theirs).mean())) > tolerance:
            log.warning(
                "Warning: the task's frames differ from the dataset's by %.1f grey levels, so the policy is tested on "
                "pictures unlike those that it learned from. Check the task, its camera and the simulator's version.",
                difference,
            )
        return difference

    def play(self, policy: FrozenPolicy, seed: tuple[int, int], count: int, steps: int, draw: bool) -> list[Played]:
        played = list[Played]()
        for start in range(0, count, AT_ONCE):
            act = acting(policy, jax.random.fold_in(trial_key(seed), start), self.column, self.stack)
            batch = play(self.simulators[: count - start], act, (*seed, start), steps, draw or self.column == "frames")
            played += batch if draw else [{"rewards": episode["rewards"]} for episode in batch]
        return played

    def figures(self, policy: FrozenPolicy, seed: tuple[int, int]) -> dict[str, float]:
        return {"mean_return": mean_return(self.play(policy, seed, self.episodes, self.steps, draw=False))}

    def show(self, policy: FrozenPolicy, folder: RunFolder) -> None:
        if not (self.simulators[0].observes_frames or self.simulators[0].env.render_mode):
            return
        [played] = self.play(policy, (0, 0), 1, min(self.steps, VIDEO_STEPS), draw=True)
        first, *rest = (Image.fromarray(frame.squeeze()).resize((VIDEO_SIDE,) * 2) for frame in played["frames"])
        with folder.create("video.gif") as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=VIDEO_MILLISECONDS, loop=0)


class MazeTrial:
    """Episodes from a layout's start to its goal, as in `explore`."""

    space: spaces.Space = spaces.Box(-REACH, REACH, (2,))

    def __init__(self, layout: Layout, data: Episodes, stack: int, episodes: int, steps: int, observation: str) -> None:
        shape = data.frames.shape[1:]
        cameras: dict[int, Camera] = {1: PixelCamera(shape[0]), 2: PositionCamera(), 3: CAMERAS["blob"]}
        camera = CAMERAS[observation] if observation else cameras.get(shape[-1], PixelCamera())
        if camera.shape != shape:
            raise InputError(f"the maze gives observations of shape {camera.shape}, not {shape}: see --observation")
        if layout.start is None:
            raise InputError("this task needs a layout with a 'start'")
        # A lit pixel may have been saved as 1 or as 255.
        brightness = data.frames[0].max() if isinstance(camera, PixelCamera) else 1
        maze = Maze(camera, from_start=True, to_goal=True)
        self.layout, self.facts = layout, dict[str, Any]()
        self.play = partial(maze_paths, maze, episodes or 200, steps or HORIZON, stack, layout, brightness)

    def figures(self, policy: FrozenPolicy, seed: tuple[int, int]) -> dict[str, float]:
        success = float(self.layout.at_goal(self.play(policy, trial_key(seed))[:, -1]).mean())
        return {"mean_return": success, "success_rate": success}

    def show(self, policy: FrozenPolicy, folder: RunFolder) -> None:
        figure, [[axes]] = panels(inches=4)
        axes.plot(*np.asarray(self.play(policy, trial_key((0, 0))))[:DRAWN_PATHS].T, color="tab:blue", alpha=0.3)
        draw_task(axes, self.layout)
        with folder.create("paths.png") as file:
            figure.savefig(file, dpi=120)


@partial(jax.jit, static_argnums=range(4))
def maze_paths(
    maze: Maze,
    episodes: int,
    steps: int,
    stack: int,
    layout: Layout,
    brightness: Array,
    policy: FrozenPolicy,
    key: Array,
) -> Array:
    """Where each episode is after each step. One that has arrived stays."""
    params = MazeParams(layout=layout)

    def step(carry: tuple, number: Array) -> tuple[tuple, Array]:
        (recent, states, arrived), keys = carry, jax.random.split(jax.random.fold_in(key, number + 1), episodes + 1)
        actions = act(policy, keys[0], brightness * recent, number)
        frames, moved, _, ended, _ = jax.vmap(maze.step_env, (0, 0, 0, None))(keys[1:], states, actions, params)
        moved = moved.replace(position=jnp.where(arrived[:, None], states.position, moved.position))
        return (pushed(recent, frames, stack), moved, arrived | ended), moved.position

    frames, states = jax.vmap(maze.reset_env, (0, None))(jax.random.split(jax.random.fold_in(key, 0), episodes), params)
    _, positions = jax.lax.scan(
        step, (pushed(None, frames, stack), states, jnp.zeros(episodes, bool)), jnp.arange(steps)
    )
    return jnp.concatenate([states.position[None], positions]).swapaxes(0, 1)


def trial_key(seed: tuple[int, int]) -> PRNGKeyArray:
    return jax.random.fold_in(side_key(seed[0]), seed[1])
