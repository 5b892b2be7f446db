"""Training a stack of networks a few at a time, so that a CPU keeps their weights in its cache from step to step."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array

from richcld_jax.optimiser import Learner

CACHED_WEIGHTS = 6 * 2**16


def by_groups(train: Callable[..., tuple[Learner, Any]], stack: Learner, *inputs: Array) -> tuple[Learner, Any]:
    """`train(stack, *inputs)`, where each input has a row for each member and the second result sums over members."""
    members, weights = len(inputs[0]), sum(leaf.size for leaf in jax.tree.leaves(stack.params))
    groups = next((n for n in range(1, members) if members % n == 0 and weights <= n * CACHED_WEIGHTS), members)
    if groups == 1 or jax.default_backend() != "cpu":
        return train(stack, *inputs)

    grouped = jax.tree.map(lambda leaf: leaf.reshape(groups, -1, *leaf.shape[1:]), (stack, *inputs))
    trained, parts = jax.lax.map(lambda group: train(*group), grouped)
    joined = jax.tree.map(lambda new, old: new.reshape(old.shape), trained, stack)
    return joined, jax.tree.map(lambda part: part.sum(axis=0), parts)
