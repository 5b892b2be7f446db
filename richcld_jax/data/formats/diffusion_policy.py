"""Diffusion Policy's zarr: flat rows under `data/`, as many actions as observations, and `meta/episode_ends`."""

import numpy as np

from richcld_jax.data.formats.archives import Archive
from richcld_jax.data.formats.source import Source, check_lengths, leaving_rows, require
from richcld_jax.errors import InputError

ENDS = "meta/episode_ends"


def frames_key(archive: Archive) -> str:
    cameras = [key for key, header in archive.headers.items() if key.startswith("data/") and len(header.shape) == 4]
    if len(cameras) > 1:
        raise InputError(f"it has several cameras ({', '.join(cameras)}), and only one can be read")
    return cameras[0] if cameras else "data/state"


def diffusion_policy_source(archive: Archive, frames: str) -> Source:
    headers = archive.headers
    require(headers, frames, "data/action", ENDS)
    rows = headers[frames].shape[0]
    check_lengths(headers, (rows,), "data/action", ("data/reward",))

    def last_rows() -> np.ndarray:
        ends = archive.read(ENDS)
        if ends.ndim != 1 or ends[-1:].tolist() != [rows] or (np.diff(ends, prepend=0) <= 0).any():
            raise InputError(f"cut off or mismatched lengths: {ENDS!r} must rise to the number of rows, {rows}")
        return np.isin(np.arange(1, rows + 1), ends)

    return leaving_rows(archive, "diffusion_policy", frames, "data/action", "data/reward", last_rows)
