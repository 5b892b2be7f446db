"""The paper's three pseudobackups: estimates of E[f(x') | x, a] from a dataset, on top of a decoder."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from richcld_jax import losses
from richcld_jax.cover import ball_counts
from richcld_jax.networks.heads import Head
from richcld_jax.optimiser import Learner


def linear_pseudobackup(
    balls: Int[Array, "transitions"],
    values: Float[Array, "transitions"],
    ball_count: int,
    used: Bool[Array, "transitions"] | None = None,
    *,
    bound: ArrayLike = jnp.inf,
    counts: Int[Array, "balls"] | None = None,
) -> Float[Array, "balls"]:
    """The mean of f(x') over the transitions that start in each ball, 0 for an empty one, clipped to +-`bound`.

    Pass `counts` from `ball_counts` to save counting again.

    >>> linear_pseudobackup(jnp.array([2, 0, 2]), jnp.array([1.0, 5.0, 2.0]), 3).tolist()
    [5.0, 0.0, 1.5]
    """
    counts = ball_counts(balls, ball_count, used) if counts is None else counts
    totals = jax.ops.segment_sum(values if used is None else jnp.where(used, values, 0), balls, ball_count)
    return jnp.clip(totals / jnp.maximum(counts, 1), -jnp.asarray(bound), bound)


def continuous_pseudobackup(
    head: Head,
    inputs: Float[Array, "transitions inputs"],
    values: Float[Array, "transitions"],
    batches: Int[Array, "steps batch"],
    learning_rate: float = 3e-3,
) -> Head:
    """Eq. 4: the Lipschitz head that predicts f(x') from phi(x) joined with a, by Adam from `head` on `batches`."""

    def step(learner: Learner, scheduled: tuple[Array, Array]) -> tuple[Learner, None]:
        batch, share = scheduled

        def loss(head: Head) -> Array:
            return jax.vmap(losses.backup_loss)(head(inputs[batch]), values[batch, None]).mean()

        learner = learner.descend(jax.grad(loss)(learner.params), share * learning_rate)
        return learner.replace(params=learner.params.project()), None

    return jax.lax.scan(step, Learner.create(head), (batches, jnp.linspace(1, 0, len(batches), endpoint=False)))[
        0
    ].params


def discretised_pseudobackup(
    head: Head,
    inputs: Float[Array, "transitions inputs"],
    balls: Int[Array, "transitions"],
    ball_count: int,
    used: Bool[Array, "transitions"] | None = None,
    *,
    bound: ArrayLike = jnp.inf,
) -> Float[Array, "balls"]:
    """Eq. 23: a continuous pseudobackup, given as its `head`, averaged over the transitions in each ball."""
    return linear_pseudobackup(balls, head(inputs)[:, 0], ball_count, used, bound=bound)
