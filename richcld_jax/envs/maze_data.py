"""The paper's offline maze data: uniform play from random starts, as a transition store."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from richcld_jax.data.store import SWEEP_BATCH, Transitions
from richcld_jax.envs.cameras import Camera, PixelCamera
from richcld_jax.envs.layout import Layout
from richcld_jax.envs.maze import Maze, MazeParams
from richcld_jax.envs.rollouts import Episode, rollouts, steps_left, uniform_policy

EPISODE_STEPS = 2000


def random_walks(key: PRNGKeyArray, maze: Maze, layout: Layout, transitions: int) -> Episode:
    """Episodes of 2,000 uniform actions, the last cut short so that they hold `transitions` steps in all."""
    params, steps = MazeParams(layout=layout), min(transitions, EPISODE_STEPS)
    walks = rollouts(maze, params, uniform_policy(maze, params), key, -(-transitions // steps), steps)
    return walks.replace(played=jnp.arange(walks.played.size).reshape(-1, steps) < transitions)


@partial(jax.jit, static_argnames=("camera", "transitions"))
def maze_transitions(
    key: PRNGKeyArray,
    layout: Layout,
    camera: Camera = PixelCamera(),
    transitions: int = 500_000,
) -> Transitions:
    """Random walks through a layout. The store holds frames and actions: no position and no wall.

    >>> from richcld_jax.envs.layout import load_layout
    >>> data = maze_transitions(jax.random.key(0), load_layout("rooms"), PixelCamera(size=20), transitions=1000)
    >>> data.frames.shape, len(data.actions)
    ((400, 20, 20, 1), 1000)
    """
    walks_key, frames_key = jax.random.split(key)
    walks = random_walks(walks_key, Maze(camera), layout, transitions)
    positions = walks.states.position
    if isinstance(camera, PixelCamera):
        frames, visited = camera.all_frames(), camera.pixel(positions)
    else:
        visited = jnp.arange(positions.size // 2).reshape(positions.shape[:2])
        distractors = walks.states.distractors.reshape(visited.size, camera.distractors, 2)
        frames = draw_frames(frames_key, camera, positions.reshape(-1, 2), distractors)
    return Transitions.create(
        frames=frames,
        before=visited[:, :-1].ravel(),
        after=visited[:, 1:].ravel(),
        actions=walks.actions.reshape(-1, 2),
        rewards=walks.rewards.ravel(),
        terminals=walks.terminals.ravel(),
        steps_left=steps_left(walks.played).ravel(),
    )


@partial(jax.jit, static_argnames=("camera", "count"))
def uniform_views(
    key: PRNGKeyArray, layout: Layout, camera: Camera, count: int
) -> tuple[Float[Array, "count 2"], UInt8[Array, "count size size channels"]]:
    """Positions drawn uniformly from the free space, and the frame that each gives."""
    positions_key, distractors_key, frames_key = jax.random.split(key, 3)
    positions = jax.vmap(layout.sample_free)(jax.random.split(positions_key, count))
    distractors = jax.random.uniform(distractors_key, (count, camera.distractors, 2))
    return positions, draw_frames(frames_key, camera, positions, distractors)


def draw_frames(
    key: PRNGKeyArray, camera: Camera, positions: Float[Array, "count 2"], distractors: Float[Array, "count _ 2"]
) -> UInt8[Array, "count size size channels"]:
    def draw(number: Array) -> Array:
        return camera.draw(jax.random.fold_in(key, number), positions[number], distractors[number])

    return jax.lax.map(draw, jnp.arange(len(positions)), batch_size=SWEEP_BATCH)
