"""The discriminator classes that CRIEE's analysis needs (Eq. 24), and BCRL.C over them."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from richcld_jax.cover import nearest
from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.heads import Head
from richcld_jax.objectives import Objective
from richcld_jax.objectives.bcrl import BCRL, predict
from richcld_jax.objectives.discriminators import Discriminator

# The largest size of w in the first class, and of w (the paper's c) and w~ in the second.
BOUNDS = 1.0, 2.0, 2.0
MEMBERS = 4


class NextStep(struct.PyTreeNode):
    """What a discriminator takes from step h + 1 and keeps frozen."""

    params: Params
    centres: Float[Array, "states latent"]
    rewards: Float[Array, "states actions"]
    action_features: Float[Array, "actions features"]
    horizon: int = struct.field(pytree_node=False)


class BallDiscriminator(Discriminator):
    """Members of both classes of Eq. 24 as the outputs of one function, whose ball weights the adversary trains.

    The inherited decoder and head are the phi~ and g of the first class. Both decoders and the cover stay frozen.
    """

    weights: Float[Array, "3 states actions members"]
    frozen: NextStep

    def features(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch outputs"]:
        assert self.head is not None
        head, (frozen, params) = self.head, jax.lax.stop_gradient((self.frozen, self.params))
        latents = decode(self.decoder, params, observations)
        balls = nearest(frozen.centres, decode(self.decoder, frozen.params, observations))
        linear, bonus, backup = self.weights[:, balls]
        heads = jax.vmap(lambda action: predict(head, latents, jnp.tile(action, (len(latents), 1))), out_axes=1)
        errors = (linear - heads(frozen.action_features)).mean(axis=1)
        values = ((frozen.rewards[balls, :, None] + jnp.minimum(bonus, 2)) / (2 * frozen.horizon + 1) + backup).max(
            axis=1
        )
        return jnp.concatenate([errors, values], axis=1)

    def project(self) -> Self:
        bounds = jnp.array(BOUNDS)[:, None, None, None]
        return super().project().replace(weights=jnp.clip(self.weights, -bounds, bounds))


class BallBCRL(BCRL):
    """BCRL.C whose adversary searches Eq. 24's classes, half of its `outputs` in each."""

    next_step: NextStep | None = None

    @classmethod
    def like(cls, objective: Objective, next_step: NextStep) -> Self:
        if type(objective) is not BCRL:
            raise InputError("ball_discriminators needs the objective bcrl")
        return cls(**vars(objective.replace(outputs=2 * (objective.outputs or MEMBERS))), next_step=next_step)

    def random_discriminator(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> BallDiscriminator:
        assert self.next_step is not None
        base_key, head_key, weights_key = jax.random.split(key, 3)
        members = self.outputs // 2
        base = super().random_discriminator(base_key, latent_size, data)
        head = Head.create(head_key, latent_size + data.action_size, self.head_width, members, self.head_kind)
        weights = jax.random.uniform(weights_key, (3, *self.next_step.rewards.shape, members), minval=-1, maxval=1)
        return BallDiscriminator(base.params, head, base.mean, base.matrix, self.decoder, weights, self.next_step)
