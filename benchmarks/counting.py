"""Covers, ball counts and pseudobackups from latents, the assignment to balls included."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array

from benchmarks.peers.numpy_balls import numpy_backup
from benchmarks.problems import HAS_TORCH
from benchmarks.timing import Cases, Row, Work, measure
from richcld_jax.cover import ball_counts, data_cover, nearest, pair_balls
from richcld_jax.networks import Head
from richcld_jax.pseudobackup import continuous_pseudobackup, discretised_pseudobackup, linear_pseudobackup

CENTRES, WIDTH, ACTIONS = 500, 32, 25


def backup(centres: Array, latents: Array, actions: Array, values: Array) -> tuple[Array, Array]:
    pairs, size = pair_balls(nearest(centres, latents), actions, ACTIONS), len(centres) * ACTIONS
    counts = ball_counts(pairs, size)
    return counts, linear_pseudobackup(pairs, values, size, counts=counts)


def problem(transitions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    centres, latents = (random.standard_normal((count, WIDTH), np.float32) for count in (CENTRES, transitions))
    return centres, latents, random.integers(0, ACTIONS, transitions, np.int32), random.random(transitions, np.float32)


def counts_and_pseudobackup(transitions: int) -> Row:
    arrays = problem(transitions)
    peers: dict[str, Work] = {"numpy": partial(numpy_backup, *arrays, ACTIONS)}
    if HAS_TORCH:
        from benchmarks.peers.torch_balls import torch_backup
        from benchmarks.peers.torch_device import tensor

        centres, latents, actions, values = map(tensor, arrays)
        peers["pytorch"] = partial(torch_backup, centres, latents, actions, values, ACTIONS)
    return measure(backup, jax.device_put(arrays), peers)


def cover(points: int) -> Row:
    """Of a square that lies in the latent space, with about 400 balls."""
    random = np.random.default_rng(0)
    latents = random.random((points, 2)) @ np.linalg.qr(random.standard_normal((WIDTH, 2)))[0].T
    return measure(partial(data_cover, eta=0.04, capacity=CENTRES), (jax.device_put(latents),))


def fitted_pseudobackups(transitions: int) -> Row:
    """The continuous one, by 200 steps of 128 transitions, and the discretised one from it."""

    def both(head: Head, latents: Array, balls: Array, values: Array, batches: Array) -> Array:
        return discretised_pseudobackup(
            continuous_pseudobackup(head, latents, values, batches), latents, balls, ACTIONS
        )

    key = jax.random.key(0)
    batches = jax.random.randint(key, (200, 128), 0, transitions)
    return measure(both, (Head.create(key, WIDTH, 128, 1), *jax.device_put(problem(transitions)[1:]), batches))


CASES: Cases = {
    **{f"counts_and_pseudobackup_{10**power}": partial(counts_and_pseudobackup, 10**power) for power in range(4, 8)},
    "cover_small": partial(cover, 10_000),
    "cover_large": partial(cover, 1_000_000),
    "fitted_pseudobackups_small": partial(fitted_pseudobackups, 10_000),
    "fitted_pseudobackups_large": partial(fitted_pseudobackups, 1_000_000),
}
