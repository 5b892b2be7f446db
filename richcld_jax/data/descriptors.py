"""Fixed descriptions of observations, which no training can make forget: what the adversary and the report search."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from richcld_jax.data.scaling import Scaling, newest_and_changes
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Small
from richcld_jax.networks.front_end import waves_of
from richcld_jax.networks.scene import SceneFeatures

COMPONENTS, SPARE_COMPONENTS, POWER_STEPS = 32, 16, 3


class WaveScaling(Scaling):
    """The scaling of a dataset whose frames are the small decoder's cosines of whole stacks."""

    stack: int = struct.field(pytree_node=False, default=1)

    @classmethod
    def like(cls, scaling: Scaling, small: Small, stack: int) -> Self:
        """The scaling that does to cosines what this one does to their frames."""
        return cls(waves_of(small, scaling.mean[None])[0], scaling.gain, stack=stack)


class Descriptors(struct.PyTreeNode):
    """The principal components of a few groups of features: of the newest frame and, in a stack, of its last change.

    A vector's features are its coordinates, and an image's its cosines and, for the scene decoder, its shapes.
    """

    means: list[Float[Array, "features"]]
    axes: list[Float[Array, "features components"]]
    stack: int = struct.field(pytree_node=False)
    are_waves: bool = struct.field(pytree_node=False)

    @classmethod
    def fit(cls, data: Transitions, observations: Array, evenly: bool = False) -> Self:
        """With `evenly`, every group has the same size."""
        are_waves = isinstance(data.observation_scaling, WaveScaling)
        blank = cls([], [], getattr(data.observation_scaling, "stack", data.stacks.shape[1]), are_waves)
        groups = data.sweep(lambda inputs: [group for _, group in blank.groups(inputs)], observations)
        weights = [1.0 if evenly else weight for weight, _ in blank.groups(data.observe(observations[:1]))]
        axes = [weight * principal_axes(group) for weight, group in zip(weights, groups, strict=True)]
        return blank.replace(means=[group.mean(axis=0) for group in groups], axes=axes)

    @property
    def size(self) -> int:
        return sum(axes.shape[-1] for axes in self.axes)

    def __call__(self, inputs: Any) -> Float[Array, "batch descriptors"]:
        """`inputs` are observations as a decoder takes them."""
        parts = zip(self.groups(inputs), self.means, self.axes, strict=True)
        return jnp.concatenate([(group - mean) @ axes for (_, group), mean, axes in parts], axis=1)

    def groups(self, inputs: Any) -> list[tuple[float, Float[Array, "batch features"]]]:
        """Each group with the root mean square that it is given."""
        if isinstance(inputs, SceneFeatures):
            # Shapes tell best where things are, and cosines how the parts of one body move.
            sources = [((1.0, 0.5), inputs.shapes), ((0.2, 1.5), inputs.waves)]
        else:
            features = waves_of(Small(), inputs) if inputs.ndim == 4 and not self.are_waves else inputs
            frames = jnp.moveaxis(features.reshape(*features.shape[:-1], self.stack, -1), -2, 1)
            sources = [((1.0, 1.0), newest_and_changes(frames.reshape(len(frames), self.stack, -1)))]
        return [(weights[age], rows[:, age]) for weights, rows in sources for age in range(min(self.stack, 2))]


def principal_axes(rows: Float[Array, "rows features"]) -> Float[Array, "features components"]:
    """The map to the leading principal components, with a total variance of 1.

    They are whitened halfway, which lets a faint thing count without raising noise to the level of the signal.
    """
    rows = rows - rows.mean(axis=0)
    size = min(rows.shape[1], COMPONENTS + SPARE_COMPONENTS)

    def product(left: Array, right: Array) -> Array:
        return jnp.matmul(left, right, precision="highest")

    def refine(_: Array, basis: Array) -> Array:
        left, _, _ = jnp.linalg.svd(product(rows.T, product(rows, basis)), full_matrices=False)
        return left

    # Subspace iteration, whose cost is linear in the number of features.
    basis = jax.lax.fori_loop(0, POWER_STEPS, refine, jax.random.normal(jax.random.key(0), (rows.shape[1], size)))
    projected = product(rows, basis)
    variances, turn = jnp.linalg.eigh(product(projected.T, projected) / len(rows))
    variances, axes = jnp.maximum(variances[-COMPONENTS:], 0), product(basis, turn[:, -COMPONENTS:])
    gains = (variances + 1e-4 * variances[-1] + 1e-12) ** -0.25
    return axes * gains * jax.lax.rsqrt(jnp.sum(variances * gains**2) + 1e-12)
