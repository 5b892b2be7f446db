"""The shards that `richcld collect` writes: V-D4RL's, with the true states and how the frames were drawn."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from richcld_jax.data.discovery import data_files
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.formats.source import blaming
from richcld_jax.data.formats.vd4rl import FIRST, LAST, MIDDLE

ORIGIN = "richcld"
CHUNK_ROWS = 32


def write_shard(file: IO[bytes], episodes: Episodes, beside: Mapping[str, np.ndarray], origin: dict[str, Any]) -> None:
    """`beside` has further keys with a row for each frame, and `origin` says how the frames were drawn."""
    starts = np.cumsum(episodes.lengths) - episodes.lengths

    def into_frames(per_step: np.ndarray) -> np.ndarray:
        return np.insert(per_step, starts, 0, axis=0)

    step_type = np.where(into_frames(np.ones(len(episodes.actions), bool)), MIDDLE, FIRST)
    step_type[np.cumsum(episodes.lengths + 1) - 1] = LAST
    frames = np.moveaxis(episodes.frames, -1, 1)
    with h5py.File(file, "w") as shard:
        chunks = min(CHUNK_ROWS, len(frames)), *frames.shape[1:]
        shard.create_dataset("observation", data=frames, chunks=chunks, compression="gzip", compression_opts=1)
        shard["action"], shard["reward"] = into_frames(episodes.actions), into_frames(episodes.rewards)
        shard["discount"], shard["step_type"] = 1 - into_frames(episodes.terminals).astype(np.float32), step_type
        shard.update(beside)
        shard.attrs[ORIGIN] = json.dumps(origin)


def read_shard(path: Path) -> list[dict[str, np.ndarray]]:
    """A shard's episodes without their frames: its keys for each frame, and `actions`, `rewards` and `terminals`."""
    with blaming(path), h5py.File(path, locking=False) as shard:
        rows = {key: column[()] for key, column in shard.items() if key != "observation"}
    steps = {"actions": rows.pop("action"), "rewards": rows.pop("reward"), "terminals": rows.pop("discount") == 0}
    spans = np.split(np.arange(len(steps["actions"])), np.flatnonzero(rows.pop("step_type") == FIRST)[1:])
    return [{key: rows[key][span] for key in rows} | {key: steps[key][span[1:]] for key in steps} for span in spans]


def first_shard(path: Path) -> Path | None:
    return next(filter(h5py.is_hdf5, data_files(path)[:1] if path.is_dir() else [path]), None)


def read_origin(path: Path) -> dict[str, Any]:
    """How a collected dataset was drawn. Other datasets do not say."""
    if (file := first_shard(path)) is None:
        return {}
    with blaming(file), h5py.File(file, locking=False) as shard:
        return json.loads(shard.attrs.get(ORIGIN, "{}"))
