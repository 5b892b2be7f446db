"""True states to probe for, from a file of their own or from beside a dataset's observations."""

import os
from pathlib import Path

import numpy as np

from richcld_jax.data.conventions import Reading
from richcld_jax.data.discovery import find_sources
from richcld_jax.data.formats.source import blaming, check_numeric
from richcld_jax.errors import InputError

STATE_KEYS = ("state", "states", "physics_state", "positions", "qpos")


def read_labels(data: str | os.PathLike, labels: str = "", reading: Reading | None = None) -> np.ndarray:
    """The array in a `.npy` file, or a key of the data with a row for each observation; by default its true state."""
    if labels.endswith(".npy"):
        if not (file := Path(labels).expanduser()).is_file():
            raise InputError(f"{file}: no such file")
        with blaming(file):
            return np.load(file, allow_pickle=False)
    # Read in the observations' place, the labels lose the same padding and come in the same order.
    parts = []
    for source in find_sources(
        Path(data).expanduser(), (reading or Reading()).format, (labels,) if labels else STATE_KEYS
    ):
        with blaming(source.name):
            check_numeric(labels or "state", source.frame_dtype)
            parts += [rows.frames for rows in source.read()]
    with blaming(data):
        return np.concatenate(parts)
