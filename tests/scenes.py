"""Small moving pictures whose true state is known."""

import numpy as np

from richcld_jax.data.reading import episodes_from_arrays

COLOURS = np.array([[230, 40, 40], [40, 60, 230]])


def discs(episodes=60, steps=50, objects=2, momentum=0.0, side=36, seed=0):
    """Frames, actions and states of discs in a square. The actions push every disc, each along its own axes.

    A state is the positions and then the velocities.
    """
    random = np.random.default_rng(seed)
    actions = random.uniform(-1, 1, (episodes, steps, 2)).astype(np.float32)
    positions, velocities = np.zeros((2, episodes, steps + 1, objects, 2))
    positions[:, 0] = random.uniform(-0.7, 0.7, (episodes, objects, 2))
    for step in range(steps):
        pushes = np.stack([actions[:, step], actions[:, step, ::-1] * [1, -1]], axis=1)[:, :objects]
        moved = momentum * velocities[:, step] + (0.08 if momentum else 0.2) * pushes - 0.03 * positions[:, step]
        positions[:, step + 1] = np.clip(positions[:, step] + moved, -0.8, 0.8)
        velocities[:, step + 1] = positions[:, step + 1] - positions[:, step]
    grid, frames = (
        np.linspace(-1, 1, side, dtype=np.float32),
        np.full((episodes, steps + 1, side, side, 3), 245.0, "f4"),
    )
    for number, radius in enumerate((0.25, 0.12)[:objects]):
        x, y = (positions[:, :, number, axis, None, None].astype(np.float32) for axis in (0, 1))
        cover = np.clip((radius - np.hypot(grid - x, grid[:, None] - y)) * side / 2 + 0.5, 0, 1)[..., None]
        frames += cover * (COLOURS[number].astype(np.float32) - frames)
    states = np.concatenate([each.reshape(episodes, steps + 1, -1) for each in (positions, velocities)], axis=2)
    return np.rint(frames).astype(np.uint8), actions, states


def disc_episodes(**settings):
    return episodes_from_arrays(*discs(**settings)[:2])
