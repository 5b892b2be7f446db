"""A medium policy in a maze: half of its actions follow a plan over true positions, and half are uniform."""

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
from richcld_jax.runs.trained import TrainedDecoder

HORIZON, UNIFORM_SHARE, PLANNED_ON = 40, 0.5, 300_000


def medium_maze_episodes(key: PRNGKeyArray, layout: Layout, camera: Camera, episodes: int, steps: int) -> Episode:
    """From random starts to the layout's goal. Their observations are positions; `camera` says what else moves."""
    walks_key, plan_key, play_key = jax.random.split(key, 3)
    maze = Maze(PositionCamera(camera.distractors), to_goal=True)
    world = World.create(maze, params := MazeParams(layout=layout))
    data: Transitions = maze_transitions(walks_key, layout, PositionCamera(), PLANNED_ON)
    arrived = layout.at_goal(data.frames[data.after])
    decoder = TrainedDecoder(Identity(), {}, data.observation_scaling)
    # Balls over positions reach through walls, so they must be small.
    plan = FQI(eta=0.15).plan(plan_key, decoder, data.replace(rewards=1.0 * arrived, terminals=arrived), world.actions)

    def act(key: PRNGKeyArray, position: Array, step: Array) -> Array:
        coin_key, key = jax.random.split(key)
        uniform = uniform_policy(maze, params)(key, position, step)
        return jnp.where(jax.random.bernoulli(coin_key, UNIFORM_SHARE), uniform, plan(key, position, 0))

    return rollouts(maze, params, act, play_key, episodes, steps)
