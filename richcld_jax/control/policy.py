"""A policy that is greedy over the balls of a learned latent."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped, UInt8

from richcld_jax import trees
from richcld_jax.cover import nearest
from richcld_jax.data.scaling import Scaling
from richcld_jax.networks.decoders import Params, decode


class BallPolicy(struct.PyTreeNode):
    """`policy(key, observation, step)` is an action; batch it with `vmap`. The key breaks ties between best actions.

    `params` and `centres` have a first axis of layers: one for each step, or one for all.
    """

    params: Params
    scaling: Scaling
    centres: Float[Array, "layers states latent"]
    best: UInt8[Array, "horizon states bytes"]  # a bit for each action
    actions: Shaped[Array, "actions ..."]
    decoder: nn.Module = struct.field(pytree_node=False)

    @property
    def horizon(self) -> int:
        return self.best.shape[-3]

    def __call__(self, key: PRNGKeyArray, observation: ArrayLike, step: ArrayLike = 0) -> Shaped[Array, "..."]:
        return jnp.asarray(self.actions)[self.choose(key, self.ball(observation, step), step)]

    def ball(self, observation: ArrayLike, step: ArrayLike) -> Int[Array, ""]:
        layers = len(self.centres)
        layer = jnp.minimum(step, layers - 1) if layers > 1 else 0
        params, centres = trees.take(jax.tree.map(jnp.asarray, (self.params, self.centres)), layer)
        inputs = self.scaling(jnp.asarray(observation).reshape(1, *self.scaling.mean.shape))
        return nearest(centres, decode(self.decoder, params, inputs))[0]

    def choose(self, key: PRNGKeyArray, ball: Int[Array, ""], step: ArrayLike) -> Int[Array, ""]:
        """The number of one of the best actions. Steps past the horizon act as its last."""
        is_best = jnp.unpackbits(
            jnp.asarray(self.best)[jnp.minimum(step, self.horizon - 1), ball], count=len(self.actions)
        )
        return jnp.argmax(is_best + jax.random.uniform(key, is_best.shape, maxval=0.5))


class Mixture(struct.PyTreeNode):
    """A uniform mixture of policies: draw one for each episode."""

    members: BallPolicy  # stacked

    def draw(self, key: PRNGKeyArray) -> BallPolicy:
        return trees.take(self.members, jax.random.randint(key, (), 0, len(self.members.best)))


def best_actions(q_values: Float[Array, "horizon states actions"]) -> UInt8[Array, "horizon states bytes"]:
    return jnp.packbits(q_values == q_values.max(axis=-1, keepdims=True), axis=-1)
