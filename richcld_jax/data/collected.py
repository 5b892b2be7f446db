"""The shards that `richcld collect` writes: V-D4RL's, with what it takes to draw their frames again."""

import json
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


def write_shard(file: IO[bytes], episodes: Episodes, states: np.ndarray, origin: dict[str, Any]) -> None:
    """`states` has the true state of each frame, and `origin` says how the frames were drawn."""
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
        shard["physics_state"], shard.attrs[ORIGIN] = states, json.dumps(origin)


def read_origin(path: Path, rows: int) -> tuple[dict[str, Any], np.ndarray | None]:
    """How a collected dataset was drawn, and the states of its first `rows` frames. Other datasets say neither."""
    for file in data_files(path)[:1] if path.is_dir() else [path]:
        if h5py.is_hdf5(file):
            with blaming(file), h5py.File(file, locking=False) as shard:
                if ORIGIN in shard.attrs:
                    return json.loads(shard.attrs[ORIGIN]), shard["physics_state"][:rows]
    return {}, None
