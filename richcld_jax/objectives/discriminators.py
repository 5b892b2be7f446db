"""Discriminators f, the functions of x' whose backups BCRL.C predicts, and the bounded set that holds them."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from richcld_jax import trees
from richcld_jax.data.store import Transitions
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.heads import Head


class Discriminator(struct.PyTreeNode):
    """A decoder, then a Lipschitz head unless the latents themselves are the outputs, then a fixed affine map."""

    params: Params
    head: Head | None
    mean: Float[Array, "outputs"]
    matrix: Float[Array, "outputs outputs"]
    decoder: nn.Module = struct.field(pytree_node=False)

    @property
    def size(self) -> int:
        """The number of outputs."""
        return self.mean.shape[-1]

    def features(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch outputs"]:
        """The outputs before the affine map."""
        latents = decode(self.decoder, self.params, observations)
        return latents if self.head is None else self.head(latents)

    def __call__(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch outputs"]:
        mean, matrix = jax.lax.stop_gradient((self.mean, self.matrix))
        # Whitening magnifies the faintest directions, which reduced precision would round away.
        return jnp.matmul(self.features(observations) - mean, matrix, precision="highest")

    def project(self) -> Self:
        return self if self.head is None else self.replace(head=self.head.project())


class CachedSet(struct.PyTreeNode):
    """Frozen discriminators as columns of targets: one pass over the store when each joins, and none after.

    The targets are those of unshifted frames, and hold only for the observations whose `fingerprint` is kept.
    """

    columns: Float[Array, "observations discriminators outputs"]
    fingerprint: UInt32[Array, ""]  # 0 if it is not known

    @classmethod
    def create(cls, like: Discriminator, capacity: int, data: Transitions) -> Self:
        return cls(jnp.zeros((data.observation_count, capacity, like.size)), jnp.zeros((), jnp.uint32))

    def moved_to(self, data: Transitions) -> tuple[Self, Bool[Array, ""]]:
        """The set for this data, and whether its members still hold."""
        if len(self.columns) != data.observation_count:
            columns = jnp.zeros((data.observation_count, *self.columns.shape[1:]))
            return self.replace(columns=columns, fingerprint=data.fingerprint()), jnp.array(False)
        fingerprint = data.fingerprint()
        return self.replace(fingerprint=fingerprint), (self.fingerprint == fingerprint) | (self.fingerprint == 0)

    def put(self, slot: Int[Array, ""], discriminator: Discriminator, data: Transitions) -> Self:
        return self.replace(columns=self.columns.at[:, slot].set(data.sweep(discriminator)))

    def targets(
        self, data: Transitions, observations: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, "batch discriminators outputs"]:
        return self.columns[observations]


class LiveSet(struct.PyTreeNode):
    """Frozen discriminators as networks, run on each batch: the cost does not depend on the size of the store."""

    members: Discriminator

    @classmethod
    def create(cls, like: Discriminator, capacity: int, data: Transitions) -> Self:
        return cls(trees.zeros(like, capacity))

    def moved_to(self, data: Transitions) -> tuple[Self, Bool[Array, ""]]:
        return self, jnp.array(True)

    def put(self, slot: Int[Array, ""], discriminator: Discriminator, data: Transitions) -> Self:
        return self.replace(members=trees.put(self.members, slot, discriminator))

    def targets(
        self, data: Transitions, observations: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, "batch discriminators outputs"]:
        inputs = data.observe(observations, key)
        if len(self.members.mean) == 1:  # batched products are slower on a CPU
            return trees.take(self.members, 0)(inputs)[:, None]
        return jax.vmap(lambda member: member(inputs), out_axes=1)(self.members)
