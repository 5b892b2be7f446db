"""What held-out transitions say about a dataset, before any decoder is trained: whether history and actions matter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from richcld_jax.blocks import map_host_batches
from richcld_jax.data.descriptors import Descriptors
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import HELD_OUT_SHARE, SWEEP_BATCH, split, vectors
from richcld_jax.evaluation.regression import Rows, balanced, expanded, residuals
from richcld_jax.networks import Scene
from richcld_jax.networks.regions import centroids
from richcld_jax.networks.scene import SceneFeatures
from richcld_jax.objectives.condensing import scaled_for

FITTED_ROWS, HELD_OUT_ROWS, LEAST_HELD_OUT, DESCRIBED_STEPS = 6144, 2048, 40, 1024
MOST_STACK, MOST_PLACES, LAGS = 3, 12, (-1, 0, 1)
# The share of a step's change that the second frame must surely explain. If it does, any gain earns the third a place.
LEAST_HISTORY_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Evidence:
    """Some transitions, of which the first `fitted` are training's and the rest are held out."""

    observations: Int[np.ndarray, "rows"]  # the number of x
    frames: Float[np.ndarray, "stack+1 rows descriptors"]  # the frame of x', that of x, and those before it
    places: Float[np.ndarray, "stack+1 rows places"]  # in the same frames: centroids of regions, or leading descriptors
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
        needed, inverse = np.unique(frames, return_inverse=True)
        described = describe(episodes, before[: min(len(training), DESCRIBED_STEPS)], needed)[
            inverse.reshape(frames.shape)
        ]
        cut = -2 * Scene.colours if episodes.frames.ndim == 4 else described.shape[2] // 2
        descriptors, places = np.split(described.astype(float), [cut], axis=2)

        earlier, later = rows - (frames[2] != before), rows + (columns["steps_left"][rows] > 1)
        actions = [vectors(episodes.actions[each], episodes.action_choices) for each in (earlier, rows, later)]
        return cls(before, descriptors, places, np.array(actions, float), len(training))

    @cached_property
    def change(self) -> Rows:
        """What a step does to the descriptors, with every direction but the very faintest of the same size."""
        change = self.frames[0] - self.frames[1]
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(change[: self.fitted].T)))
        return change @ directions / np.sqrt(variances + 0.01 * variances.mean() + 1e-30)

    def action_features(self, lag: int = 0) -> Rows:
        actions = self.actions[1 + lag]
        return actions / (actions.std(axis=0) + 1e-30)

    def history(self, stack: int) -> list[Rows]:
        # Momentum is linear: any smooth feature goes on changing as it did.
        return [balanced(self.frames[age] - self.frames[age + 1]) for age in range(1, stack)]

    def gains(self, known: Rows, *further: Rows, standard_errors: float = 2) -> list[float]:
        """The held-out share of the change that each of the `further` inputs surely explains beyond the known.

        It is measured in the one direction where the training rows say that it is largest.
        """
        fitted, unexplained, shares = self.fitted, residuals(known, self.change, self.fitted), []
        for inputs in further:
            left = residuals(residuals(known, inputs, fitted), unexplained, fitted)
            direction = np.linalg.eigh(unexplained[:fitted].T @ unexplained[:fitted] - left[:fitted].T @ left[:fitted])[
                1
            ][:, -1]
            gains = np.square(unexplained[fitted:] @ direction) - np.square(left[fitted:] @ direction)
            surely = gains.mean() - standard_errors * gains.std() / np.sqrt(len(gains))
            shares.append(float(np.clip(surely / (np.var(self.change[fitted:] @ direction) + 0.01), 0, 1)))
        return shares

    @cached_property
    def history_gains(self) -> list[float]:
        """What the second frame explains of a step's change beyond the first and the action, then the third."""
        known, (second, third) = expanded(balanced(self.frames[1], self.action_features())), self.history(MOST_STACK)
        return [*self.gains(known, second), *self.gains(np.hstack([known, second]), third, standard_errors=0)]

    @property
    def stack(self) -> int:
        """How many frames it takes to predict the next."""
        second, third = self.history_gains
        return 1 if second < LEAST_HISTORY_GAIN else 2 + (third > 1e-3)

    @cached_property
    def action_gains(self) -> dict[int, float]:
        """What the action of the step before, of this step and of the next explain of this step's change."""
        # What an action does depends on the state.
        states = np.column_stack([np.ones(len(self.change)), balanced(self.places[1][:, -MOST_PLACES:])])
        states = states[:, : max(1, self.fitted // 4 // self.actions.shape[2])]  # far fewer products than rows

        def effects(lag: int) -> Rows:
            return (states[:, :, None] * balanced(self.action_features(lag))[:, None]).reshape(len(states), -1)

        known = np.hstack([expanded(self.frames[1]), *self.history(MOST_STACK)])
        return dict(zip(LAGS, self.gains(known, *map(effects, LAGS)), strict=True))


def describe(episodes: Episodes, starts: Int[np.ndarray, "steps"], frames: Int[np.ndarray, "count"]) -> np.ndarray:
    """The descriptors and then the places of some frames, fitted to the steps that leave the frames `starts`."""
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
    described = descriptors(inputs := scaling(frames))
    places = centroids(inputs.shapes[:, 0]) if isinstance(inputs, SceneFeatures) else described
    return jnp.concatenate([described, places], axis=1)
