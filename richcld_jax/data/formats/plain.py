"""Plain NPZ: `observations` (E, T+1, ...), `actions` (E, T, ...), `rewards` and `terminals`; one episode needs no E."""

import logging
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from richcld_jax.data.formats.archives import Archive
from richcld_jax.data.formats.source import Rows, Source, as_flags, check_lengths, in_blocks, refuse_unread, require
from richcld_jax.errors import InputError

log = logging.getLogger(__name__)


def plain_source(archive: Archive, frames: str = "observations") -> Source:
    headers = archive.headers
    require(headers, frames, "actions")
    refuse_unread(headers, "rewards", "terminals")
    observations, actions = headers[frames].shape, headers["actions"].shape
    axes = 2 if observations[:1] == actions[:1] and len(observations) > 1 + (frames == "observations") else 1
    leading = (*observations[: axes - 1], observations[axes - 1] - 1) if observations else (0,)
    if actions[:axes] != leading:
        raise InputError(
            f"mismatched lengths: {frames!r} has shape {observations} and 'actions' {actions}, "
            "but an episode of T actions has T + 1 observations"
        )
    check_lengths(headers, leading, "actions", ("rewards", "terminals"))
    episodes, steps = int(np.prod(leading[:-1])), leading[-1]
    action_size = int(np.prod(actions[axes:]))

    def per_step(key: str, *trailing: int) -> np.ndarray:
        shape = episodes, steps, *trailing
        values = archive.read(key).reshape(shape) if key in headers else np.zeros(shape)
        return np.insert(values, 0, 0, axis=1)

    def read() -> Iterator[Rows]:
        terminals = as_flags("terminals", per_step("terminals"))
        padding = np.cumsum(terminals, axis=1) > terminals
        restarts = padding[:, 1:] & terminals[:, 1:] & ~terminals[:, :-1]
        if restarts.any():
            raise InputError(
                f"episode {restarts.any(axis=1).argmax()} ends more than once: save each as its own episode"
            )
        if padding.any():
            log.info("%s: %d steps after true endings are taken as padding.", archive.name, padding.sum())
        first = np.tile(np.arange(steps + 1) == 0, episodes)
        per_row = (
            first,
            per_step("actions", action_size).reshape(-1, action_size),
            per_step("rewards").ravel(),
            terminals.ravel(),
        )
        for *block, kept in in_blocks(archive.blocks(frames, axes), *per_row, np.roll(first, -1), ~padding.ravel()):
            yield Rows(*block) if kept.all() else Rows(*block)[kept]

    optional = frozenset({"rewards"} & headers.keys())
    rows, dtype = episodes * (steps + 1), headers[frames].dtype
    return Source(archive.name, "plain", rows, observations[axes:], dtype, action_size, read, optional=optional)


def write_plain(file: IO[bytes], observations: Iterator[np.ndarray], others: Mapping[str, Any]) -> None:
    """Writes a compressed file, taking the observations an episode at a time. `others` must hold `actions`."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("observations.npy", "w", force_zip64=True) as member:
            for number, episode in enumerate(map(np.ascontiguousarray, observations)):
                if number == 0:
                    header = np.lib.format.header_data_from_array_1_0(episode)
                    np.lib.format.write_array_header_1_0(
                        member, header | {"shape": (len(others["actions"]), *episode.shape)}
                    )
                member.write(episode.data)
        for key, array in others.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
