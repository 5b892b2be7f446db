"""Random inputs. What they hold does not change how long the work takes."""

import importlib.util

import numpy as np

from richcld_jax.data.episodes import Episodes
from richcld_jax.data.reading import episodes_from_arrays

HAS_TORCH = bool(importlib.util.find_spec("torch"))
STEPS, ACTIONS = 99, 6


def random_episodes(frames: int, shape: tuple[int, ...]) -> Episodes:
    """Episodes of 100 frames: vectors, or 8-bit images that are flat in patches, and so compress as real ones do."""
    random, leading = np.random.default_rng(0), (frames // (STEPS + 1), STEPS + 1)
    if len(shape) == 1:
        observations: np.ndarray = random.standard_normal((*leading, *shape), np.float32)
    else:
        patches = random.integers(0, 256, (*leading, shape[0] // 4, shape[1] // 4, shape[2]), np.uint8)
        observations = patches.repeat(4, axis=2).repeat(4, axis=3)
    actions = random.uniform(-1, 1, (leading[0], STEPS, ACTIONS)).astype(np.float32)
    return episodes_from_arrays(observations, actions, random.random((leading[0], STEPS)))
