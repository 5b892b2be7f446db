"""Testing an offline policy in its task's simulator, on observations like its dataset's."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from PIL import Image

from richcld_jax.analysis.maze_plots import draw_task, panels
from richcld_jax.control.frozen import FrozenPolicy
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.store import join
from richcld_jax.envs import Layout, Maze, MazeParams, PixelCamera, PositionCamera, locomotion
from richcld_jax.envs.cameras import CAMERAS, Camera
from richcld_jax.envs.maze import REACH
from richcld_jax.errors import InputError
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.folder import RunFolder
from richcld_jax.runs.maze_episodes import HORIZON

log = logging.getLogger(__name__)

VIDEO_STEPS, VIDEO_SIDE, VIDEO_MILLISECONDS, DRAWN_PATHS = 150, 252, 40, 20
COMPARED_FRAMES, GREY_LEVELS = 8, 1.0


class Trial(Protocol):
    reach: float  # actions run from -reach to reach
    facts: dict[str, Any]

    def figures(self, policy: FrozenPolicy, seed: tuple[int, int]) -> dict[str, float]: ...

    def show(self, policy: FrozenPolicy, folder: RunFolder) -> None: ...


class LocomotionTrial:
    """Episodes in dm_control. `origin` and `states` are what `read_origin` found in the dataset."""

    reach = 1.0

    def __init__(
        self, task: str, data: Episodes, stack: int, episodes: int, steps: int, origin: dict, states: np.ndarray | None
    ) -> None:
        if origin.get("task", task) != task:
            raise InputError(f"the data was collected in {origin['task']}, not in {task}")
        self.simulators = locomotion.Simulators(task, episodes or 10)
        self.stack, self.steps, shape = stack, steps or locomotion.EPISODE_STEPS, data.frames.shape[1:]
        state_shape = self.simulators.reset((0,)).shape[1:]
        self.sees_pixels = shape == (shape[0], shape[0], 3) and data.frames.dtype == np.uint8
        if not (self.sees_pixels or shape == state_shape):
            raise InputError(f"{task} gives square 8-bit RGB frames or states of shape {state_shape}, not {shape}")
        check_actions(task, data, self.simulators.action_size)
        self.renderer = locomotion.Renderer(task, shape[0] if self.sees_pixels else 84, origin.get("quality", "full"))
        self.facts: dict[str, Any] = {"mujoco": locomotion.mujoco_version()}
        if self.sees_pixels:
            self.facts["frame_difference"] = difference = self.frame_difference(data, states)
            if difference > GREY_LEVELS:
                log.warning(
                    "Warning: MuJoCo %s draws frames that differ from the dataset's by %.1f grey levels, so the policy "
                    "is tested on pictures unlike those that it learned from.",
                    self.facts["mujoco"],
                    difference,
                )

    def frame_difference(self, data: Episodes, states: np.ndarray | None) -> float:
        """The mean difference at the same states. Without states, the median one at the start, which is background."""
        if states is not None:
            return float(np.abs(self.renderer(states) - data.frames[: len(states)].astype(float)).mean())
        firsts = data.frames[(np.cumsum(data.lengths + 1) - data.lengths - 1)[:COMPARED_FRAMES]]
        ours = self.renderer(self.simulators.physics_states())
        return float(np.median(np.abs(np.median(firsts, axis=0) - np.median(ours, axis=0))))

    def play(self, policy: FrozenPolicy, seed: tuple[int, int], simulators: locomotion.Simulators) -> Iterator[Any]:
        """The rewards of each step."""
        state, recent, key = simulators.reset(seed), None, trial_key(seed)
        for step in range(self.steps):
            frames = self.renderer(simulators.physics_states()) if self.sees_pixels else state
            recent = pushed(recent, frames, self.stack)
            state, rewards = simulators.step(np.asarray(act(policy, key, recent, step)))
            yield rewards

    def figures(self, policy: FrozenPolicy, seed: tuple[int, int]) -> dict[str, float]:
        return {"mean_return": float(np.sum(list(self.play(policy, seed, self.simulators)), axis=0).mean())}

    def show(self, policy: FrozenPolicy, folder: RunFolder) -> None:
        one = locomotion.Simulators(self.simulators.task, 1)
        states = [one.physics_states() for _ in zip(range(VIDEO_STEPS), self.play(policy, (0, 0), one), strict=False)]
        first, *rest = (Image.fromarray(frame).resize((VIDEO_SIDE,) * 2) for frame in self.renderer(np.vstack(states)))
        with folder.create("video.gif") as file:
            first.save(file, "GIF", save_all=True, append_images=rest, duration=VIDEO_MILLISECONDS, loop=0)


class MazeTrial:
    """Episodes from a layout's start to its goal, as in `explore`."""

    reach = REACH

    def __init__(self, layout: Layout, data: Episodes, stack: int, episodes: int, steps: int, observation: str) -> None:
        shape = data.frames.shape[1:]
        cameras: dict[int, Camera] = {1: PixelCamera(shape[0]), 2: PositionCamera(), 3: CAMERAS["blob"]}
        camera = CAMERAS[observation] if observation else cameras.get(shape[-1], PixelCamera())
        if camera.shape != shape:
            raise InputError(f"the maze gives observations of shape {camera.shape}, not {shape}: see --observation")
        if layout.start is None:
            raise InputError("this task needs a layout with a 'start'")
        check_actions("the maze", data, 2)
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


@partial(jax.jit, static_argnames="stack")
def pushed(recent: Array | None, frames: Array, stack: int) -> Array:
    """Each episode's last frames, with the newest added. The first stands in for earlier ones, as in the data."""
    return jnp.stack([frames] * stack, 1) if recent is None else jnp.concatenate([recent[:, 1:], frames[:, None]], 1)


@jax.jit
def act(policy: FrozenPolicy, key: PRNGKeyArray, recent: Array, step: Array) -> Array:
    keys = jax.random.split(jax.random.fold_in(key, step), len(recent))
    return jax.vmap(policy, (0, 0, None))(keys, join(recent), step)


def trial_key(seed: tuple[int, int]) -> PRNGKeyArray:
    return jax.random.fold_in(side_key(seed[0]), seed[1])


def check_actions(task: str, data: Episodes, size: int) -> None:
    if data.actions.shape[1:] != (size,):
        given = "are discrete" if data.action_choices else f"have {data.actions.shape[1]}"
        raise InputError(f"the actions of {task} have {size} numbers, and the data's {given}")
