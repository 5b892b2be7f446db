"""Layer norm for arrays whose examples are columns, in the forms that a CPU runs fastest."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def gains(centred: Float[Array, "rows columns"]) -> Float[Array, "columns"]:
    """What gives each column of mean zero a variance of 1."""
    return jax.lax.rsqrt(column_means(jnp.square(centred)) + 1e-6)


def column_means(columns: Float[Array, "rows columns"]) -> Float[Array, "columns"]:
    return _sums(len(columns), columns) / len(columns)


def scaled(columns: Float[Array, "rows columns"], factors: Float[Array, "columns"]) -> Float[Array, "rows columns"]:
    return columns * _repeated(len(columns), factors)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sums(rows: int, columns: Array) -> Array:
    def by_product(columns: Array) -> Array:
        # On a CPU this is several times faster than a reduction; with one row, XLA would turn it back into one.
        return (jnp.ones((2, rows)) @ columns)[0]

    return jax.lax.platform_dependent(columns, cpu=by_product, default=partial(jnp.sum, axis=0))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _repeated(rows: int, row: Array) -> Array:
    return jnp.broadcast_to(row, (rows, *row.shape))


# Each is the other's gradient.
_sums.defvjp(lambda rows, columns: (_sums(rows, columns), None), lambda rows, _, row: (_repeated(rows, row),))
_repeated.defvjp(lambda rows, row: (_repeated(rows, row), None), lambda rows, _, columns: (_sums(rows, columns),))
