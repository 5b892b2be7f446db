"""How stored observations and actions become a network's inputs."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Shaped

from richcld_jax.data.form import Form, check_precision
from richcld_jax.errors import InputError

# Images in another unit are 255 times too bright or too dark; no change of scene comes near that.
MOST_CHANGE_OF_RANGE = 50
MOST_DEVIATIONS = 1000


class Scaling(struct.PyTreeNode):
    """An affine map of stored values to zero mean and unit variance. `accept` makes those from a user's own."""

    mean: Float[Array, "..."]
    gain: Float[Array, "..."]
    form: Form = struct.field(pytree_node=False, default=Form(), kw_only=True)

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

    def accept(self, observations: Any, taker: str) -> Shaped[Array, "*batch"]:
        """A user's observations as training stored its own. Their range is checked unless they are being traced."""
        observations = observations if isinstance(observations, jax.Array) else np.asarray(observations)
        if observations.dtype.kind in "OUS":
            raise InputError(f"{taker} takes an array of numbers, not of {observations.dtype}")
        if (laid_out := self.form.laid_out(observations, shape := self.mean.shape)) is None:
            larger = "".join(
                f" or {(*sides, shape[-1])}" for sides in (self.form.sides, self.form.drawn_sides) if sides
            )
            raise InputError(f"{taker} takes observations of shape {shape}{larger}, not {observations.shape}")
        check_precision(laid_out, self.form, self.gain)
        stored = self.form.stored(laid_out, shape)
        is_traced = any(isinstance(each, jax.core.Tracer) for each in (stored, self.mean))
        if not is_traced and (fault := self.range_fault(np.asarray(stored).reshape(-1, *shape))):
            raise InputError(f"{taker} takes observations in the range that it was trained on, but {fault}")
        return jnp.asarray(stored)

    def range_fault(self, stored: Shaped[np.ndarray, "batch ..."]) -> str:
        """How a batch of stored observations is in another range than training's, or nothing."""
        if not stored.size:
            return ""
        mean, gain, low, high = np.asarray(self.mean, float), np.asarray(self.gain, float), stored.min(), stored.max()
        if not np.isfinite([low, high]).all():
            return "these hold a NaN or an infinity"
        if stored.ndim == 2:
            if not mean.any() and (gain == 1).all():  # it was never fitted, and knows no range
                return ""
            distance = np.median(np.abs(stored - mean) * gain)
            return f"these lie {distance:.3g} deviations from its mean" * bool(distance > MOST_DEVIATIONS)
        if self.form.bounds:
            least, most = self.form.bounds
            # Bytes cannot leave their range, but floats may have a wider one than training happened to see.
            margin = 0.1 * min(255, float(high) - float(low)) if self.form.bounds == (0, 255) else (most - least) / 2
            lacks_negatives = low >= 0 and np.median(mean) < -0.1 * (most - least)
            if low < least - margin or high > most + margin or (lacks_negatives and high):
                ends = np.array([low, high, least, most], float) / self.form.unit
                return "these run from {:.3g} to {:.3g}, and training's from {:.3g} to {:.3g}".format(*ends)
        now = np.sqrt(np.square(stored[:: max(1, len(stored) // 256)], dtype=float).mean()) / self.form.unit
        then = np.sqrt(np.square(mean).mean() + gain**-2) / self.form.unit
        is_off = now and not 1 / MOST_CHANGE_OF_RANGE < now / then < MOST_CHANGE_OF_RANGE
        return f"these have a root mean square of {now:.3g}, and training's {then:.3g}" * bool(is_off)

    def for_values(self, form: Form, are_floats: bool) -> Self:
        """The same map, for values that were stored in another `form`. Integers have no unit if floats had it."""
        unit = self.form.unit / form.unit if are_floats == self.form.are_floats else 1.0
        shift = self.form.offsets(self.mean.shape[-1]) - form.offsets(self.mean.shape[-1])
        return (self if unit == 1 and not shift.any() else self.mapped(unit, shift)).replace(form=form)

    def mapped(self, unit: float, shift: np.ndarray) -> Self:
        """The scaling that does to x what this one does to `unit` x - `shift`."""
        return self.replace(mean=(self.mean + shift) / unit, gain=self.gain * unit)


def newest_and_changes(stacks: Float[Array, "batch stack size"]) -> Float[Array, "batch stack size"]:
    """The last frame of each stack, then the change into each frame from the newest back.

    >>> newest_and_changes(jnp.array([[[1.0], [3.0], [7.0]]])).ravel().tolist()
    [7.0, 4.0, 2.0]
    """
    return jnp.concatenate([stacks[:, -1:], jnp.diff(stacks, axis=1)[:, ::-1]], axis=1)
