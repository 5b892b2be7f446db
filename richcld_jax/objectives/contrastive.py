"""Contrastive learning of transitions (Eq. 5; Misra et al., 2020)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron
from richcld_jax.networks.decoders import Params
from richcld_jax.objectives.base import Objective
from richcld_jax.options import inherited, option


class Contrastive(Objective):
    """Tells a real transition (x, a, x') from one whose x' belongs to another."""

    learning_rate: float = inherited(Objective, "learning_rate", 1e-3)
    head_learning_rate: float = inherited(Objective, "head_learning_rate", 3e-4)
    weight_decay: float = inherited(Objective, "weight_decay", 0.0)
    head_width: int = option(128, "Hidden units in each of the head's two layers.", least=1)

    def init_heads(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Perceptron:
        return Perceptron.create(key, [2 * latent_size + data.action_size, self.head_width, self.head_width, 1])

    def loss(
        self, heads: Perceptron, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, ""]:
        # With a shared shift, the shift alone would give the real transition away.
        before, after = (
            self.encoder(params, data, key)(ends[batch])
            for ends, key in zip((data.before, data.after), jax.random.split(key), strict=True)
        )
        actions = data.action_features(batch)
        real, fake = (heads(before, actions, each - before) for each in (after, jnp.roll(after, 1, axis=0)))
        return contrastive_loss(real, fake)


def contrastive_loss(real: Float[Array, "..."], fake: Float[Array, "..."]) -> Float[Array, ""]:
    """The logistic loss of the logits of real and fake pairs, whose optimum is Eq. 5.

    >>> round(float(contrastive_loss(jnp.zeros(3), jnp.zeros(3))), 4)
    0.6931
    """
    return (jax.nn.softplus(-real).mean() + jax.nn.softplus(fake).mean()) / 2
