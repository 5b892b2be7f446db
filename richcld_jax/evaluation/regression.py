"""Quick nonlinear regression on the host, for comparing what two sets of inputs say about the same targets."""

import numpy as np
from jaxtyping import Float

RANDOM_FEATURES, ROWS_A_FEATURE = 512, 10
RIDGES = 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0

Rows = Float[np.ndarray, "rows columns"]


def balanced(*groups: Rows) -> Rows:
    """The groups side by side, each centred and with a total variance of 1."""
    centred = (group - group.mean(axis=0) for group in groups)
    return np.hstack([group / (np.sqrt(group.var(axis=0).sum()) or 1) for group in centred])


def expanded(inputs: Rows) -> Rows:
    """The inputs, and random ReLU features of them."""
    random, count = np.random.default_rng(0), min(RANDOM_FEATURES, len(inputs) // ROWS_A_FEATURE + 1)
    hidden = balanced(inputs) @ random.normal(size=(inputs.shape[1], count)) + random.normal(size=count)
    return balanced(inputs, np.maximum(hidden, 0))


def residuals(inputs: Rows, targets: Rows, fitted: int) -> Rows:
    """The errors, on every row, of the ridge regression on the first `fitted` rows that does best on the others.

    >>> inputs = np.arange(8.0)[:, None]
    >>> bool(np.abs(residuals(inputs, 3 * inputs + 1, fitted=4)).max() < 0.01)
    True
    """
    inputs, targets = (rows - rows[:fitted].mean(axis=0) for rows in (inputs, targets))
    variances, directions = np.linalg.eigh(inputs[:fitted].T @ inputs[:fitted])
    cross, size = directions.T @ (inputs[:fitted].T @ targets[:fitted]), variances.mean() or 1
    fits = [directions @ (cross / (variances + ridge * size)[:, None]) for ridge in RIDGES]
    return targets - inputs @ min(fits, key=lambda fit: np.square(targets[fitted:] - inputs[fitted:] @ fit).sum())
