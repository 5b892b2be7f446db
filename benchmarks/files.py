"""Work that the host drives: reading each format, encoding, and checkpoints."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np

from benchmarks import saving
from benchmarks.problems import STEPS, random_episodes
from benchmarks.timing import Cases, Row, measure_on_host
from richcld_jax.data.reading import read_episodes
from richcld_jax.objectives import BCRL
from richcld_jax.objectives.condensing import scaled_for
from richcld_jax.runs import checkpoints
from richcld_jax.runs.catalogue import BUILT_IN
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.trained import TrainedDecoder

FRAMES, SHAPE = {"small": 2000, "large": 20_000}, (64, 64, 3)
WRITERS: dict[str, Callable[..., Path]] = {
    "plain": saving.plain_folder,
    "vd4rl_hdf5": partial(saving.vd4rl_84, rows_per_shard=5000, compression="gzip", compression_opts=1),
    "vd4rl_npz": saving.vd4rl_64,
    **({"minari": saving.minari} if find_spec("minari") else {}),
    "ogbench": saving.ogbench,
}


def write_dataset(folder: str, frames: int, form: str = "plain") -> Path:
    episodes = random_episodes(frames, SHAPE)
    columns = {name: getattr(episodes, name) for name in ("actions", "rewards", "terminals")}
    columns = {name: np.split(column, len(column) // STEPS) for name, column in columns.items()}
    columns["observations"] = np.split(episodes.frames, len(episodes.lengths))
    return WRITERS[form](
        Path(folder), [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    )


def reading(form: str, frames: int) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path = write_dataset(folder, frames, form)
        return measure_on_host(partial(read_episodes, path), 2 * frames * int(np.prod(SHAPE)))


def encoding(name: str, frames: int) -> Row:
    episodes, objective = random_episodes(frames, SHAPE), BCRL(decoder=BUILT_IN["decoder"][name]())
    data = scaled_for(objective.decoder, episodes.transitions())
    params = jax.jit(objective.random_params)(jax.random.key(0), data)
    decoder = TrainedDecoder(objective.decoder, params, data.observation_scaling)
    return measure_on_host(partial(encode_episodes, decoder, episodes), episodes.frames.nbytes)


def checkpoint(megabytes: int) -> Row:
    """Saving 64 arrays, and loading them again."""
    arrays, numbers = list(np.random.default_rng(0).random((64, megabytes * 2**12), np.float32)), itertools.count()
    with tempfile.TemporaryDirectory() as folder:

        def save_and_load() -> None:
            checkpoints.save(Path(folder), next(numbers), arrays)
            checkpoints.load(Path(folder))

        return measure_on_host(save_and_load, 4 * megabytes * 2**20)


CASES: Cases = {
    **{f"read_{form}_{size}": partial(reading, form, FRAMES[size]) for form in WRITERS for size in FRAMES},
    "encode_small": partial(encoding, "small", FRAMES["small"]),
    "encode_large": partial(encoding, "small", FRAMES["large"]),
    "encode_scene_small": partial(encoding, "scene", FRAMES["small"]),
    "encode_scene_large": partial(encoding, "scene", FRAMES["large"]),
    "encode_conv_small": partial(encoding, "conv", FRAMES["small"]),
    "checkpoint_small": partial(checkpoint, 2),
    "checkpoint_large": partial(checkpoint, 200),
}
