"""The same episodes, written as each format's own tools write them."""

import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias
from unittest import mock

import h5py
import numpy as np

Episode: TypeAlias = dict[str, np.ndarray]


def make(lengths: Iterable[int] = (4, 2, 5), shape: tuple[int, ...] = (6, 7, 3), seed: int = 0) -> list[Episode]:
    random = np.random.default_rng(seed)
    return [
        {
            "observations": random.integers(0, 256, (steps + 1, *shape), np.uint8),
            "actions": random.uniform(-1, 1, (steps, 2)).astype(np.float32),
            "rewards": random.random(steps).astype(np.float32),
            "terminals": (np.arange(steps) == steps - 1) & (number == 1),
        }
        for number, steps in enumerate(lengths)
    ]


def arriving(episode: Episode, key: str) -> np.ndarray:
    return np.insert(episode[key], 0, 0, axis=0)


def plain_folder(folder: Path, episodes: list[Episode], save: Callable = np.savez) -> Path:
    for number, episode in enumerate(episodes):
        save(folder / f"episode_{number}.npz", **episode)
    return folder


def vd4rl_84(
    folder: Path, episodes: list[Episode], rows_per_shard: int = 3, flags: type = np.float64, **options: Any
) -> Path:
    by_episode = {
        "observation": [episode["observations"].transpose(0, 3, 1, 2) for episode in episodes],
        "action": [arriving(episode, "actions") for episode in episodes],
        "reward": [arriving(episode, "rewards") for episode in episodes],
        "discount": [1.0 - arriving(episode, "terminals") for episode in episodes],
        "step_type": [np.array([0, *[1] * (len(episode["actions"]) - 1), 2], flags) for episode in episodes],
    }
    columns = {key: np.concatenate(parts) for key, parts in by_episode.items()}
    for shard, start in enumerate(range(0, len(columns["action"]), rows_per_shard), 8):
        with h5py.File(folder / f"shard_{shard}.hdf5", "w") as file:
            for key, column in columns.items():
                file.create_dataset(key, data=column[start : start + rows_per_shard], **options)
    return folder


def vd4rl_64(folder: Path, episodes: list[Episode], with_flags: bool = True) -> Path:
    for number, episode in enumerate(episodes):
        rows, terminal = np.arange(len(episode["observations"])), arriving(episode, "terminals")
        flags = {"is_first": rows == 0, "is_last": rows == rows[-1], "is_terminal": terminal} if with_flags else {}
        columns: dict[str, Any] = {
            "action": arriving(episode, "actions"),
            "reward": arriving(episode, "rewards"),
            "discount": 1.0 - terminal,
        }
        np.savez_compressed(
            folder / f"20220101T00000{number}-abc-{len(rows)}.npz", image=episode["observations"], **columns, **flags
        )
    return folder


def ogbench(folder: Path, episodes: list[Episode]) -> Path:
    np.savez_compressed(
        folder / "task-v0.npz",
        observations=np.concatenate([episode["observations"] for episode in episodes]),
        actions=np.concatenate([np.concatenate([episode["actions"], episode["actions"][:1]]) for episode in episodes]),
        terminals=np.concatenate([np.append(np.zeros(len(episode["actions"])), 1) for episode in episodes]),
    )
    return folder / "task-v0.npz"


def minari(folder: Path, episodes: list[Episode], jpeg: bool = False) -> Path:
    from gymnasium import spaces
    from minari import create_dataset_from_buffers
    from minari.data_collector import EpisodeBuffer

    buffers = [
        EpisodeBuffer(
            observations=episode["observations"],
            actions=episode["actions"],
            rewards=episode["rewards"],
            terminations=episode["terminals"],
            truncations=np.append(episode["terminals"][:-1], ~episode["terminals"][-1]),
        )
        for episode in episodes
    ]
    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder)), warnings.catch_warnings(action="ignore"):
        create_dataset_from_buffers(
            "probe-v0",
            buffers,
            observation_space=spaces.Box(0, 255, episodes[0]["observations"].shape[1:], np.uint8),
            action_space=spaces.Box(-1, 1, (2,)),
            jpeg_encoding=jpeg,
        )
    return folder / "probe-v0"
