"""How a user's observations differ from the frames that training sees. A run saves it, and all that it loads use it."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np

from richcld_jax.errors import InputError
from richcld_jax.networks.resizing import shrink

# Where `float32` would round a coordinate by more than these shares of its deviation, it is centred first, or refused.
HARMLESS_ROUNDING, RUINOUS_ROUNDING = 1e-3, 0.05


@dataclass(frozen=True)
class Form:
    """Stored frames are the user's observations with their channels last, shrunk, times `unit`, and less `offset`."""

    sides: tuple[int, ...] = ()  # the height and width in the files, if they were shrunk
    drawn_sides: tuple[int, ...] = ()  # those at which a simulator drew collected frames
    channels_first: bool = False
    are_floats: bool = False  # whether `unit` is that of floats or of integers; the other kind has none
    unit: float = 1.0
    offset: tuple[float, ...] = ()  # for each coordinate or channel of one frame
    bounds: tuple[float, ...] = ()  # the least and the greatest value that a stored image can have, if known

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in record.items()
        }
        return cls(**fields)

    def offsets(self, width: int) -> np.ndarray:
        """The offset along the last axis of a stack."""
        return np.resize(self.offset or 0.0, width)

    def laid_out(self, observations: Any, shape: tuple[int, ...]) -> Any:
        """The observations with their channels last, or None if they end in no shape that training knew."""
        if len(shape) == 1:
            return observations if observations.shape[-1:] == shape else None
        for sides in filter(None, (shape[:2], self.sides, self.drawn_sides)):
            if self.channels_first and observations.shape[-3:] == (shape[2], *sides):
                return observations.swapaxes(-3, -2).swapaxes(-2, -1)
            if observations.shape[-3:] == (*sides, shape[2]):
                return observations
            if shape[2] == 1 and observations.shape[-2:] == sides:
                return observations[..., None]
        return None

    def stored(self, observations: Any, shape: tuple[int, ...]) -> Any:
        """Observations that are `laid_out`, as training stored them."""
        if self.unit != 1 and (observations.dtype.kind not in "biu") == self.are_floats:
            observations = observations.astype(np.float32) * np.float32(self.unit)
        if self.offset:
            observations = observations - self.offsets(shape[-1])
        if len(shape) == 3 and observations.shape[-3:] != shape:
            observations = shrink(observations, shape)
            observations = observations.round() if self.bounds == (0, 255) else observations
        return observations


def needed_offset(frames: np.ndarray) -> np.ndarray:
    """The mean of each coordinate or channel whose changes `float32` would blur, and 0 for the others.

    >>> needed_offset(np.array([[1.0, 5e6], [2.0, 5e6 + 2]])).tolist()
    [0.0, 5000001.0]
    """
    rows = frames.reshape(-1, frames.shape[-1])
    mean, deviation = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
    rounding = np.abs(mean) * np.finfo(np.float32).eps
    # Changes no larger than the rounding of `float64` are no signal.
    return np.where((HARMLESS_ROUNDING * deviation < rounding) & (deviation > 1e-7 * rounding), mean, 0)


def check_precision(observations: Any, form: Form, gain: Any) -> None:
    """Refuses observations that are already too coarse for the small changes that training saw far from zero."""
    if form.offset and observations.dtype.itemsize < 8 and observations.dtype.kind == "f":
        rounding = np.abs(form.offsets(observations.shape[-1])) * np.finfo(observations.dtype).eps
        if isinstance(gain, jax.core.Tracer) or (rounding * np.asarray(gain) > RUINOUS_ROUNDING).any():
            raise InputError(
                f"these observations lie too far from zero for {observations.dtype}: "
                "pass them as a NumPy array of float64, outside `jit` and `vmap`"
            )
