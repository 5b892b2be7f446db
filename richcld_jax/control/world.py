"""A gymnax environment as CRIEE sees it: array observations and a finite cover of the actions."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from gymnax.environments.environment import Environment
from jaxtyping import Array, PRNGKeyArray, Shaped

from richcld_jax.cover import grid
from richcld_jax.envs import Maze, PixelCamera
from richcld_jax.errors import InputError

MOST_ACTIONS = 1024


class World(struct.PyTreeNode):
    """An environment with its parameters. It is itself an environment, whose actions are numbers into `actions`."""

    env: Environment = struct.field(pytree_node=False)
    params: Any
    actions: Shaped[Array, "actions ..."]
    frames: Shaped[Array, "frames ..."] | None  # every possible observation, where they are few enough to list
    discrete: bool = struct.field(pytree_node=False)

    @classmethod
    def create(cls, env: Environment, params: Any = None, action_points: int = 5) -> Self:
        """A box of actions is covered by a grid of `action_points` along each side."""
        params = env.default_params if params is None else params
        space = env.action_space(params)
        if not isinstance(space, spaces.Discrete | spaces.Box):
            raise InputError(f"the action space of {env.name} must be a box or discrete, not {type(space).__name__}")
        count = int(space.n) if isinstance(space, spaces.Discrete) else action_points ** math.prod(space.shape)
        check_action_count(env.name, count)
        if isinstance(space, spaces.Discrete):
            actions = jnp.arange(count)
        else:
            low, high = (np.broadcast_to(bound, space.shape) for bound in (space.low, space.high))
            if not np.isfinite([low, high]).all():
                raise InputError(f"the actions of {env.name} are unbounded, so no grid covers them")
            actions = grid(low, high, action_points).reshape(count, *space.shape)
        frames = env.camera.all_frames() if isinstance(env, Maze) and isinstance(env.camera, PixelCamera) else None
        return cls(env, params, actions, frames, isinstance(space, spaces.Discrete))

    def reset_env(self, key: PRNGKeyArray, params: None = None) -> tuple[Array, Any]:
        observation, state = self.env.reset_env(key, self.params)
        return as_stored(observation), state

    def step_env(self, key: PRNGKeyArray, state: Any, action: Array, params: None = None) -> tuple[Any, ...]:
        observation, *rest = self.env.step_env(key, state, self.actions[action], self.params)
        return as_stored(observation), *rest

    def record(self, observations: Array, states: Any) -> Array:
        """What the replay keeps of observations: their numbers in `frames` if there is such a list, else themselves."""
        return observations if self.frames is None else self.env.camera.pixel(states.position)

    def positions(self, states: Any) -> Array | None:
        """Where a maze's agent was, for pictures and for setting goals. Learning never sees it."""
        return states.position if isinstance(self.env, Maze) else None


def check_action_count(name: str, count: int) -> None:
    if count > MOST_ACTIONS:
        raise InputError(f"{name} would have {count:,} actions, and the limit is {MOST_ACTIONS:,}: see --action_points")


def as_stored(observation: Any) -> Array:
    """A vector, or an image with a channel axis, as bytes or as `float32`."""
    if not jax.tree_util.treedef_is_leaf(jax.tree.structure(observation)):
        raise InputError("an observation must be one array")
    observation = jnp.asarray(observation)
    shape = {2: (*observation.shape, 1), 3: observation.shape}.get(observation.ndim, (-1,))
    return observation.reshape(shape).astype(jnp.uint8 if observation.dtype == jnp.uint8 else jnp.float32)
