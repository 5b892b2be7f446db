"""Probing a trained decoder for a true state, beside the same decoder untrained."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from richcld_jax.data.episodes import Episodes
from richcld_jax.data.store import HELD_OUT_SHARE, split
from richcld_jax.errors import InputError
from richcld_jax.evaluation.probes import probe_scores
from richcld_jax.options import check_options, option
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.trained import TrainedDecoder

FITTED_FRAMES, TESTED_FRAMES, LEAST_FRAMES, MOST_LABELS = 24_576, 8192, 10, 1024


@dataclass(frozen=True)
class Probing:
    test_episodes: int = option(0, "Test on this many last episodes; 0 takes those that `train` holds out.", least=0)

    def __post_init__(self) -> None:
        check_options(self)


def probe(
    decoder: TrainedDecoder, episodes: Episodes, labels: np.ndarray, run: Probing | None = None
) -> dict[str, Any]:
    """What `richcld probe` does. `labels` has a row for each observation, in the order of `encode_episodes`.

    It gives the mean R^2 of each probe, for the decoder and for an untrained one, and under `columns` each label's.
    """
    scores = column_scores(decoder, episodes, labels, run)
    scores |= {
        f"untrained_{name}": r2 for name, r2 in column_scores(decoder.untrained(), episodes, labels, run).items()
    }
    columns = {name: [None if np.isnan(each) else round(float(each), 4) for each in r2] for name, r2 in scores.items()}
    return {**{f"{name}_r2": float(np.nanmean(r2)) for name, r2 in scores.items()}, "columns": columns}


def column_scores(
    decoder: TrainedDecoder, episodes: Episodes, labels: np.ndarray, run: Probing | None = None
) -> dict[str, Float[np.ndarray, "columns"]]:
    labels = label_rows(np.asarray(labels), episodes)
    fitted, tested = probe_rows(episodes, decoder.stack, (run or Probing()).test_episodes)
    if not np.ptp(labels[tested], axis=0).any():
        raise InputError("the labels do not vary over the held-out episodes, so they have no R^2")
    rows = np.concatenate([fitted, tested])
    return probe_scores(encode_episodes(decoder, episodes, rows), labels[rows], len(fitted))


def label_rows(labels: np.ndarray, episodes: Episodes) -> Float[np.ndarray, "observations columns"]:
    count, lengths = len(episodes.frames), episodes.lengths + 1
    is_by_episode = labels.shape[:2] == (len(lengths), lengths[0]) and not np.ptp(lengths)
    if not (is_by_episode or labels.shape[:1] == (count,)):
        raise InputError(
            f"the labels have shape {labels.shape}, but need a row for each of the {count:,} observations: "
            "T + 1 for an episode of T steps"
        )
    if labels.dtype.kind not in "biuf" or not np.isfinite(labels).all():
        raise InputError("the labels must be finite numbers")
    if not 0 < labels.size // count <= MOST_LABELS:
        raise InputError(f"an observation may have from 1 to {MOST_LABELS:,} labels, not {labels.size // count:,}")
    return labels.reshape(count, -1)


def probe_rows(episodes: Episodes, stack: int, test_episodes: int) -> tuple[Int[np.ndarray, "_"], Int[np.ndarray, "_"]]:
    """The observations to which the probes are fitted, and those on which they are tested."""
    if test_episodes >= len(episodes.lengths):
        raise InputError(f"test_episodes must be below the number of episodes, {len(episodes.lengths)}")
    if test_episodes:
        shuffled = np.random.default_rng(0).permutation(len(episodes.frames))
        is_tested = shuffled >= (episodes.lengths[:-test_episodes] + 1).sum()
        fitted, tested = shuffled[~is_tested], shuffled[is_tested]
    else:
        columns = episodes.columns()
        order, held_out, count, _ = jax.device_get(split(columns["steps_left"], HELD_OUT_SHARE, stack))
        fitted, tested = columns["after"][order[held_out:count]], columns["after"][order[:held_out]]
    if min(len(fitted), len(tested)) < LEAST_FRAMES:
        raise InputError(f"probing needs {LEAST_FRAMES} observations to fit to, and as many that are held out")
    return fitted[:FITTED_FRAMES], tested[:TESTED_FRAMES]
