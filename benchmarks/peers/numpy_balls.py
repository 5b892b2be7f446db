"""Ball counts and the linear pseudobackup in NumPy, in blocks that stay in the cache, and OptDP on a sparse matrix."""

import numpy as np
from scipy import sparse

from richcld_jax.control.optdp import BallTransitions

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


def numpy_optdp(data: BallTransitions, rewards: np.ndarray, bonuses: np.ndarray, horizon: int) -> np.ndarray:
    (states, actions), pairs, goes_on = data.shape, np.asarray(data.pairs[0]), ~np.asarray(data.terminals[0])
    counts = np.bincount(pairs, minlength=states * actions)
    shares = (goes_on / counts[pairs]).astype(np.float32)
    moves = sparse.csr_array((shares, (pairs, data.next_states[0])), shape=(states * actions, states))
    tried, values, plan = counts.reshape(data.shape) > 0, np.zeros(states, np.float32), []
    for _ in range(horizon):
        q_values = rewards[0] + (moves @ values).reshape(data.shape)
        largest = np.where(tried, q_values, -np.inf).max(axis=1, keepdims=True)
        largest[~np.isfinite(largest)] = max(1, values.max())
        plan.append(np.where(tried, q_values, np.maximum(largest, rewards[0])) + bonuses[0])
        values = plan[-1].max(axis=1)
    return np.stack(plan[::-1])
