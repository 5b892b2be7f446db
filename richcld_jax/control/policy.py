"""A policy that is greedy over the balls of a learned latent."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped, UInt8

from richcld_jax import trees
from richcld_jax.cover import nearest
from richcld_jax.data.scaling import Scaling
from richcld_jax.errors import InputError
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

    def __call__(self, key: PRNGKeyArray, observation: ArrayLike, step: ArrayLike = 0) -> Shaped[Array, "..."]:
        return jnp.asarray(self.actions)[self.choose(key, self.ball(observation, step), step)]

    def ball(self, observation: ArrayLike, step: ArrayLike) -> Int[Array, ""]:
        layers = len(self.centres)
        layer = jnp.minimum(step, layers - 1) if layers > 1 else 0
        params, centres = trees.take(jax.tree.map(jnp.asarray, (self.params, self.centres)), layer)
        return nearest(centres, latent_of(self, params, observation))[0]

    def choose(self, key: PRNGKeyArray, ball: Int[Array, ""], step: ArrayLike) -> Int[Array, ""]:
        """The number of one of the best actions. Steps past the horizon act as its last."""
        is_best = jnp.unpackbits(
            jnp.asarray(self.best)[jnp.minimum(step, len(self.best) - 1), ball], count=len(self.actions)
        )
        return jnp.argmax(is_best + jax.random.uniform(key, is_best.shape, maxval=0.5))


class Mixture(struct.PyTreeNode):
    """A uniform mixture of policies: draw one for each episode."""

    members: BallPolicy  # stacked

    def draw(self, key: PRNGKeyArray) -> BallPolicy:
        return trees.take(self.members, jax.random.randint(key, (), 0, len(self.members.best)))


def latent_of(policy: Any, params: Params, observation: ArrayLike) -> Float[Array, "1 latent"]:
    """The latent of one observation, as the environment gives it, under a policy's decoder and scaling."""
    observation = observation if isinstance(observation, jax.Array) else np.asarray(observation)
    stored = policy.scaling.accept(observation if 0 < observation.ndim < 4 else observation.reshape(-1), "the policy")
    if stored.shape != policy.scaling.mean.shape:
        raise InputError(
            f"the policy takes one observation of shape {policy.scaling.mean.shape}, not {observation.shape}"
        )
    return decode(policy.decoder, params, policy.scaling(stored[None]))


def best_actions(
    q_values: Float[Array, "horizon states actions"], slack: ArrayLike = 0.0
) -> UInt8[Array, "horizon states bytes"]:
    """The actions whose value is the largest or, where that is positive, within a share `slack` of it."""
    largest = q_values.max(axis=-1, keepdims=True)
    return jnp.packbits(q_values >= largest - slack * jnp.maximum(largest, 0), axis=-1)
