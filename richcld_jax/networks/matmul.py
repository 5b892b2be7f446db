"""A matrix product whose gradient suits a CPU."""

import jax
from jaxtyping import Array, Float


@jax.custom_vjp
def matmul(rows: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]) -> Array:
    """`rows @ matrix`. For JAX's own form of the matrix's gradient, XLA makes a transposed copy of a tall array."""
    return rows @ matrix


def _pull_back(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    rows, matrix = saved
    return gradient @ matrix.T, rows.reshape(-1, len(matrix)).T @ gradient.reshape(-1, matrix.shape[1])


matmul.defvjp(lambda rows, matrix: (rows @ matrix, (rows, matrix)), _pull_back)
