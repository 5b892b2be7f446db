"""Room for a dataset in host memory."""

import math
from pathlib import Path

import numpy as np
import psutil

from richcld_jax.errors import InputError

# At this alignment XLA's CPU backend uses a NumPy array where it lies, with no copy.
ALIGNMENT = 64
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def free_bytes() -> int:
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdecimal())])


def check_fits(name: object, needed: int, free: int, place: str = "memory") -> None:
    if needed > free:
        raise InputError(f"{name}: needs {needed / 1e9:,.1f} GB of {place}, and {free / 1e9:,.1f} GB is free")


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)
