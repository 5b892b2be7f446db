"""Lower bounds on the coverage coefficients of an offline distribution (Definitions B.1 and B.2), by simulation.

Both coefficients are maxima over a class of Q-functions, so any finite set of them gives a lower bound. The offline
distribution rho is that of a `behaviour` policy, whose actions are numbers into `world.actions`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.control.world import World
from richcld_jax.cover import ball_counts, pair_balls
from richcld_jax.envs.rollouts import Episode, Policy, rollouts

QFunctions: TypeAlias = Callable[[Array, Int[Array, ""]], Float[Array, "functions actions"]]
"""Takes an observation and a step, and returns the values of every function in the set."""


def bellman_transfer_bound(
    key: PRNGKeyArray,
    world: World,
    behaviour: Policy,
    q_functions: QFunctions,
    horizon: int,
    episodes: int = 1000,
    draws: int = 64,
) -> Float[Array, ""]:
    """Definition B.1: the largest ratio of a Bellman error under a greedy policy to its size under rho.

    Each backup is the mean of 2 x `draws` simulated steps. One half gives the error's sign and the other its size,
    so that their noise lowers the result on average instead of raising it.
    """
    offline_key, greedy_key, backup_key = jax.random.split(key, 3)

    def errors_at(
        key: PRNGKeyArray, observation: Array, state: Any, action: Array, step: Array
    ) -> Float[Array, "2 functions"]:
        def target(key: PRNGKeyArray) -> Array:
            reached, _, reward, terminal, _ = world.step_env(key, state, action)
            later = q_functions(reached, jnp.minimum(step + 1, horizon - 1)).max(axis=1)
            return reward + jnp.where(terminal | (step == horizon - 1), 0, later)

        targets = jax.vmap(target)(jax.random.split(key, 2 * draws))
        return q_functions(observation, step)[:, action] - targets.reshape(2, draws, -1).mean(axis=1)

    def errors(played: Episode) -> Float[Array, "2 episodes steps functions"]:
        def of_episode(each: tuple[PRNGKeyArray, Episode]) -> Array:
            key, episode = each
            observations, states = jax.tree.map(lambda visited: visited[:-1], (episode.observations, episode.states))
            found = jax.vmap(errors_at)(
                jax.random.split(key, horizon), observations, states, episode.actions, jnp.arange(horizon)
            )
            return found * episode.played[:, None, None]

        return jnp.moveaxis(
            jax.lax.map(of_episode, (jax.random.split(backup_key, episodes), played), batch_size=16), 2, 0
        )

    def size_online(played: Episode) -> Float[Array, "functions"]:
        first, second = errors(played)
        return (jnp.sign(first) * second).mean(axis=0).sum(axis=0)

    offline = errors(rollouts(world, None, behaviour, offline_key, episodes, horizon)).mean(axis=0)
    size_offline = jnp.sqrt(jnp.square(offline).mean(axis=0)).sum(axis=0)
    online = _under_each_greedy_policy(size_online, greedy_key, world, q_functions, horizon, episodes)
    return jnp.where(online > 0, online / size_offline, 0).max()


def ball_concentrability_bound(
    key: PRNGKeyArray,
    world: World,
    behaviour: Policy,
    q_functions: QFunctions,
    ball_of: Callable[[Array], Int[Array, ""]],
    ball_count: int,
    horizon: int,
    episodes: int = 10_000,
    deviations: float = 4.0,
) -> Float[Array, ""]:
    """Definition B.2: the largest ratio of a ball's mass under a greedy policy to its mass under rho, at any step.

    `ball_of` gives an observation's ball. The masses are the ends of Wilson intervals `deviations` wide, so that a
    ball which rho missed by chance does not make the bound large.
    """
    offline_key, greedy_key = jax.random.split(key)
    actions = len(world.actions)

    def mass(played: Episode, side: int) -> Float[Array, "steps balls"]:
        pairs = pair_balls(jax.vmap(jax.vmap(ball_of))(played.observations[:, :-1]), played.actions, actions)
        counts = jax.vmap(lambda pairs, used: ball_counts(pairs, ball_count * actions, used), 1)(pairs, played.played)
        margin = deviations * jnp.sqrt(counts * (1 - counts / episodes) + deviations**2 / 4)
        return (counts + deviations**2 / 2 + side * margin) / (episodes + deviations**2)

    offline = mass(rollouts(world, None, behaviour, offline_key, episodes, horizon), +1)

    def largest_ratio(played: Episode) -> Array:
        return (mass(played, -1) / offline).max()

    return _under_each_greedy_policy(largest_ratio, greedy_key, world, q_functions, horizon, episodes).max()


def _under_each_greedy_policy(
    measure: Callable[[Episode], Array],
    key: PRNGKeyArray,
    world: World,
    q_functions: QFunctions,
    horizon: int,
    episodes: int,
) -> Array:
    def under(function: Array) -> Array:
        def greedy(key: PRNGKeyArray, observation: Array, step: Array) -> Array:
            return q_functions(observation, step)[function].argmax()

        return measure(rollouts(world, None, greedy, key, episodes, horizon))

    count = len(jax.eval_shape(lambda: q_functions(world.reset_env(key)[0], jnp.array(0))))
    return jax.lax.map(under, jnp.arange(count))
