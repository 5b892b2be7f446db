"""OGBench: flat `observations`, `actions` and `terminals`, which marks each episode's last row, not a true ending."""

from collections.abc import Iterator

import numpy as np

from richcld_jax.data.formats.archives import Archive
from richcld_jax.data.formats.source import Rows, Source, as_flags, check_lengths, in_blocks, require
from richcld_jax.errors import InputError


def ogbench_source(archive: Archive) -> Source:
    headers = archive.headers
    require(headers, "observations", "actions", "terminals")
    rows, *frame_shape = headers["observations"].shape
    check_lengths(headers, (rows,), "actions", ("rewards", "terminals"))
    action_size = int(np.prod(headers["actions"].shape[1:]))

    def read() -> Iterator[Rows]:
        last = as_flags("terminals", archive.read("terminals").ravel())
        if not last[-1:].all():
            raise InputError(
                "cut off or mismatched lengths: there is an action for every observation, as in OGBench, "
                "but 'terminals' does not mark the last row"
            )
        rewards = archive.read("rewards").ravel() if "rewards" in headers else np.zeros(rows)
        leaving = last, archive.read("actions").reshape(rows, action_size), rewards
        arriving = (np.roll(array, 1, axis=0) for array in leaving)
        for block in in_blocks(archive.blocks("observations"), *arriving, np.zeros(rows, bool), last):
            yield Rows(*block)

    return Source(
        archive.name, "ogbench", rows, tuple(frame_shape), headers["observations"].dtype, action_size, read, "last"
    )
