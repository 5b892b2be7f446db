"""The scale of a discriminator, which decides what distance between latents means."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

WHITENINGS = ("step", "spread", "none")
RIDGE = 1e-3


def whitening_matrix(
    before: Float[Array, "transitions outputs"], after: Float[Array, "transitions outputs"], kind: str
) -> Float[Array, "outputs outputs"]:
    """The symmetric matrix that gives a discriminator's outputs a total mean square of 1, equal in every direction.

    With `step`, it is their change over one transition that is made so. A feature that changes slowly then grows
    large, as its repeated backups would, and distances between outputs follow the time to walk from one state to
    the other. With `spread`, it is their deviation from the mean, and distances saturate beyond one step's reach.

    >>> before, after = jnp.array([[0.0], [10.0]]), jnp.array([[2.0], [8.0]])
    >>> round(float(whitening_matrix(before, after, "step")[0, 0]), 2)
    0.5
    """
    size = after.shape[1]
    if kind == "none":
        return jnp.eye(size)
    deviations = after - (before if kind == "step" else after.mean(axis=0))
    variances, directions = jnp.linalg.eigh(jnp.matmul(deviations.T, deviations, precision="highest") / len(after))
    floor = RIDGE * variances.mean() + jnp.finfo(variances.dtype).eps ** 2
    return directions * jax.lax.rsqrt(size * (variances + floor)) @ directions.T


def rescaled_like(
    outputs: Float[Array, "batch outputs"], reference: Float[Array, "batch outputs"]
) -> Float[Array, "batch outputs"]:
    """The outputs with the mean and the total variance of the reference.

    >>> rescaled_like(jnp.array([[14.0], [10.0]]), jnp.array([[0.0], [2.0]])).tolist()
    [[2.0], [0.0]]
    """
    gain = jnp.sqrt(reference.var(axis=0).sum()) * jax.lax.rsqrt(outputs.var(axis=0).sum() + 1e-12)
    return gain * (outputs - outputs.mean(axis=0)) + reference.mean(axis=0)
