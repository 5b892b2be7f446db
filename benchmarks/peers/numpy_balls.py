"""Ball counts and the linear pseudobackup in NumPy, in blocks that stay in the cache."""

import numpy as np

BLOCK = 1024


def numpy_backup(
    centres: np.ndarray, latents: np.ndarray, actions: np.ndarray, values: np.ndarray, action_count: int
) -> tuple[np.ndarray, np.ndarray]:
    half_norms, columns = np.square(centres).sum(axis=1) / 2, np.ascontiguousarray(centres.T)
    states, scores = np.empty(len(latents), np.intp), np.empty((BLOCK, len(centres)), np.float32)
    for start in range(0, len(latents), BLOCK):
        block = latents[start : start + BLOCK]
        part = np.matmul(block, columns, out=scores[: len(block)])
        part -= half_norms
        part.argmax(axis=1, out=states[start : start + BLOCK])
    pairs, size = states * action_count + actions, len(centres) * action_count
    counts = np.bincount(pairs, minlength=size)
    return counts, np.bincount(pairs, values, size) / np.maximum(counts, 1)
