"""Minari datasets, read through the `minari` package, which decodes their JPEG frames."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from richcld_jax.data.formats.archives import InMemory
from richcld_jax.data.formats.plain import plain_source
from richcld_jax.data.formats.source import Rows, Source, require
from richcld_jax.errors import InputError


def minari_folder(path: Path) -> Path | None:
    """The data folder of the Minari dataset that `path` names or lies in, if it is one."""
    for folder in (path / "data", path) if path.is_dir() else (path.parent,) * (path.name == "main_data.hdf5"):
        if (folder / "main_data.hdf5").exists() or ((folder / "metadata.json").exists() and (folder / "0").is_dir()):
            return folder
    return None


def minari_source(folder: Path, name: str) -> Source:
    # Without these, minari would import and run the environment that the file names.
    require(json.loads((folder / "metadata.json").read_bytes()), "observation_space", "action_space")
    try:
        import minari

        dataset = minari.MinariDataset(folder)
    except ImportError as error:
        raise InputError(f"reading Minari needs the extra `minari`, as in pip install '.[minari]' ({error})") from error
    observations, actions = dataset.observation_space, dataset.action_space
    if not observations.shape or observations.dtype is None or actions.shape is None:
        raise InputError(f"observations must be images or vectors and actions arrays, not {observations} and {actions}")

    def read() -> Iterator[Rows]:
        steps = 0
        for episode in dataset.iterate_episodes():
            frames = episode.observations
            arrays = {
                # Grey JPEG frames come back without their channel axis.
                "observations": frames.reshape(len(frames), *observations.shape),
                "actions": episode.actions,
                "rewards": episode.rewards,
                "terminals": episode.terminations,
            }
            steps += len(episode.actions)
            yield from plain_source(InMemory(f"{folder}, episode {episode.id}", arrays)).read()
        if steps != dataset.total_steps:
            raise InputError(f"cut off: it holds {steps} steps, and its metadata.json says {dataset.total_steps}")

    rows = int(dataset.total_steps + dataset.total_episodes)
    return Source(name, "minari", rows, observations.shape, observations.dtype, int(np.prod(actions.shape)), read)
