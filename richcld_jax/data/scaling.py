"""How stored observations and actions become a network's inputs."""

from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Shaped


class Scaling(struct.PyTreeNode):
    """An affine map to zero mean and unit variance."""

    mean: Float[Array, "..."]
    gain: Float[Array, "..."]

    @classmethod
    def identity(cls, shape: tuple[int, ...]) -> Self:
        return cls(mean=jnp.zeros(shape), gain=jnp.ones(shape if len(shape) == 1 else ()))

    @classmethod
    def fit(cls, fetch: Callable[[Array], Array], rows: Shaped[Array, "rows ..."]) -> Self:
        """Fits to `fetch(row)`, one row at a time so that frames are never all held as floats.

        Vectors are scaled coordinate by coordinate. Images lose their mean image and share one gain.

        >>> Scaling.fit(lambda row: row, jnp.array([[0.0, 5.0], [4.0, 5.0]]))(jnp.array([4.0, 5.0])).tolist()
        [1.0, 0.0]
        """
        # Measuring from a sample avoids cancellation, and keeps a constant coordinate's variance at exactly zero.
        origin = fetch(rows[0]).astype(jnp.float32)

        def add(sums: tuple[Array, Array], row: Array) -> tuple[tuple[Array, Array], None]:
            offset = fetch(row).ravel() - origin.ravel()
            return (sums[0] + offset, sums[1] + jnp.square(offset)), None

        sums = jax.lax.scan(add, (jnp.zeros_like(origin.ravel()),) * 2, rows)[0]
        offset, square = (total.reshape(origin.shape) / len(rows) for total in sums)
        variance = square - jnp.square(offset)
        variance = variance.mean() if origin.ndim > 1 else variance
        return cls(mean=origin + offset, gain=jnp.where(variance > 0, jax.lax.rsqrt(variance), 1.0))

    def __call__(self, values: Shaped[Array, "*batch"]) -> Float[Array, "*batch"]:
        return (values - self.mean) * self.gain
