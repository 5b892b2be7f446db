"""Small operations on pytrees of arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

Tree = TypeVar("Tree")
SMALL_LEAF = 2**17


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


def choose(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """`select` as one branch. It compiles faster than a kernel for each leaf, but does not suit an inner loop."""
    dtypes = jax.tree.map(jnp.result_type, if_true, if_false)
    return jax.lax.cond(condition, *(partial(jax.tree.map, jnp.asarray, tree, dtypes) for tree in (if_true, if_false)))


def is_finite(tree: Any) -> Array:
    """Whether no leaf holds a NaN or an infinity."""
    floats = [jnp.ravel(leaf) for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)]
    # Each check takes time to compile, so the small leaves share one.
    small = jnp.concatenate([jnp.zeros(0), *(leaf for leaf in floats if leaf.size <= SMALL_LEAF)])
    large = (leaf for leaf in floats if leaf.size > SMALL_LEAF)
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in (small, *large)]).all()


def size_in_bytes(tree: Any) -> int:
    """It takes shapes as well as arrays."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
