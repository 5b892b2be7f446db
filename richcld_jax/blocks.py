"""Working through a long array a block at a time."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped


def map_blocks(function: Callable[[Array], Array], rows: Shaped[Array, "rows ..."], size: int) -> Array:
    """`function` of at most `size` rows at a time, each treated alone. Unlike `jax.lax.map`, this never copies them.

    >>> map_blocks(jnp.negative, jnp.arange(5), size=2).tolist()
    [0, -1, -2, -3, -4]
    """
    if len(rows) <= size:
        return function(rows)
    count = math.ceil(len(rows) / size)
    size = math.ceil(len(rows) / count)

    # The last block overlaps the one before it.
    def fill(number: Array, results: Array) -> Array:
        block = jax.lax.dynamic_slice_in_dim(rows, number * size, size)
        return jax.lax.dynamic_update_slice_in_dim(results, function(block), number * size, 0)

    return jax.lax.fori_loop(0, count, fill, jnp.zeros_like(jax.eval_shape(function, rows)))


def map_host_batches(
    function: Callable[[np.ndarray], Array], rows: Shaped[np.ndarray, "rows ..."], size: int
) -> np.ndarray:
    """`function` of rows on the host, always `size` at a time so that it compiles once.

    >>> map_host_batches(jnp.negative, np.arange(5), size=2).tolist()
    [0, -1, -2, -3, -4]
    """
    padded = np.resize(rows, (math.ceil(len(rows) / size), size, *rows.shape[1:]))
    return np.concatenate([np.asarray(function(batch)) for batch in padded])[: len(rows)]
