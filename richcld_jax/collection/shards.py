"""The sources of a collected dataset. Each gives the episodes of its shards from some number on, frames included."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import TypeAlias

import numpy as np

from richcld_jax.data.collected import read_shard
from richcld_jax.data.discovery import data_files
from richcld_jax.data.reading import read_episodes
from richcld_jax.envs.simulators import Simulator
from richcld_jax.evaluation.playing import Act, Played, play

SHARD_FRAMES = 5000

Draw: TypeAlias = Callable[[list[Played], int], list[np.ndarray]]
"""Takes the episodes of a shard and its number, and gives the frames of each."""


def played_shards(
    simulators: Sequence[Simulator],
    acting: Callable[[tuple[int, ...]], Act | None],
    steps: int,
    seed: int,
    first: int,
    transitions: int,
) -> Iterator[list[Played]]:
    """Whole episodes until they hold so many `transitions`, drawn as they are played."""
    for number in count(first):
        shard, size = list[Played](), min(transitions, SHARD_FRAMES)
        for batch in count():
            if (wanted := size - steps_in(shard)) <= 0:
                break
            own = seed, 1, number, batch
            shard += play(simulators[: -(-wanted // steps)], acting(own), own, steps, draw=True)
        if not shard:
            return
        yield shard
        transitions -= steps_in(shard)


def drawn_shards(played: list[Played], draw: Draw, first: int) -> Iterator[list[Played]]:
    """Episodes that were played before, with frames drawn from their `physics_state`."""
    starts = np.cumsum([0, *(len(episode["actions"]) for episode in played)])
    groups = groupby(zip(starts, played, strict=False), lambda each: each[0] // SHARD_FRAMES)
    for number, (_, group) in enumerate(groups):
        if number >= first:
            shard = [episode for _, episode in group]
            yield [episode | {"frames": frames} for episode, frames in zip(shard, draw(shard, number), strict=True)]


def collected_episodes(folder: Path) -> list[Played]:
    """Those of a finished collection, without their frames."""
    played, states = (
        [each for file in data_files(folder) for each in read_shard(file)],
        read_episodes(folder / "states"),
    )
    by_episode = np.split(states.frames, np.cumsum(states.lengths + 1)[:-1])
    return [episode | {"state": state} for episode, state in zip(played, by_episode, strict=True)]


def steps_in(played: Sequence[Played]) -> int:
    return sum(len(episode["actions"]) for episode in played)
