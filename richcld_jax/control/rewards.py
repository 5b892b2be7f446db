"""Rewards in a form that does not depend on their unit or, where that changes no task, on their zero."""

import jax.numpy as jnp

from richcld_jax.data.store import Transitions

RESTING_SHARE = 1 / 3


def with_unit_rewards(data: Transitions, allow_costs: bool = False) -> Transitions:
    """The dataset with rewards of at most 1 in size.

    They start from 0 too, unless a policy could shorten its episodes: then a constant is a price on time, and stays.
    With `allow_costs` they end at 0 instead if the greatest is what an ordinary step earns, and the rest are penalties.
    """
    used, steps_left = data.steps_left > 0, data.steps_left
    lengths = jnp.where(used & (jnp.roll(steps_left, 1) <= 1), steps_left, steps_left.max())
    end_together = (data.terminals == (steps_left == 1)).all(where=used) & (lengths == steps_left.max()).all()
    is_fixed = end_together | ~data.terminals.any(where=used)
    least, most = data.rewards.min(where=used, initial=jnp.inf), data.rewards.max(where=used, initial=-jnp.inf)
    at_least, at_most = ((data.rewards == end).mean(where=used) for end in (least, most))
    are_costs = allow_costs & (at_most > jnp.maximum(at_least, RESTING_SHARE))
    rewards = data.rewards - jnp.where(is_fixed, jnp.where(are_costs, most, least), 0)
    size = jnp.abs(rewards).max(where=used, initial=0)
    return data.replace(rewards=jnp.where(used, rewards, 0) / jnp.where(size > 0, size, 1))
