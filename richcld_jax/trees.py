"""Small operations on pytrees of arrays."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

Tree = TypeVar("Tree")


def stack(trees: Sequence[Tree]) -> Tree:
    """One tree whose leaves have a new first axis."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def zeros(like: Tree, count: int) -> Tree:
    """Zeros in the shape of `count` such trees stacked."""
    return jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), like)


def take(tree: Tree, index: ArrayLike | slice) -> Tree:
    """Every leaf at `index` of its first axis."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def put(tree: Tree, index: ArrayLike, item: Tree) -> Tree:
    """`tree` with `item` written at `index` of every leaf's first axis."""
    return jax.tree.map(lambda leaf, value: leaf.at[index].set(value), tree, item)


def select(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """One of two trees, chosen by a scalar that may be traced."""
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), if_true, if_false)
