"""Least squares over all bounded 1-Lipschitz functions, solved exactly: the inner problem of Eq. 3, and Eq. 4."""

from dataclasses import dataclass

import clarabel
import numpy as np
from jaxtyping import Float, Int
from scipy import sparse, spatial

from richcld_jax.errors import InputError, RichCLDError

MOST_POINTS = 5000
NEIGHBOURS, TOLERANCE = 12, 1e-6


@dataclass(frozen=True)
class Pairs:
    """Latents with their actions, under the paper's metric: the sum of the two Euclidean distances."""

    latents: Float[np.ndarray, "points latent"]
    actions: Float[np.ndarray, "points action"]

    def distances(self, others: "Pairs") -> Float[np.ndarray, "points others"]:
        return spatial.distance.cdist(self.latents, others.latents) + spatial.distance.cdist(
            self.actions, others.actions
        )


@dataclass(frozen=True)
class LipschitzFit:
    pairs: Pairs
    values: Float[np.ndarray, "points"]
    loss: float  # the mean squared error on the data

    def __call__(self, pairs: Pairs) -> Float[np.ndarray, "points"]:
        """Midway between the least and the greatest 1-Lipschitz functions through the fitted values."""
        distances = pairs.distances(self.pairs)
        middle = ((self.values - distances).max(axis=1) + (self.values + distances).min(axis=1)) / 2
        return middle.clip(self.values.min(), self.values.max())


def lipschitz_regression(pairs: Pairs, targets: Float[np.ndarray, "points"]) -> LipschitzFit:
    """The best 1-Lipschitz fit. It stays within the range of the targets, so the paper's bound needs no constraint.

    Most constraints follow from those between near neighbours, so it starts from these and adds any that a fit breaks.

    >>> pairs = Pairs(np.array([[0.0], [1.0]]), np.zeros((2, 1)))
    >>> lipschitz_regression(pairs, np.array([0.0, 3.0])).values.round(4).tolist()
    [1.0, 2.0]
    """
    targets = np.asarray(targets, float)
    if not 0 < len(targets) <= MOST_POINTS:
        raise InputError(f"exact Lipschitz regression takes 1 to {MOST_POINTS:,} points, not {len(targets):,}")
    distances, values = pairs.distances(pairs), targets
    if not (np.isfinite(distances).all() and np.isfinite(targets).all()):
        raise InputError("NaN or infinity in the latents, actions or targets")
    kept = distances <= np.sort(distances, axis=1)[:, [min(NEIGHBOURS, len(targets) - 1)]]
    kept = (kept | kept.T) & ~np.eye(len(targets), dtype=bool)
    excess = targets[:, None] - targets - distances
    while excess.max() > TOLERANCE:
        higher, lower = np.nonzero(kept)
        values = _solve(targets, higher, lower, distances[kept])
        excess = np.where(kept, 0, values[:, None] - values - distances)
        for worst in (excess.max(axis=1, keepdims=True), excess.max(axis=0)):
            kept |= (excess == worst) & (excess > TOLERANCE)
    return LipschitzFit(pairs, values, float(np.square(values - targets).mean()))


def _solve(
    targets: np.ndarray, higher: Int[np.ndarray, "limits"], lower: Int[np.ndarray, "limits"], limits: np.ndarray
) -> np.ndarray:
    """The values nearest to the targets with values[higher] - values[lower] <= limits."""
    identity, settings = sparse.identity(len(targets), format="csr"), clarabel.DefaultSettings()
    settings.verbose = False
    differences, cones = (identity[higher] - identity[lower]).tocsc(), [clarabel.NonnegativeConeT(len(limits))]
    solution = clarabel.DefaultSolver(identity.tocsc(), -targets, differences, limits, cones, settings).solve()
    if str(solution.status) not in ("Solved", "AlmostSolved"):
        raise RichCLDError(f"the solver of the Lipschitz regression ended with {solution.status}")
    return np.array(solution.x)
