"""OptDP, the paper's Algorithm 3: dynamic programming over balls with the linear pseudobackup.

Every array has a first axis of layers: one for each step, or a single one that stationary dynamics share.
"""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from richcld_jax.cover import LARGEST_BONUS, ball_counts
from richcld_jax.pseudobackup import linear_pseudobackup

Table: TypeAlias = Float[Array, "layers states actions"]
QValues: TypeAlias = Float[Array, "horizon states actions"]


class BallTransitions(struct.PyTreeNode):
    """Transitions after discretisation."""

    pairs: Int[Array, "layers transitions"]  # the ball of (phi(x), a), from `pair_balls`
    next_states: Int[Array, "layers transitions"]  # the ball of phi(x')
    rewards: Float[Array, "layers transitions"]
    terminals: Bool[Array, "layers transitions"]
    used: Bool[Array, "layers transitions"]
    shape: tuple[int, int] = struct.field(pytree_node=False)  # how many balls of states, and of actions

    def counts(self) -> Int[Array, "layers states actions"]:
        size = self.shape[0] * self.shape[1]
        return jax.vmap(lambda pairs, used: ball_counts(pairs, size, used).reshape(self.shape))(self.pairs, self.used)

    def mean_rewards(self) -> Table:
        """Rewards learned from the data: the mean in each ball."""
        size = self.shape[0] * self.shape[1]
        means = jax.vmap(linear_pseudobackup, (0, 0, None, 0))(self.pairs, self.rewards, size, self.used)
        return means.reshape(-1, *self.shape)


def optdp(
    data: BallTransitions,
    rewards: Table,
    bonuses: Table,
    horizon: int,
    *,
    discount: ArrayLike = 1.0,
    capped: bool = False,
) -> QValues:
    """Q = R + b + P[V], where an empty ball takes the largest value among its state's actions, before its own bonus.

    An untried action thus always comes first. A state with no data at all takes the largest value of any.

    With `capped` it is the paper's rule: backups are clipped to 2 and an empty ball's is 0. That can prefer a tried
    action to an untried one.
    """

    def action_values(layer: Array, counts: Array, backup: Array, next_values: Array) -> Array:
        if capped:
            return rewards[layer] + bonuses[layer] + discount * jnp.clip(backup, -LARGEST_BONUS, LARGEST_BONUS)
        values = rewards[layer] + discount * backup
        largest = jnp.max(values, axis=1, keepdims=True, where=counts > 0, initial=-jnp.inf)
        largest = jnp.where(jnp.isfinite(largest), largest, jnp.maximum(1, discount * next_values.max()))
        return jnp.where(counts > 0, values, jnp.maximum(largest, rewards[layer])) + bonuses[layer]

    return backward_induction(data, horizon, action_values)


def cautious_dp(
    data: BallTransitions, rewards: Table, horizon: int, *, discount: ArrayLike = 1.0, caution: float = 1.0
) -> QValues:
    """Q for a final policy: no bonus, and `caution` made-up transitions in each ball that lead to the worst value.

    An untried action is never preferred, and a route seen once counts for less than one seen often.
    """

    def action_values(layer: Array, counts: Array, backup: Array, next_values: Array) -> Array:
        tried = rewards[layer] + discount * backup
        worst = jnp.minimum(rewards.min(), 0) + discount * jnp.minimum(next_values.min(), 0)
        return worst + (tried - worst) * jnp.where(counts > 0, counts / (counts + caution), 0)

    return backward_induction(data, horizon, action_values)


def policy_values(
    data: BallTransitions, rewards: Table, allowed: Int[Array, "horizon states actions"]
) -> Float[Array, "states"]:
    """The undiscounted return, from the first step, of choosing uniformly among the `allowed` actions."""

    def state_values(step: Array, q_values: Array) -> Array:
        return (allowed[step] * q_values).sum(axis=1) / jnp.maximum(allowed[step].sum(axis=1), 1)

    q_values = backward_induction(
        data, len(allowed), lambda layer, _, backup, __: rewards[layer] + backup, state_values
    )
    return state_values(jnp.array(0), q_values[0])


def backward_induction(
    data: BallTransitions,
    horizon: int,
    action_values: Callable[[Array, Array, Array, Array], Array],
    state_values: Callable[[Array, Array], Array] = lambda step, q_values: q_values.max(axis=1),
) -> QValues:
    """From the last step to the first, makes Q from the layer, its counts, the pseudobackup of V and V itself."""
    counts, (states, actions) = data.counts(), data.shape
    # An ending leads to an extra state of value 0, and an unused row to a ball that does not exist.
    next_states = jnp.where(data.terminals, states, data.next_states)
    pairs = jnp.where(data.used, data.pairs, states * actions)
    # A CPU sums into balls on one core, so each half of the transitions has a sum of its own.
    halves = list(zip(jnp.array_split(pairs, 2, axis=1), jnp.array_split(next_states, 2, axis=1), strict=True))

    def step(next_values: Array, number: Array) -> tuple[Array, Array]:
        layer = number if len(counts) > 1 else jnp.zeros((), int)
        values = jnp.append(next_values, 0)
        first, second = (
            linear_pseudobackup(balls[layer], values[reached[layer]], states * actions, counts=counts[layer].ravel())
            for balls, reached in halves
        )
        q_values = action_values(layer, counts[layer], (first + second).reshape(data.shape), next_values)
        return state_values(number, q_values), q_values

    return jax.lax.scan(step, jnp.zeros(states), jnp.arange(horizon), reverse=True)[1]
