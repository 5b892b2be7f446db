"""The losses of BCRL.C. Each takes one transition; batch them with `jax.vmap` and average.

A prediction is g(phi(x), a) and a target is f(x'). Both may have several outputs, whose errors add up.
"""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def backup_loss(prediction: Float[Array, "outputs"], target: Float[Array, "outputs"]) -> Float[Array, ""]:
    """The loss l(phi, g, f) = |g(phi(x), a) - f(x')|^2 inside Eq. 3.

    >>> float(backup_loss(jnp.array([1.0, 2.0]), jnp.array([0.0, 4.0])))
    5.0
    """
    chex.assert_equal_shape([prediction, target])
    return jnp.sum(jnp.square(prediction - target))


def debiased_gap(
    prediction: Float[Array, "outputs"], debiasing_prediction: Float[Array, "outputs"], target: Float[Array, "outputs"]
) -> Float[Array, ""]:
    """l(phi, g, f) - l(phi~, g~, f), which the adversary of Eq. 10 maximises.

    The variance of f(x') given (x, a) is in both terms and cancels, which leaves the error of the backup.

    >>> float(debiased_gap(jnp.array([3.0]), jnp.array([2.0]), jnp.array([1.0])))
    3.0
    """
    return backup_loss(prediction, target) - backup_loss(debiasing_prediction, target)


def worst_gap(
    predictions: Float[Array, "transitions discriminators outputs"],
    debiasing_predictions: Float[Array, "transitions discriminators outputs"],
    targets: Float[Array, "transitions discriminators outputs"],
) -> Float[Array, ""]:
    """Eq. 3 for fitted heads: the largest mean gap over a set of discriminators. It takes a whole dataset.

    >>> targets = jnp.zeros((1, 2, 1))
    >>> float(worst_gap(jnp.array([[[3.0], [2.0]]]), jnp.array([[[3.0], [1.0]]]), targets))
    3.0
    """
    gaps = jax.vmap(jax.vmap(debiased_gap))(predictions, debiasing_predictions, targets)
    return gaps.mean(axis=0).max()


def decoder_loss(
    predictions: Float[Array, "discriminators outputs"],
    targets: Float[Array, "discriminators outputs"],
    present: Bool[Array, "discriminators"],
) -> Float[Array, ""]:
    """Eq. 11: the sum of l(phi, g_i, f_i) over the discriminators that are `present` in a set of fixed size.

    >>> float(decoder_loss(jnp.array([[1.0], [2.0], [9.0]]), jnp.zeros((3, 1)), jnp.array([True, True, False])))
    5.0
    """
    return jnp.sum(jax.vmap(backup_loss)(predictions, targets), where=present)
