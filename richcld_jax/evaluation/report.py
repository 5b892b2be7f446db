"""Whether training worked, for data with no ground truth: held-out metrics, and warnings in words."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import stats

from richcld_jax.evaluation.evidence import Evidence
from richcld_jax.evaluation.regression import Rows, balanced, expanded, residuals

LEAST_PREDICTABLE, LEAST_ACTION_GAIN, MOST_MISSING, LEAST_PROGRESS = 0.1, 0.005, 0.35, 0.1
NOTHING_MISSING = 0.02


def judge(evidence: Evidence | None, stack: int, latents: Rows, untrained: Rows) -> dict[str, Any]:
    """The metrics and `warnings` of a decoder on `stack` frames. Both latents are of the evidence's observations."""
    if evidence is None:
        return {"warnings": ["too few transitions are held out to tell whether training worked"]}
    following, now, fitted = evidence.places[0], evidence.places[1], evidence.fitted

    def explained(inputs: Rows, places: Rows) -> Float[np.ndarray, "places"]:
        deviations = (places - places[:fitted].mean(axis=0)) / (places.std(axis=0) + 1e-3 * places.std() + 1e-30)
        errors = np.square(residuals(expanded(inputs), deviations, fitted)[fitted:]).mean(axis=0)
        spread = np.square(deviations[fitted:]).mean(axis=0)
        return np.maximum(spread - errors, 0) / (spread + 0.01)

    # A place counts by how well it can be predicted: that of a thing can, and that of a few stray pixels cannot.
    predictable = explained(balanced(now, evidence.action_features()), following)
    ours, theirs = (predictable * np.maximum(predictable - explained(each, now), 0) for each in (latents, untrained))
    metrics = {
        "predictable": float(predictable.max()),
        "missing": float(ours.max()),
        "untrained_missing": float(theirs.max()),
        "history_gain": evidence.history_gains[0],
        "action_gain": evidence.action_gains[0],
    }
    warnings = [history_warning(evidence, stack), action_warning(evidence)]
    if ours.max() > MOST_MISSING:
        warnings += [f"something predictable is missing from the latent: {ours.max():.0%} of where one thing is"]
    if predictable.max() < LEAST_PREDICTABLE:
        warnings += ["nothing in the next observation can be predicted: the latent is no better than an untrained one"]
    elif np.allclose(latents, untrained, atol=1e-3 * untrained.std()):
        warnings += ["the latent is no better than an untrained one: training has not changed it"]
    elif ours.mean() > max((1 - LEAST_PROGRESS) * theirs.mean(), NOTHING_MISSING):
        warnings += ["the latent is no better than an untrained one at saying where things are"]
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
    for lag, ratio, step, excuse in ((-1, 10, "after", ", or take a step to show"), (1, 1.5, "before", "")):
        if gains[lag] > ratio * gains[0] + 4 * LEAST_ACTION_GAIN:
            return (
                f"the actions explain {gains[0]:.0%} of their own step's change, but {gains[lag]:.0%} of that of the "
                f"step {step}: they may be misaligned by one{excuse}"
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
