"""Whether training worked, for data with no ground truth: held-out metrics, and warnings in words."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import stats

from richcld_jax.evaluation.evidence import Evidence
from richcld_jax.evaluation.regression import Rows, balanced, expanded, residuals

LEAST_PREDICTABLE, LEAST_ACTION_GAIN, MOST_MISSING, LEAST_PROGRESS = 0.05, 0.01, 0.25, 0.1


def judge(evidence: Evidence | None, stack: int, latents: Rows, untrained: Rows) -> dict[str, Any]:
    """The metrics and `warnings` of a decoder on `stack` frames. Both latents are of the evidence's observations."""
    if evidence is None:
        return {"warnings": ["too few transitions are held out to tell whether training worked"]}
    following, fitted, actions = evidence.frames[0], evidence.fitted, evidence.action_features()

    def error(*inputs: Rows) -> float:
        features = np.hstack([expanded(balanced(each, actions)) for each in inputs])
        return float(np.square(residuals(features, following, fitted)[fitted:]).mean())

    constant = float(np.square(following[fitted:] - following[:fitted].mean(axis=0)).mean())
    ours, theirs = error(latents), error(untrained)
    best = min(error(latents, evidence.frames[1]), error(evidence.frames[1]), ours)
    predictable = max(constant - best, 0) / (constant or 1)
    missing, untrained_missing = (max(each - best, 0) / max(constant - best, 1e-30) for each in (ours, theirs))
    metrics = {
        "predictable": predictable,
        "missing": min(missing, 1.0),
        "untrained_missing": min(untrained_missing, 1.0),
        "history_gain": evidence.history_gains[0],
        "action_gain": evidence.action_gains[0],
    }
    warnings = [history_warning(evidence, stack), action_warning(evidence)]
    if predictable < LEAST_PREDICTABLE:
        warnings += [
            "nothing in the next observation can be predicted, so the latent is no better than an untrained one"
        ]
    else:
        if missing > MOST_MISSING:
            warnings += [
                f"{metrics['missing']:.0%} of what can be predicted of the next observation is missing from the latent"
            ]
        if missing > (1 - LEAST_PROGRESS) * untrained_missing and untrained_missing > 0.02:
            warnings += ["the latent predicts the next observation no better than an untrained decoder's"]
        elif np.allclose(latents, untrained, atol=1e-3 * untrained.std()):
            warnings += ["the latent is no better than an untrained decoder's: training has not changed it"]
    return metrics | {"warnings": list(filter(None, warnings))}


def history_warning(evidence: Evidence, stack: int) -> str:
    if stack > 1 or evidence.stack == 1:
        return ""
    return (
        f"history would help: the frame before explains a further {evidence.history_gains[0]:.0%} of a step's change, "
        f"so one frame hides part of the state, such as velocity. Use --stack={evidence.stack}"
    )


def action_warning(evidence: Evidence) -> str:
    gains = evidence.action_gains
    # A slow motor makes the last action count for more than this one, but the next has no such excuse.
    for lag, ratio, step in ((-1, 10, "after"), (1, 1.5, "before")):
        if gains[lag] > ratio * gains[0] + 2 * LEAST_ACTION_GAIN:
            return (
                f"the actions explain {gains[0]:.0%} of their own step's change, but {gains[lag]:.0%} of that of the "
                f"step {step}: they may be misaligned by one"
            )
    if gains[0] < LEAST_ACTION_GAIN:
        return (
            "the actions explain nothing of what happens next beyond what the observations do: they may be shuffled or "
            "misaligned, or follow wholly from the state"
        )
    return ""


def effective_rank(latents: Float[np.ndarray, "points latent"]) -> float:
    """The exponential of the entropy of the singular values (Roy and Vetterli, 2007); 0 if all latents are equal.

    >>> round(effective_rank(np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])), 6)
    2.0
    """
    offsets = np.asarray(latents, float) - latents[0]
    values = np.linalg.svd(offsets - offsets.mean(axis=0), compute_uv=False)
    return float(np.exp(stats.entropy(values))) if values.any() else 0.0
