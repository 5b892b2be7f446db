"""An adversary that solves Eq. 10 exactly, over linear functions of an observation's fixed descriptors."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from richcld_jax.data.descriptors import Descriptors
from richcld_jax.objectives.discriminators import Discriminator

RIDGE = 1e-3


class Search(struct.PyTreeNode):
    """Every discriminator found so far, as one.

    A discriminator is f(x') = u(x') A, for descriptors u. Its squared error depends on A only through A A^T, so the
    mean of those matrices gives the mean loss of them all, as in Eq. 11, with one head and no eviction.
    """

    descriptors: Descriptors
    mixture: Float[Array, "descriptors descriptors"]
    members: Float[Array, ""]

    @classmethod
    def start(cls, descriptors: Descriptors) -> Self:
        """Its first member asks for every descriptor alike."""
        return cls(descriptors, jnp.eye(descriptors.size), jnp.ones(()))

    def add(self, found: Float[Array, "descriptors descriptors"], weight: float) -> Self:
        members = self.members + weight
        return self.replace(mixture=self.mixture + weight / members * (found - self.mixture), members=members)

    @property
    def matrix(self) -> Float[Array, "descriptors descriptors"]:
        """The symmetric A, which changes little from one iteration to the next, so that its head stays fitted."""
        values, vectors = jnp.linalg.eigh(self.mixture)
        return vectors * jnp.sqrt(jnp.maximum(values, 0)) @ vectors.T


class SearchedDiscriminator(Discriminator):
    """A discriminator whose further outputs are those that the search has found."""

    descriptors: Descriptors
    found: Float[Array, "descriptors descriptors"]

    @property
    def size(self) -> int:
        return super().size + self.descriptors.size

    def __call__(self, observations: Any) -> Float[Array, "batch outputs"]:
        found = jax.lax.stop_gradient(self.descriptors(observations) @ self.found)
        return jnp.concatenate([super().__call__(observations), found], axis=1)


def residuals(
    inputs: Float[Array, "rows inputs"], targets: Float[Array, "rows outputs"], fitted: int
) -> Float[Array, "rows outputs"]:
    """The errors, on every row, of a ridge regression on the first `fitted` rows."""
    inputs, targets = (rows - rows[:fitted].mean(axis=0) for rows in (inputs, targets))
    gram, cross = (jnp.matmul(inputs[:fitted].T, rows[:fitted], precision="highest") for rows in (inputs, targets))
    return targets - inputs @ jnp.linalg.solve(gram + jnp.diag(RIDGE * gram.diagonal() + 1e-6), cross)


def worst_discriminator(
    ours: Float[Array, "rows descriptors"], debiased: Float[Array, "rows descriptors"], targets: Array
) -> Float[Array, "descriptors descriptors"]:
    """The A A^T with the largest gap for its Frobenius norm, from the residuals of the two predictors of Eq. 10.

    That is the positive part of the difference of their covariances. It is scaled to keep the targets' variance.

    >>> ours, debiased = jnp.array([[2.0, 1.0], [-2.0, 1.0]]), jnp.array([[0.0, 1.0], [0.0, 1.0]])
    >>> (worst_discriminator(ours, debiased, jnp.array([[1.0, 1.0], [-1.0, -1.0]])).round(3) + 0).tolist()
    [[2.0, 0.0], [0.0, 0.0]]
    """
    gaps, vectors = jnp.linalg.eigh((ours.T @ ours - debiased.T @ debiased) / len(ours))
    found = vectors * (jnp.maximum(gaps, 0) + 1e-9) @ vectors.T
    centred = targets - targets.mean(axis=0)
    return found * jnp.square(centred).sum() / (jnp.sum(centred @ found * centred) + 1e-20)
