"""Ball counts and the linear pseudobackup from latents, the assignment to balls included."""

import importlib.util
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np
from jaxtyping import Array

from benchmarks.peers.numpy_balls import numpy_backup
from benchmarks.timing import Row, Work, measure
from richcld_jax.cover import ball_counts, nearest, pair_balls
from richcld_jax.pseudobackup import linear_pseudobackup

CENTRES, WIDTH, ACTIONS = 500, 32, 25


def backup(centres: Array, latents: Array, actions: Array, values: Array) -> tuple[Array, Array]:
    pairs, size = pair_balls(nearest(centres, latents), actions, ACTIONS), len(centres) * ACTIONS
    counts = ball_counts(pairs, size)
    return counts, linear_pseudobackup(pairs, values, size, counts=counts)


def problem(transitions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    centres, latents = (random.standard_normal((count, WIDTH), np.float32) for count in (CENTRES, transitions))
    return centres, latents, random.integers(0, ACTIONS, transitions, np.int32), random.random(transitions, np.float32)


def counts_and_pseudobackup() -> Iterator[Row]:
    for transitions in (10**4, 10**5, 10**6, 10**7):
        arrays = problem(transitions)
        peers: dict[str, Work] = {"numpy": partial(numpy_backup, *arrays, ACTIONS)}
        if importlib.util.find_spec("torch"):
            from benchmarks.peers.torch_balls import torch_backup
            from benchmarks.peers.torch_device import tensor

            centres, latents, actions, values = map(tensor, arrays)
            peers["pytorch"] = partial(torch_backup, centres, latents, actions, values, ACTIONS)
        yield measure(f"counts_and_pseudobackup_{transitions}", backup, jax.device_put(arrays), peers)
