"""What every reader produces: a row for each stored observation, with the frames still unread."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from richcld_jax.errors import InputError, one_line

BLOCK_BYTES = 2**24


class Header(Protocol):
    """What is known of an array before it is read."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...


@dataclass(frozen=True)
class Rows:
    """Consecutive observations, each with the step that led into it. That step is ignored where `first` is set."""

    frames: np.ndarray
    first: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminals: np.ndarray  # the step was a true ending
    last: np.ndarray  # the file says that the episode ends here, for whatever reason

    def __getitem__(self, index: Any) -> "Rows":
        return Rows(*(array[index] for array in vars(self).values()))


@dataclass(frozen=True)
class Source:
    """A file, or arrays in memory, whose sizes are known and whose `read` yields its rows a block at a time."""

    name: str
    format: str
    rows: int  # at most
    frame_shape: tuple[int, ...]
    frame_dtype: np.dtype
    action_size: int
    read: Callable[[], Iterator[Rows]]
    usual_channels: str | None = None  # settles a shape that could be read either way


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Names the file in any error. The libraries that parse damaged files raise errors of every kind."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{name}: damaged or cut off ({one_line(error)[:200]})") from error


def require(arrays: Mapping[str, Any], *keys: str) -> None:
    for key in keys:
        if key not in arrays:
            raise InputError(f"missing key {key!r} (it has {', '.join(map(repr, arrays)) or 'none'})")


def check_lengths(
    arrays: Mapping[str, Header], leading: tuple[int, ...], actions: str, scalars: tuple[str, ...]
) -> None:
    """Refuses actions and per-step numbers that are not numeric, or whose first axes are not `leading`."""
    for key in (key for key in (actions, *scalars) if key in arrays):
        shape = arrays[key].shape
        check_numeric(key, arrays[key].dtype)
        if shape[: len(leading)] != leading or (key != actions and np.prod(shape) != np.prod(leading)):
            raise InputError(f"mismatched lengths: {key!r} has shape {shape}, but the observations call for {leading}")


def check_numeric(key: str, dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(f"{key!r} holds pickled objects, which are never loaded: save one file for each episode")
    if dtype.kind not in "biuf":
        raise InputError(f"{key!r} holds {dtype} values, not real numbers")


def as_flags(key: str, values: np.ndarray) -> np.ndarray:
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"{key!r} must hold only 0 and 1, but holds {values[~np.isin(values, (0, 1))][0]}")
    return values.astype(bool)


def block_rows(header: Header, axes: int = 1) -> int:
    """How many frames to read at once, where the first `axes` axes count frames."""
    return max(1, BLOCK_BYTES // max(1, int(np.prod(header.shape[axes:])) * header.dtype.itemsize))


def in_blocks(frames: Iterator[np.ndarray], *per_row: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Each block of frames, with the matching part of every other array."""
    start = 0
    for block in frames:
        yield block, *(array[start : start + len(block)] for array in per_row)
        start += len(block)
