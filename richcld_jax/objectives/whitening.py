"""The scale of a discriminator, which decides what distance between latents means."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

WHITENINGS = ("reach", "step", "control", "spread", "none")
RIDGE = 1e-3
REWEIGHTINGS = 3
TINY = float(jnp.finfo(jnp.float32).eps) ** 2
FULLY_KEPT = 0.5  # of the largest share that actions explain


def whitening_matrix(
    before: Float[Array, "transitions outputs"], after: Float[Array, "transitions outputs"], kind: str
) -> Float[Array, "outputs outputs"]:
    """The symmetric matrix that gives a discriminator's outputs a total mean square of 1, equal in every direction.

    With `step`, it is their change over one transition that is made so. A feature that changes slowly then grows
    large, as its repeated backups would, and distances between outputs follow the time to walk from one state to
    the other. With `spread`, it is their deviation from the mean, and distances saturate beyond one step's reach.

    `reach` has the scale of `step`, but makes the longest changes equal in every direction, not the typical ones:
    walking distance counts full strides, and a feature that moves in one corner alone has rare and long changes.
    `control` starts as `step` does, and `controlled_part` follows.

    >>> before, after = jnp.array([[0.0], [10.0]]), jnp.array([[2.0], [8.0]])
    >>> round(float(whitening_matrix(before, after, "step")[0, 0]), 2)
    0.5
    """
    size = after.shape[1]
    if kind == "none":
        return jnp.eye(size)
    deviations = after - (after.mean(axis=0) if kind == "spread" else before)
    if kind != "reach":
        return _inverse_root(deviations)

    # Titterington's iteration towards the smallest ellipsoid that holds every change.
    def reweight(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        matrix = _inverse_root(deviations * jnp.sqrt(carry[0])[:, None])
        lengths = jnp.square(deviations @ matrix).sum(axis=1) + TINY
        weights = carry[0] * lengths
        return weights / weights.mean(), matrix * jax.lax.rsqrt(lengths.mean())

    return jax.lax.fori_loop(0, 1 + REWEIGHTINGS, reweight, (jnp.ones(len(after)), jnp.eye(size)))[1]


def _inverse_root(deviations: Float[Array, "transitions outputs"]) -> Float[Array, "outputs outputs"]:
    count, size = deviations.shape
    variances, directions = jnp.linalg.eigh(jnp.matmul(deviations.T, deviations, precision="highest") / count)
    return directions * jax.lax.rsqrt(size * (variances + RIDGE * variances.mean() + TINY)) @ directions.T


def bounding_matrix(outputs: Float[Array, "transitions outputs"], most: float) -> Float[Array, "outputs outputs"]:
    """The symmetric matrix that softly keeps the root mean square of whitened outputs below `most`; 0 sets no bound.

    Whitening by steps would magnify without limit whatever never changes, such as a target that each episode places.

    >>> round(float(bounding_matrix(jnp.array([[1000.0], [-1000.0]]), most=4.0)[0, 0] * 1000), 2)
    4.0
    """
    centred = outputs - outputs.mean(axis=0)
    variances, directions = jnp.linalg.eigh(jnp.matmul(centred.T, centred, precision="highest") / len(centred))
    excess = len(variances) * jnp.maximum(variances, 0) / jnp.where(most > 0, most, jnp.inf) ** 2
    return directions * jax.lax.rsqrt(1 + excess) @ directions.T


def controlled_part(
    before: Float[Array, "transitions outputs"],
    after: Float[Array, "transitions outputs"],
    actions: Float[Array, "transitions actions"],
) -> Float[Array, "outputs outputs"]:
    """The symmetric matrix that keeps those directions of step-whitened outputs which actions move, at the same size.

    A direction counts by the share of its change that actions explain beyond what the state does, in a regression on
    their products with the outputs. For a thing that moves on its own, that share is no more than chance gives.
    """
    count, size = before.shape
    states = jnp.concatenate([jnp.ones((count, 1)), before - before.mean(axis=0)], axis=1)
    # A regression needs far more rows than inputs; with many actions, their plain effects and the first products do.
    effects = (states[:, :, None] * actions[:, None, :]).reshape(count, -1)[:, : count // 4]

    def fitted(inputs: Array) -> Array:
        gram = jnp.matmul(inputs.T, inputs, precision="highest")
        return inputs @ jnp.linalg.solve(gram + jnp.diag(1e-4 * gram.diagonal() + 1e-9), inputs.T @ (after - before))

    moved = fitted(jnp.concatenate([states, effects], axis=1)) - fitted(states)
    shares, directions = jnp.linalg.eigh(size * moved.T @ moved / count)
    shares = jnp.maximum(shares - effects.shape[1] / count, 0) + 1e-6
    weights = jnp.square(jnp.minimum(shares / (FULLY_KEPT * shares.max()), 1))
    return directions * (weights * jax.lax.rsqrt(jnp.square(weights).mean())) @ directions.T


def rescaled_like(
    outputs: Float[Array, "batch outputs"], reference: Float[Array, "batch outputs"]
) -> Float[Array, "batch outputs"]:
    """The outputs with the mean and the total variance of the reference.

    >>> rescaled_like(jnp.array([[14.0], [10.0]]), jnp.array([[0.0], [2.0]])).tolist()
    [[2.0], [0.0]]
    """
    gain = jnp.sqrt(reference.var(axis=0).sum()) * jax.lax.rsqrt(outputs.var(axis=0).sum() + 1e-12)
    return gain * (outputs - outputs.mean(axis=0)) + reference.mean(axis=0)
