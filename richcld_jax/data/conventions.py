"""The ways in which people save frames and actions, brought to one."""

import logging
from dataclasses import dataclass

import numpy as np

from richcld_jax.data.formats.source import Source, check_numeric
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option

log = logging.getLogger(__name__)

MOST_CHOICES = 1024
BYTES: np.dtype = np.dtype(np.uint8)
FLOATS: np.dtype = np.dtype(np.float32)


@dataclass(frozen=True)
class Reading:
    """Settles what a dataset's contents leave open."""

    format: str = option("auto", "Format of NPZ and HDF5 files.", choices=("auto", "plain", "vd4rl", "ogbench"))
    channels: str = option("auto", "Where images have their channel axis.", choices=("auto", "first", "last"))
    actions: str = option(
        "auto", "What a single number means as an action.", choices=("auto", "discrete", "continuous")
    )
    pixel_scale: float = option(0.0, "Multiply images by this as they are read; 0 works it out.", least=0)

    def __post_init__(self) -> None:
        check_options(self)


class NotBytesError(Exception):
    """The frames would lose something as `uint8`."""


@dataclass(frozen=True)
class FrameForm:
    """How a source's frames become vectors, or images with channels last, in the dtype that they are kept in."""

    shape: tuple[int, ...]
    channels_first: bool
    dtype: np.dtype
    scale: float

    def convert(self, frames: np.ndarray) -> np.ndarray:
        frames = (np.moveaxis(frames, 1, -1) if self.channels_first else frames).reshape(len(frames), *self.shape)
        if frames.dtype == self.dtype == BYTES and self.scale == 1:
            return frames
        tolerance = 0.13 if frames.dtype == np.float16 else 1e-3
        frames = finite_floats("observations", frames) * FLOATS.type(self.scale)
        if self.dtype == FLOATS:
            return frames
        whole = np.clip(np.rint(frames), 0, 255)
        if np.abs(frames - whole).max(initial=0) > tolerance:
            raise NotBytesError
        return whole


def frame_forms(source: Source, reading: Reading) -> list[FrameForm]:
    """The forms to try in turn. Images are kept as bytes if they are 0 to 255, or 0 to 1, in whole steps."""
    check_numeric("observations", source.frame_dtype)
    shape = source.frame_shape
    if len(shape) > 3 or 0 in shape:
        raise InputError(f"an observation must be a vector or an image, but has shape {shape}")
    if len(shape) < 2:
        return [FrameForm(shape or (1,), False, BYTES if source.frame_dtype == BYTES else FLOATS, 1)]
    first = len(shape) == 3 and channel_axis(source, reading) == "first"
    shape = (*shape[1:], shape[0]) if first else (*shape, 1)[:3]
    tries = [(BYTES, reading.pixel_scale)] if reading.pixel_scale else [(BYTES, 1.0), (BYTES, 255.0)]
    return [FrameForm(shape, first, *each) for each in (*tries, (FLOATS, reading.pixel_scale or 1.0))]


def channel_axis(source: Source, reading: Reading) -> str:
    if reading.channels != "auto":
        return reading.channels
    first, _, last = source.frame_shape
    for most_channels in (4, 12):  # of one frame, then of a stack
        if (first <= most_channels) != (last <= most_channels):
            return "first" if first < last else "last"
    if source.usual_channels is None:
        raise InputError(
            f"observations of shape {source.frame_shape} could have their channels first or last: "
            "pass --channels=first or --channels=last"
        )
    return source.usual_channels


def finite_floats(key: str, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = values.astype(FLOATS, copy=False)
    if not np.isfinite(floats).all():
        raise InputError(f"NaN or infinity in the {key}")
    return floats


def settle_actions(actions: np.ndarray, reading: Reading) -> np.ndarray:
    """Actions of shape (T, size) as `int32` (T,) if they are discrete, or as `float32` if not."""
    are_labels = actions.shape[1] == 1 and bool(((actions >= 0) & (actions == np.floor(actions))).all())
    fits = are_labels and int(actions.max()) < MOST_CHOICES
    if reading.actions == "auto" and actions.dtype.kind == "f":
        discrete = fits and 4 * (int(actions.max()) + 1) <= len(actions)
        if discrete:
            log.info("The actions are floats but all whole, so they are taken as discrete (see --actions).")
    else:
        discrete = are_labels if reading.actions == "auto" else reading.actions == "discrete"
    if discrete and not fits:
        raise InputError(
            f"discrete actions must be single whole numbers from 0 to {MOST_CHOICES - 1}, but these run from "
            f"{actions.min()} to {actions.max()} with {actions.shape[1]} a step: pass --actions=continuous"
        )
    return actions[:, 0].astype(np.int32) if discrete else actions.astype(FLOATS)
