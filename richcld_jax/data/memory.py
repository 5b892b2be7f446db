"""Room for a dataset in host memory."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from richcld_jax.errors import InputError

# At this alignment XLA's CPU backend uses a NumPy array where it lies, with no copy.
ALIGNMENT = 64
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Each version's folder, and its files for the limit and for the use, and its name for the cache that it would give up.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_bytes() -> int:
    """The least of what the machine, each control group around this process, and its address space have left."""
    process, room = psutil.Process(), [psutil.virtual_memory().available, *cgroup_room()]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(limit - process.memory_info().vms)
    return max(min(room), 0)


def cgroup_room() -> Iterator[int]:
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for version in CGROUP_FILES.keys() & controllers.split(","):
            (limit, use, cache), own = CGROUP_FILES[version], Path(path.lstrip("/"))
            for group in (CGROUPS / version / each for each in (own, *own.parents)):
                if (group / limit).exists() and (most := (group / limit).read_text().strip()).isdecimal():
                    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                    yield int(most) - int((group / use).read_text()) + int(counts.get(cache, 0))


def check_fits(name: object, needed: int, free: int, place: str = "memory") -> None:
    if needed > free:
        raise InputError(f"{name}: needs {needed / 1e9:,.1f} GB of {place}, and {free / 1e9:,.1f} GB is free")


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)
