"""OGBench: flat `observations`, `actions` and `terminals`, which marks each episode's last row, not a true ending."""

import numpy as np

from richcld_jax.data.formats.archives import Archive
from richcld_jax.data.formats.source import Source, as_flags, check_lengths, leaving_rows, refuse_unread, require
from richcld_jax.errors import InputError


def ogbench_source(archive: Archive, frames: str) -> Source:
    headers = archive.headers
    require(headers, frames, "actions", "terminals")
    refuse_unread(headers, "rewards", "timeouts")
    check_lengths(headers, headers[frames].shape[:1], "actions", ("rewards", "terminals"))

    def last_rows() -> np.ndarray:
        last = as_flags("terminals", archive.read("terminals").ravel())
        if not last[-1:].all():
            raise InputError(
                "cut off or mismatched lengths: there is an action for every observation, as in OGBench, "
                "but 'terminals' does not mark the last row"
            )
        return last

    return leaving_rows(archive, "ogbench", frames, "actions", "rewards", last_rows)
