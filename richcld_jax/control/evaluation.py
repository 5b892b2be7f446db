"""How well a policy does on fresh episodes."""

from functools import partial

import jax
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.control.policy import Mixture
from richcld_jax.control.world import World
from richcld_jax.envs import Lock, Maze
from richcld_jax.envs.rollouts import Policy, rollout


@partial(jax.jit, static_argnames=("episodes", "horizon"))
def evaluate(
    policy: Policy | Mixture, world: World, key: PRNGKeyArray, episodes: int, horizon: int
) -> dict[str, Array]:
    """The mean return, and how often the maze or lock is solved, or another environment comes to a true ending.

    The policy is a pytree, as this package's are; wrap a plain function in `jax.tree_util.Partial`.
    """

    def play(key: PRNGKeyArray) -> tuple[Array, Array]:
        member = policy.draw(jax.random.fold_in(key, 2)) if isinstance(policy, Mixture) else policy
        episode = rollout(world.env, world.params, member, key, horizon)
        return episode.rewards, episode.terminals

    keys = jax.random.split(key, episodes)
    # Each episode of a mixture has its own decoder, so batching them would only multiply the memory.
    rewards, terminals = jax.lax.map(play, keys) if isinstance(policy, Mixture) else jax.vmap(play)(keys)
    if isinstance(world.env, Maze | Lock):
        return {"mean_return": rewards.sum(axis=1).mean(), "success_rate": (rewards.max(axis=1) == 1).mean()}
    return {"mean_return": rewards.sum(axis=1).mean(), "termination_rate": terminals.any(axis=1).mean()}
