"""The files of a collected dataset, written a shard at a time so that a collection resumes."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from richcld_jax.collection.shards import steps_in
from richcld_jax.data.collected import read_shard, write_shard
from richcld_jax.data.discovery import UNFINISHED, data_files
from richcld_jax.errors import InputError
from richcld_jax.evaluation.playing import Played, as_episodes, joined, mean_return
from richcld_jax.runs.folder import RunFolder

STATES = "states/episodes.hdf5"

Shards: TypeAlias = Callable[[RunFolder, int, int], Iterator[list[Played]]]
"""Takes the folder, and how many shards and transitions it already holds, and gives the shards that are left."""


def write_dataset(folder: RunFolder, shards: Shards, origin: dict[str, Any], bar: tqdm) -> None:
    """Writes the shards that are not there yet, then the same episodes with their states as observations."""
    for clash in set(folder.path.glob("states/[!.]*")) - {folder.path / STATES}:
        raise InputError(f"{clash} is not from this collection, which cannot go on beside it: choose another --out")
    (folder.path / UNFINISHED).touch()
    written = [file for file in data_files(folder.path, unfinished=True) if file.name.startswith("shard_")]
    played = [episode for file in written for episode in read_shard(file)]
    with bar:
        bar.update(steps_in(played))
        for number, shard in enumerate(shards(folder, len(written), steps_in(played)), len(written)):
            beside = {
                key: joined(shard, key) for key in ("state", "physics_state", "seed") if np.size(shard[0].get(key, ()))
            }
            with folder.create(f"shard_{number:03}.hdf5") as file:
                write_shard(file, as_episodes(shard, "frames"), beside, origin)
            played += [{key: episode[key] for key in episode.keys() - {"frames"}} for episode in shard]
            bar.update(steps_in(shard))
    if np.size(played[0].get("state", ())):
        (folder.path / STATES).parent.mkdir(exist_ok=True)
        with folder.create(STATES) as file:
            write_shard(file, as_episodes(played, "state"), {}, {})
    summary = {"episodes": len(played), "transitions": steps_in(played), "mean_return": mean_return(played)}
    folder.write_json("metrics.json", summary)
    (folder.path / UNFINISHED).unlink()
