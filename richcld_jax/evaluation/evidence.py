"""What held-out transitions say about a dataset, before any decoder is trained: whether history and actions matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import jax
import numpy as np
from jaxtyping import Float, Int

from richcld_jax.blocks import map_host_batches
from richcld_jax.data.descriptors import Descriptors
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import HELD_OUT_SHARE, SWEEP_BATCH, split, vectors
from richcld_jax.evaluation.regression import Rows, balanced, expanded, residuals
from richcld_jax.networks import Scene
from richcld_jax.objectives.condensing import scaled_for

FITTED_ROWS, HELD_OUT_ROWS, LEAST_HELD_OUT, DESCRIBED_STEPS = 6144, 2048, 40, 1024
MOST_STACK = 3
# The share of a step's change that the second frame must surely explain. If it does, any gain earns the third a place.
LEAST_HISTORY_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Evidence:
    """Some transitions, of which the first `fitted` are training's and the rest are held out."""

    observations: Int[np.ndarray, "rows"]  # the number of x
    frames: Float[np.ndarray, "stack+1 rows descriptors"]  # the frame of x', that of x, and those before it
    actions: Float[np.ndarray, "3 rows actions"]  # of the step before, of this one, and of the next
    fitted: int

    @classmethod
    def gather(cls, episodes: Episodes) -> Self | None:
        """Nothing, if too few transitions are held out to tell anything."""
        columns = episodes.columns()
        order, held_out, count, _ = jax.device_get(split(columns["steps_left"], HELD_OUT_SHARE, MOST_STACK))
        if min(held_out, count - held_out) < LEAST_HELD_OUT:
            return None
        training = order[held_out:count][:FITTED_ROWS]
        rows = np.concatenate([training, order[:held_out][:HELD_OUT_ROWS]])
        before = columns["before"][rows]
        frames = np.vstack([before + 1, episodes.stacks(MOST_STACK)[before, ::-1].T])
        needed, places = np.unique(frames, return_inverse=True)
        described = describe(episodes, before[: min(len(training), DESCRIBED_STEPS)], needed)

        earlier, later = rows - (frames[2] != before), rows + (columns["steps_left"][rows] > 1)
        actions = [vectors(episodes.actions[each], episodes.action_choices) for each in (earlier, rows, later)]
        return cls(
            before, described[places.reshape(frames.shape)].astype(float), np.array(actions, float), len(training)
        )

    @cached_property
    def change(self) -> Rows:
        """What a step does to the descriptors, with every direction but the very faintest of the same size."""
        change = self.frames[0] - self.frames[1]
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(change[: self.fitted].T)))
        return change @ directions / np.sqrt(variances + 0.01 * variances.mean() + 1e-30)

    def action_features(self, lag: int = 0) -> Rows:
        actions = self.actions[1 + lag]
        return actions / (actions.std(axis=0) + 1e-30)

    def errors(self, stack: int, lag: int | None = 0) -> Rows:
        """Those of predicting the change from so many frames and, unless `lag` is None, the action so many steps on."""
        now = balanced(self.frames[1], *([] if lag is None else [self.action_features(lag)]))
        # Momentum is linear: any smooth feature goes on changing as it did.
        history = (self.frames[age] - self.frames[age + 1] for age in range(1, stack))
        return residuals(np.hstack([expanded(now), balanced(now[:, :0], *history)]), self.change, self.fitted)

    def gain(self, worse: Rows, better: Rows, standard_errors: float = 2) -> float:
        """The held-out share of the change that the better errors surely explain, where training says it is largest."""
        fitted = self.fitted
        direction = np.linalg.eigh(worse[:fitted].T @ worse[:fitted] - better[:fitted].T @ better[:fitted])[1][:, -1]
        gains = np.square(worse[fitted:] @ direction) - np.square(better[fitted:] @ direction)
        surely = gains.mean() - standard_errors * gains.std() / np.sqrt(len(gains))
        return float(np.clip(surely / (np.var(self.change[fitted:] @ direction) + 0.01), 0, 1))

    @cached_property
    def history_gains(self) -> list[float]:
        """What the second frame explains of a step's change beyond the first and the action, then the third."""
        errors = [self.errors(stack) for stack in range(1, MOST_STACK + 1)]
        return list(map(self.gain, errors, errors[1:], (2, 0)))

    @property
    def stack(self) -> int:
        """How many frames it takes to predict the next."""
        second, third = self.history_gains
        return 1 if second < LEAST_HISTORY_GAIN else 2 + (third > 1e-3)

    @cached_property
    def action_gains(self) -> dict[int, float]:
        """What the action of the step before, of this step and of the next explain of this step's change."""
        without = self.errors(MOST_STACK, None)
        return {lag: self.gain(without, self.errors(MOST_STACK, lag)) for lag in (-1, 0, 1)}


def describe(episodes: Episodes, starts: Int[np.ndarray, "steps"], frames: Int[np.ndarray, "count"]) -> np.ndarray:
    """The descriptors of some frames, fitted to the steps that leave the frames `starts`."""
    centred, count = episodes.centred_frames(), len(starts)
    pairs = centred[np.column_stack([starts, starts + 1]).ravel()]
    sample = Episodes(
        pairs, np.zeros((count, 1), np.float32), np.zeros(count), np.zeros(count, bool), np.ones(count, int)
    )
    data = sample.transitions(held_out_share=0.0)
    data = scaled_for(Scene(), data) if centred.ndim == 4 else data
    descriptors = jax.jit(Descriptors.fit, static_argnums=2)(data, data.after, True)
    return map_host_batches(
        lambda rows: _described(descriptors, data.observation_scaling, centred[rows]), frames, SWEEP_BATCH
    )


@jax.jit
def _described(descriptors: Descriptors, scaling: Scaling, frames: jax.Array) -> jax.Array:
    return descriptors(scaling(frames))
