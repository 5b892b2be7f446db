"""What the suite compares. All train the same decoder, with the weight decay that does best for it."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron, Scene
from richcld_jax.objectives import BCRL, BCRLPlus, Contrastive, Inverse, Objective, PCLaSt, Random


class Supervised(Objective):
    """The ceiling: a linear head predicts the true state, whose standardised `labels` have a row for each frame."""

    labels: Any = None

    def init_heads(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Perceptron:
        return Perceptron.create(key, [latent_size, self.labels.shape[1]])

    def loss(self, heads: Perceptron, params: Any, data: Transitions, batch: Array, key: PRNGKeyArray) -> Array:
        frames = data.before[batch]
        return jnp.square(heads(self.encoder(params, data)(frames)) - self.labels[frames]).sum(axis=1).mean()


DEFAULT = BCRLPlus(Scene())
SHARED: dict[str, Any] = {
    "decoder": Scene(),
    "weight_decay": DEFAULT.weight_decay,
    "learning_rate": DEFAULT.learning_rate,
}
# These train for the default's time.
BASELINES: dict[str, Objective] = {
    "pclast": PCLaSt(**SHARED, map_size=64, most_gap=1, positive_gap=3, head_learning_rate=1e-3),
    "inverse": Inverse(**SHARED, most_gap=1),
    "contrastive": Contrastive(**SHARED, head_learning_rate=1e-3),
}
# These train for its number of steps, but the last for four times as many.
METHODS: dict[str, Objective] = {
    "default": DEFAULT,
    **BASELINES,
    "untrained": Random(Scene()),
    "ceiling": Supervised(**SHARED),
    "no_action_term": DEFAULT.replace(inverse_weight=0.0),
    "no_search": DEFAULT.replace(search_amplitude=0.0),
    "neither": DEFAULT.replace(inverse_weight=0.0, search_amplitude=0.0),
    "fixed_descriptors": DEFAULT.replace(search_weight=0.0),
    "bcrl": BCRL(Scene()),
    "longer": DEFAULT,
}
