"""Episodes in a maze. Half of a medium policy's actions follow a plan over true positions, and half are uniform."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.control.fqi import FQI
from richcld_jax.control.world import World
from richcld_jax.data.store import Transitions
from richcld_jax.envs import Layout, Maze, MazeParams, PositionCamera, maze_transitions
from richcld_jax.envs.cameras import Camera
from richcld_jax.envs.rollouts import Episode, rollouts, uniform_policy
from richcld_jax.networks import Identity

HORIZON, UNIFORM_SHARE, PLANNED_ON = 40, 0.5, 300_000


def maze_episodes(
    key: PRNGKeyArray, layout: Layout, camera: Camera, episodes: int, steps: int, is_medium: bool = True
) -> Episode:
    """From random starts to the layout's goal. Their observations are positions; `camera` says what else moves."""
    walks_key, plan_key, play_key = jax.random.split(key, 3)
    maze = Maze(PositionCamera(camera.distractors), to_goal=True)
    world = World.create(maze, params := MazeParams(layout=layout))
    if not is_medium:
        return rollouts(maze, params, uniform_policy(maze, params), play_key, episodes, steps)
    data: Transitions = maze_transitions(walks_key, layout, PositionCamera(), PLANNED_ON)
    arrived = layout.at_goal(data.frames[data.after])
    decoder = SimpleNamespace(module=Identity(), params={}, scaling=data.observation_scaling)
    # Balls over positions reach through walls, so they must be small.
    plan = FQI(eta=0.15).plan(plan_key, decoder, data.replace(rewards=1.0 * arrived, terminals=arrived), world.actions)

    def act(key: PRNGKeyArray, position: Array, step: Array) -> Array:
        coin_key, key = jax.random.split(key)
        uniform = uniform_policy(maze, params)(key, position, step)
        return jnp.where(jax.random.bernoulli(coin_key, UNIFORM_SHARE), uniform, plan(key, position, 0))

    return rollouts(maze, params, act, play_key, episodes, steps)
