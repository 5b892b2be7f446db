"""Multi-step inverse kinematics (Eq. 6; Lamb et al., 2023; Mhammedi et al., 2023)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron
from richcld_jax.networks.decoders import Params
from richcld_jax.objectives.base import Objective
from richcld_jax.options import inherited, option


class Inverse(Objective):
    """Predicts an action from the latent that it left, a later latent, and the number of steps between them."""

    learning_rate: float = inherited(Objective, "learning_rate", 1e-3)
    weight_decay: float = inherited(Objective, "weight_decay", 0.0)
    most_gap: int = option(3, "Most steps between the two observations.", least=1, most=1000)
    head_width: int = option(128, "Hidden units in each of the head's two layers.", least=1)

    def init_heads(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Any:
        return self.inverse_head(key, latent_size, data.action_size)

    def loss(
        self, heads: Any, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, ""]:
        gap_key, shift_key = jax.random.split(key)
        encode, (later, gaps) = self.encoder(params, data, shift_key), data.later(gap_key, batch, self.most_gap)
        return action_loss(self.predict(heads, encode(data.before[batch]), encode(later), gaps), data, batch)

    def inverse_head(self, key: PRNGKeyArray, latent_size: int, outputs: int) -> Perceptron:
        return Perceptron.create(key, [2 * latent_size + self.most_gap, self.head_width, self.head_width, outputs])

    def predict(self, head: Perceptron, first: Array, later: Array, gaps: Array) -> Float[Array, "batch outputs"]:
        # The difference says nothing new, but it is what an action shows in.
        return head(first, later - first, jax.nn.one_hot(gaps - 1, self.most_gap))


def action_loss(
    predictions: Float[Array, "batch actions"], data: Transitions, batch: Int[Array, "batch"]
) -> Float[Array, ""]:
    """Cross-entropy for discrete actions, and the squared error of standardised ones otherwise."""
    if data.action_choices:
        return optax.softmax_cross_entropy_with_integer_labels(predictions, data.actions[batch]).mean()
    return jnp.square(predictions - data.action_features(batch)).sum(axis=1).mean()
