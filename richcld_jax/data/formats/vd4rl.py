"""V-D4RL: HDF5 shards at 84 pixels, or an NPZ file an episode at 64. Row i holds the action that led into frame i."""

from collections.abc import Iterator

import numpy as np

from richcld_jax.data.formats.archives import Archive
from richcld_jax.data.formats.source import Rows, Source, as_flags, check_lengths, in_blocks, require
from richcld_jax.errors import InputError

FIRST, MIDDLE, LAST = 0, 1, 2


def frames_key(archive: Archive) -> str:
    keys = archive.headers.keys()
    return "observation" if "image" not in keys and keys & {"observation", "step_type"} else "image"


def vd4rl_source(archive: Archive, frames: str) -> Source:
    headers, is_shard = archive.headers, frames_key(archive) == "observation"
    require(headers, frames, "action", "reward", *(["step_type"] if is_shard else []))
    rows, *frame_shape = headers[frames].shape
    check_lengths(headers, (rows,), "action", ("reward", "discount", "step_type", "is_first", "is_last", "is_terminal"))
    action_size = int(np.prod(headers["action"].shape[1:]))

    def column(key: str, default: float) -> np.ndarray:
        return archive.read(key).ravel() if key in headers else np.full(rows, default)

    def read() -> Iterator[Rows]:
        if is_shard:
            step_type = column("step_type", MIDDLE)
            if not np.isin(step_type, (FIRST, MIDDLE, LAST)).all():
                raise InputError("'step_type' must hold only 0, 1 and 2")
            first, last = step_type == FIRST, step_type == LAST
        else:
            first = as_flags("is_first", column("is_first", 0)) | (np.arange(rows) == 0)
            last = as_flags("is_last", column("is_last", 0))
        discount = column("discount", 1)
        if not np.isfinite(discount[~first]).all():
            raise InputError("NaN or infinity in 'discount'")
        terminals = as_flags("is_terminal", column("is_terminal", 0)) | (discount == 0)
        per_row = first, archive.read("action").reshape(rows, action_size), column("reward", 0), terminals, last
        for block in in_blocks(archive.blocks(frames), *per_row):
            yield Rows(*block)

    channels = "first" if is_shard else "last"
    return Source(archive.name, "vd4rl", rows, tuple(frame_shape), headers[frames].dtype, action_size, read, channels)
