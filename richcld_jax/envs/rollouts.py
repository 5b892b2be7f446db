"""Episodes of any gymnax environment, played on the device."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments.environment import Environment
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from richcld_jax import trees

Policy: TypeAlias = Callable[[PRNGKeyArray, Array, Int[Array, ""]], Array]
"""Takes a key, one observation and the step's number from 0, and returns an action."""


class Episode(struct.PyTreeNode):
    """One episode, padded to a fixed length with its last observation. Under `jit`, unused fields cost nothing."""

    observations: Shaped[Array, "steps+1 ..."]
    states: Any
    actions: Shaped[Array, "steps ..."]
    rewards: Float[Array, "steps"]
    terminals: Bool[Array, "steps"]
    played: Bool[Array, "steps"]  # false for the padding


def steps_left(played: Bool[Array, "episodes steps"]) -> Int[Array, "episodes steps"]:
    """How many steps each episode has from each step on, that one included."""
    return jnp.maximum(played.sum(axis=1, keepdims=True) - jnp.arange(played.shape[1]), 0)


def rollout(env: Environment, params: Any, policy: Policy, key: PRNGKeyArray, steps: int) -> Episode:
    """Plays until a true ending or for `steps` steps. It never resets, so the last observation is the real one."""
    reset_key, steps_key = jax.random.split(key)

    def step(carry: tuple[Any, Array], inputs: tuple[Array, PRNGKeyArray]) -> tuple[tuple[Any, Array], tuple]:
        (observation, state), playing = carry
        number, key = inputs
        action_key, step_key = jax.random.split(key)
        action = policy(action_key, observation, number)
        *reached, reward, terminal, _ = env.step_env(step_key, state, action, params)
        reached = trees.select(playing, tuple(reached), (observation, state))
        outcome = action, jnp.where(playing, reward, 0).astype(jnp.float32), playing & terminal, playing
        return (reached, playing & ~jnp.asarray(terminal, bool)), (reached, outcome)

    first = jax.tree.map(jnp.asarray, env.reset_env(reset_key, params))
    inputs = jnp.arange(steps), jax.random.split(steps_key, steps)
    _, (later, outcomes) = jax.lax.scan(step, (first, jnp.array(True)), inputs)
    visited = jax.tree.map(lambda first, later: jnp.concatenate([first[None], later]), first, later)
    return Episode(*visited, *outcomes)


def rollouts(env: Environment, params: Any, policy: Policy, key: PRNGKeyArray, episodes: int, steps: int) -> Episode:
    """Several episodes at once, along a new first axis."""
    return jax.vmap(lambda key: rollout(env, params, policy, key, steps))(jax.random.split(key, episodes))


def uniform_policy(env: Environment, params: Any) -> Policy:
    return lambda key, observation, step: env.action_space(params).sample(key)
