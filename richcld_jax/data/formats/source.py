"""What every reader produces: a row for each stored observation, with the frames still unread."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from richcld_jax.errors import InputError, one_line

BLOCK_BYTES = 2**24
SPELLINGS = {
    "rewards": ("rewards", "reward", "rews", "rew", "r"),
    "terminals": ("terminals", "terminal", "terminations", "terminated", "dones", "done", "is_terminal"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated", "episode_terminals", "next_observations"),
}
REMEDIES = {
    "rewards": "save the rewards as 'rewards'",
    "terminals": "save true endings as 'terminals', and leave time limits unmarked",
    "timeouts": "save each episode on its own, with its last observation",
}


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
    optional: frozenset[str] = frozenset()  # the keys that it has, of those that a format can do without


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


def refuse_unread(arrays: Mapping[str, Any], *meanings: str) -> None:
    """Refuses a key that says what one of these would, since to pass over it would misread the episodes."""
    for meaning in meanings:
        for key in (
            key for key in arrays if key.lower() in SPELLINGS[meaning] and meaning not in arrays.keys() - {"timeouts"}
        ):
            raise InputError(f"{key!r} would not be read: {REMEDIES[meaning]}")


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


def leaving_rows(
    archive: Any, format: str, frames: str, actions: str, rewards: str, last_rows: Callable[[], np.ndarray]
) -> Source:
    """Flat rows, each with the action that leaves it. That of an episode's last row leads nowhere, and is dropped."""
    headers = archive.headers
    rows, *frame_shape = headers[frames].shape
    action_size = int(np.prod(headers[actions].shape[1:]))

    def read() -> Iterator[Rows]:
        last, earned = last_rows(), archive.read(rewards).ravel() if rewards in headers else np.zeros(rows)
        leaving = last, archive.read(actions).reshape(rows, action_size), earned
        arriving = (np.roll(array, 1, axis=0) for array in leaving)
        for block in in_blocks(archive.blocks(frames), *arriving, np.zeros(rows, bool), last):
            yield Rows(*block)

    return Source(archive.name, format, rows, tuple(frame_shape), headers[frames].dtype, action_size, read, "last")


def in_blocks(frames: Iterator[np.ndarray], *per_row: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Each block of frames, with the matching part of every other array."""
    start = 0
    for block in frames:
        yield block, *(array[start : start + len(block)] for array in per_row)
        start += len(block)
