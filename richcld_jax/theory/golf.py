"""GOLF.DBR, the paper's Algorithm 5, over a finite class of value functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.control.world import World
from richcld_jax.envs.rollouts import rollout
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option

MOST_COMPARISONS = 2**28


class ValueClass(struct.PyTreeNode):
    """`q(member, observation, step)` gives the value of each action of a world. `members` is a stacked pytree."""

    members: Any
    q: Callable[[Any, Array, Array], Float[Array, "actions"]] = struct.field(pytree_node=False)

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.members)[0])

    def values(self, observation: Array, step: Array) -> Float[Array, "members actions"]:
        return jax.vmap(self.q, (0, None, None))(self.members, observation, step)

    def greedy(self, number: Array, key: PRNGKeyArray, observation: Array, step: Array) -> Int[Array, ""]:
        """With its first argument given, the greedy policy of one member."""
        return self.q(trees.take(self.members, number), observation, step).argmax()


class Search(struct.PyTreeNode):
    """What GOLF.DBR did. Its policy is the uniform mixture of the greedy policies of the `chosen` members."""

    chosen: Int[Array, "iterations"]
    remaining: Int[Array, "iterations"]  # the size of the version space after each
    version_space: Bool[Array, "members"]  # at the end
    promises: Float[Array, "members"]  # the value that each member gives the start


class GOLF(struct.PyTreeNode):
    """Plays the most optimistic member that the data has not ruled out. An iteration takes `horizon` episodes."""

    horizon: int = option(4, "Steps in an episode.", least=1)
    iterations: int = option(1000, "Iterations (T).", least=1)
    radius: float = option(0.2, "How much worse than the best fit a member's may be (beta).", least=0)
    filter_level: float = option(0.01, "Two members are compared only where they differ by this (kappa).", least=0)
    starts: int = option(64, "First observations over which a member's promise is averaged.", least=1)

    def __post_init__(self) -> None:
        check_options(self)

    def run(self, key: PRNGKeyArray, world: World, functions: ValueClass) -> Search:
        """`search`, with an error if no member is left."""
        found = jax.jit(GOLF.search)(self, key, world, functions)
        if not found.remaining[-1]:
            raise InputError(
                f"the version space is empty after iteration {int(found.remaining.argmin()) + 1}: "
                f"the class holds nothing close to the optimal value function, or radius ({self.radius}) is too small"
            )
        return found

    def search(self, key: PRNGKeyArray, world: World, functions: ValueClass) -> Search:
        """The whole algorithm as a pure function. Once `remaining` is 0, `chosen` means nothing."""
        if not 0 < self.horizon * len(functions) ** 2 <= MOST_COMPARISONS:
            raise InputError(
                f"a class of {len(functions):,} functions cannot be enumerated: each is compared with every other, "
                f"so at horizon {self.horizon} there may be 1 to {int((MOST_COMPARISONS / self.horizon) ** 0.5):,}"
            )
        starts_key, key = jax.random.split(key)
        firsts = jax.vmap(world.reset_env)(jax.random.split(starts_key, self.starts))[0]
        promises = jax.lax.map(lambda first: functions.values(first, jnp.array(0)).max(axis=1), firsts).mean(axis=0)

        def iterate(carry: tuple[Array, Array], key: PRNGKeyArray) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            alive, excess = carry
            chosen = jnp.where(alive, promises, -jnp.inf).argmax()
            collect = jax.vmap(partial(self.evidence, world, functions, chosen))
            excess += jax.vmap(self.filtered_excess)(*collect(jax.random.split(key, self.horizon), steps))
            alive &= excess.max(axis=2).max(axis=0) <= self.radius
            return (alive, excess), (chosen, alive.sum())

        steps, size = jnp.arange(self.horizon), len(functions)
        start = jnp.ones(size, bool), jnp.zeros((self.horizon, size, size))
        (alive, _), (chosen, remaining) = jax.lax.scan(iterate, start, jax.random.split(key, self.iterations))
        return Search(chosen, remaining, alive, promises)

    def evidence(
        self, world: World, functions: ValueClass, chosen: Array, key: PRNGKeyArray, step: Array
    ) -> tuple[Float[Array, "members"], Float[Array, "members"]]:
        """Line 6: each member's prediction and target at one transition, whose action the estimation policy draws."""

        def act(key: PRNGKeyArray, observation: Array, number: Array) -> Array:
            uniform = jax.random.randint(key, (), 0, len(world.actions))
            return jnp.where(number == step, uniform, functions.greedy(chosen, key, observation, number))

        episode = rollout(world, None, act, key, self.horizon)
        predictions = functions.values(episode.observations[step], step)[:, episode.actions[step]]
        later = functions.values(episode.observations[step + 1], jnp.minimum(step + 1, self.horizon - 1)).max(axis=1)
        targets = episode.rewards[step] + jnp.where(episode.terminals[step] | (step == self.horizon - 1), 0, later)
        return predictions * episode.played[step], targets * episode.played[step]

    def filtered_excess(
        self, predictions: Float[Array, "members"], targets: Float[Array, "members"]
    ) -> Float[Array, "members rivals"]:
        """Line 7 on one transition: how much worse than a rival each member fits its own target, where they disagree.

        >>> GOLF(filter_level=0.5).filtered_excess(jnp.array([0.0, 0.25, 2.0]), jnp.zeros(3))[:, 0].tolist()
        [0.0, 0.0, 4.0]
        """
        excess = jnp.square(predictions - targets)[:, None] - jnp.square(predictions - targets[:, None])
        return jnp.where(jnp.abs(predictions[:, None] - predictions) >= self.filter_level, excess, 0)
