"""PCLaSt (Koul et al., 2023)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.cover import k_means, nearest
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Mapped, Perceptron
from richcld_jax.networks.decoders import Params
from richcld_jax.objectives.base import Info
from richcld_jax.objectives.contrastive import contrastive_loss
from richcld_jax.objectives.inverse import Inverse, action_loss
from richcld_jax.optimiser import Learner
from richcld_jax.options import inherited, option

CLUSTERED = 1024


class Heads(struct.PyTreeNode):
    inverse: Perceptron
    action_centres: Float[Array, "clusters actions"]
    codes: Float[Array, "codes mapped"]
    log_offset: Float[Array, ""]  # b
    log_slope: Float[Array, ""]  # w


class PCLaSt(Inverse):
    """Trains the decoder by multi-step inverse kinematics, and on its frozen latent a map in which near is soon.

    The latent that a run gives is the map's output. The defaults are tuned on the mazes, where they do far better than
    the published sizes.
    """

    head_learning_rate: float = inherited(Inverse, "head_learning_rate", 1e-2)
    weight_decay: float = inherited(Inverse, "weight_decay", 0.1)
    action_clusters: int = option(20, "Clusters of actions, which the head predicts too.", least=1)
    cluster_weight: float = option(0.075, "Weight of their cross-entropy beside the squared error.", least=0)
    map_width: int = option(128, "Hidden units in each of the map's two layers.", least=1)
    map_size: int = option(32, "Width of the map's output.", least=1)
    positive_gap: int = option(15, "Most steps between two observations that the map should keep close.", least=1)
    codes: int = option(0, "Codes to which the map's output is rounded in training; 0 does not round.", least=0)

    @property
    def network(self) -> nn.Module:
        sizes = self.map_width, self.map_width, self.map_size
        return self.decoder if isinstance(self.decoder, Mapped) else Mapped(self.decoder, sizes)

    def init_heads(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Heads:
        params = jax.eval_shape(self.random_params, key, data)
        encoded = jax.eval_shape(partial(self.half, Mapped.encode), params, data.observe(data.before[:1]))
        return Heads(
            inverse=self.inverse_head(key, encoded.shape[1], data.action_size + self.action_clusters),
            action_centres=jnp.zeros((self.action_clusters, data.action_size)),
            codes=jnp.zeros((self.codes, latent_size)),
            log_offset=jnp.zeros(()),
            log_slope=jnp.zeros(()),
        )

    def prepare(
        self, own: Learner, params: Params, data: Transitions, key: PRNGKeyArray
    ) -> tuple[Learner, Info, Array]:
        """Moves the action clusters and the codes to where the data now lies, so that none falls out of use."""
        sample, heads = data.sample(key, (CLUSTERED,)), own.params
        heads = heads.replace(action_centres=k_means(heads.action_centres, data.action_features(sample)))
        if self.codes:
            mapped = data.sweep(partial(self.half, Mapped.__call__, params), data.before[sample])
            heads = heads.replace(codes=k_means(heads.codes, mapped))
        return super().prepare(own.replace(params=heads), params, data, key)

    def loss(
        self, heads: Heads, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, ""]:
        gap_key, positive_key, *shift_keys = jax.random.split(key, 5)
        later, gaps = data.later(gap_key, batch, self.most_gap)
        soon, _ = data.later(positive_key, batch, self.positive_gap)
        first, later, soon = (
            self.half(Mapped.encode, params, data.observe(observations, key))
            for observations, key in zip((data.before[batch], later, soon), shift_keys, strict=True)
        )
        actions, clusters = jnp.split(self.predict(heads.inverse, first, later, gaps), [data.action_size], axis=1)
        labels = nearest(heads.action_centres, data.action_features(batch))
        mapped = self.half(Mapped.map, params, jax.lax.stop_gradient(jnp.concatenate([first, soon])))
        return (
            action_loss(actions, data, batch)
            + self.cluster_weight * optax.softmax_cross_entropy_with_integer_labels(clusters, labels).mean()
            + self.map_loss(heads, mapped)
        )

    def map_loss(self, heads: Heads, mapped: Float[Array, "2*batch mapped"]) -> Float[Array, ""]:
        """The first half of `mapped` is close in time to the second, row by row, and not to the other rows."""
        commitment = jnp.zeros(())
        if self.codes:
            rounding = heads.codes[nearest(heads.codes, mapped)] - mapped
            mapped, commitment = mapped + jax.lax.stop_gradient(rounding), jnp.square(rounding).mean()
        first, soon = jnp.split(mapped, 2)

        def logits(others: Array) -> Array:
            distances = optax.safe_norm(first - others, 1e-6, axis=1)
            return jnp.exp(heads.log_offset) - jnp.exp(heads.log_slope) * distances

        return contrastive_loss(logits(soon), logits(jnp.roll(soon, 1, axis=0))) + commitment

    def half(self, method: object, params: Params, inputs: Array) -> Array:
        return self.network.apply({"params": params}, inputs, method=method)  # type: ignore[arg-type, return-value]
