"""The six datasets of the suite, and the parts of the true state that each is probed for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

TEST_FRAMES = 10_000


def circle(angles: np.ndarray) -> np.ndarray:
    """An angle that can wrap shows in a frame only through its sine and cosine."""
    return np.hstack([np.sin(angles), np.cos(angles)])


@dataclass(frozen=True)
class Dataset:
    """Its last `test_episodes` are for testing probes alone. One with no `policy` is not collected."""

    parts: Callable[[np.ndarray], dict[str, np.ndarray]]
    test_episodes: int
    policy: str = ""
    frames: int = 0


SUITE = {
    "cheetah-run": Dataset(lambda s: {"pose": s[:, :8], "velocity": s[:, 8:]}, 20, "medium", 100_000),
    "walker-walk": Dataset(lambda s: {"pose": s[:, :15], "velocity": s[:, 15:]}, 20, "medium", 100_000),
    "reacher-easy": Dataset(
        lambda s: {"pose": np.hstack([circle(s[:, :2]), s[:, 2:4]]), "velocity": s[:, 4:]}, 20, "random", 20_000
    ),
    # The hopper's last two numbers are forces of contact.
    "hopper-hop": Dataset(
        lambda s: {"pose": np.hstack([s[:, :1], circle(s[:, 1:2]), s[:, 2:6]]), "velocity": s[:, 6:13]},
        20,
        "random",
        20_000,
    ),
    "gymnasium:Pendulum-v1": Dataset(lambda s: {"pose": s[:, :2], "velocity": s[:, 2:]}, 50, "random", 20_000),
    "pusht": Dataset(lambda s: {"pusher": s[:, :2], "block": s[:, 2:4], "angle": circle(s[:, 4:])}, 21),
}
