"""The ways in which people save frames and actions, brought to one."""

import logging
from dataclasses import dataclass

import numpy as np

from richcld_jax.data.form import needed_offset
from richcld_jax.data.formats.source import Source, check_numeric
from richcld_jax.errors import InputError
from richcld_jax.networks.resizing import shrink
from richcld_jax.options import check_options, option

log = logging.getLogger(__name__)

MOST_CHOICES = 1024
BYTES: np.dtype = np.dtype(np.uint8)
FLOATS: np.dtype = np.dtype(np.float32)
DOUBLES: np.dtype = np.dtype(np.float64)
MOST_KEPT_PIXELS, SHRUNK_SIDE = 128 * 128, 84


@dataclass(frozen=True)
class Reading:
    """Settles what a dataset's contents leave open."""

    format: str = option("auto", "Format of NPZ and HDF5 files.", choices=("auto", "plain", "vd4rl", "ogbench"))
    channels: str = option("auto", "Where images have their channel axis.", choices=("auto", "first", "last"))
    actions: str = option(
        "auto", "What a single number means as an action.", choices=("auto", "discrete", "continuous")
    )
    pixel_scale: float = option(0.0, "Multiply images by this as they are read; 0 works it out.", least=0)
    image_size: int = option(
        0, "Shrink longer sides of images to this; 0 takes 84 if they hold more pixels than 128 x 128.", least=0
    )
    action_bounds: str = option("", "LOW,HIGH: clip continuous actions to this range, which policies then span.")

    def __post_init__(self) -> None:
        check_options(self)
        self.bounds()

    def bounds(self) -> tuple[float, ...]:
        """`action_bounds` as two numbers, or none."""
        try:
            bounds = tuple(map(float, self.action_bounds.split(","))) if self.action_bounds else ()
        except ValueError:
            bounds = (np.nan,)
        if bounds and not (len(bounds) == 2 and -np.inf < bounds[0] < bounds[1] < np.inf):
            raise InputError(
                f"action_bounds must be LOW,HIGH with the first below the second, not {self.action_bounds}"
            )
        return bounds


class LossyError(Exception):
    """The frames would lose something in this dtype."""


@dataclass(frozen=True)
class FrameForm:
    """How a source's frames become vectors, or images with channels last, in the dtype that they are kept in."""

    full_shape: tuple[int, ...]
    shape: tuple[int, ...]  # once shrunk
    channels_first: bool
    dtype: np.dtype
    scale: float

    def convert(self, frames: np.ndarray) -> np.ndarray:
        frames = (np.moveaxis(frames, 1, -1) if self.channels_first else frames).reshape(len(frames), *self.full_shape)
        if not (frames.dtype == self.dtype == BYTES and self.scale == 1):
            frames = self.values(frames)
        if self.shape == self.full_shape:
            return frames
        if self.dtype == DOUBLES:
            return shrink(frames - frames.mean(), self.shape) + frames.mean()
        return np.rint(shrink(frames, self.shape)) if self.dtype == BYTES else shrink(frames, self.shape)

    def values(self, frames: np.ndarray) -> np.ndarray:
        floats = finite_floats("observations", frames) * FLOATS.type(self.scale)
        if self.dtype == DOUBLES:
            return frames * self.scale
        if self.dtype == FLOATS:
            if is_wide(frames.dtype) and needed_offset(frames).any():
                raise LossyError
            return floats
        whole = np.clip(np.rint(floats), 0, 255)
        # The tolerance is relative, so that a faint image is never taken for a black one.
        tolerance = (1e-3 if frames.dtype == np.float16 else 1e-5) * whole + 1e-6 * whole.max(initial=0)
        if (np.abs(floats - whole) > tolerance).any():
            raise LossyError
        return whole


def frame_forms(source: Source, reading: Reading) -> list[FrameForm]:
    """The forms to try in turn. Images are kept as bytes if they are 0 to 255, or 0 to 1, in whole steps."""
    check_numeric("observations", source.frame_dtype)
    shape = source.frame_shape
    if len(shape) > 3 or 0 in shape:
        raise InputError(f"an observation must be a vector or an image, but has shape {shape}")
    if len(shape) < 2:
        dtype = BYTES if source.frame_dtype == BYTES else DOUBLES if is_wide(source.frame_dtype) else FLOATS
        return [FrameForm(shape or (1,), shape or (1,), False, dtype, 1.0)]
    first = len(shape) == 3 and channel_axis(source, reading) == "first"
    height, width, channels = shape = (*shape[1:], shape[0]) if first else (*shape, 1)[:3]
    most = reading.image_size or (SHRUNK_SIDE if height * width > MOST_KEPT_PIXELS else max(height, width))
    scale = reading.pixel_scale or 1.0
    tries = [(BYTES, scale), *[(BYTES, 255.0)] * (not reading.pixel_scale), (FLOATS, scale), (DOUBLES, scale)]
    return [FrameForm(shape, (min(height, most), min(width, most), channels), first, *each) for each in tries]


def is_wide(dtype: np.dtype) -> bool:
    return not np.can_cast(dtype, FLOATS)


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
        is_asked = reading.actions == "discrete" and (are_labels or not are_choices(actions, reading))
        discrete = are_labels if reading.actions == "auto" else is_asked
    if discrete and not fits:
        raise InputError(
            f"discrete actions must be whole numbers, and below {MOST_CHOICES} if they are labels, but these run from "
            f"{actions.min()} to {actions.max()} with {actions.shape[1]} a step: pass --actions=continuous"
        )
    if discrete:
        return actions[:, 0].astype(np.int32)
    low, high = reading.bounds() or (-np.inf, np.inf)
    return np.clip(actions.astype(FLOATS), low, high)


def are_choices(actions: np.ndarray, reading: Reading) -> bool:
    """Whether actions of shape (T, size) that are not labels are discrete all the same: multi-discrete, or signed."""
    if reading.actions == "continuous" or not (actions == np.floor(actions)).all():
        return False
    return (
        actions.dtype.kind != "f"
        or reading.actions == "discrete"
        or 1 < len(np.unique(actions, axis=0)) <= len(actions) // 4
    )
