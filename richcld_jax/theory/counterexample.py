"""Proposition 4.1: Lipschitz dynamics on which the best contrastive and inverse predictors are not Lipschitz."""

import numpy as np
from jaxtyping import Float

from richcld_jax.errors import InputError


def dynamics(distance: float) -> Float[np.ndarray, "2 2 3"]:
    """P(s' | s, a) of appendix F.4, for two states at this distance, two actions and three next states."""
    if not 0 < distance <= 1 / 3:
        raise InputError(f"distance must be above 0 and at most 1/3, not {distance}")
    rare = distance * np.array([[[2, 1], [1, 1]], [[1, 2], [1, 1]]])
    return np.concatenate([rare, 1 - rare.sum(axis=2, keepdims=True)], axis=2)


def inverse_predictor(chances: Float[np.ndarray, "states actions next"]) -> Float[np.ndarray, "states actions next"]:
    """Eq. 6 for one step and uniform actions: the chance of each action, given both states."""
    return chances / chances.sum(axis=1, keepdims=True)


def contrastive_predictor(
    chances: Float[np.ndarray, "states actions next"], data: Float[np.ndarray, "states"]
) -> Float[np.ndarray, "states actions next"]:
    """Eq. 5: the chance that a transition is real, when states are drawn from `data` and actions uniformly."""
    return chances / (chances + data @ chances.mean(axis=1))


def gaps(distance: float) -> dict[str, float]:
    """How far the two states' predictions differ for the first action and next state, and their backups at most.

    The backup's is the largest over actions and over all functions from 0 to 1, which is the total variation.

    >>> {name: round(gap, 6) for name, gap in gaps(0.001).items()}
    {'inverse': 0.166667, 'contrastive': 0.166667, 'backup': 0.001}
    """
    chances = dynamics(distance)
    predictors = {
        "inverse": inverse_predictor(chances),
        "contrastive": contrastive_predictor(chances, np.array([0, 1])),
    }
    differences = {name: float(values[0, 0, 0] - values[1, 0, 0]) for name, values in predictors.items()}
    return differences | {"backup": float(np.maximum(chances[0] - chances[1], 0).sum(axis=1).max())}
