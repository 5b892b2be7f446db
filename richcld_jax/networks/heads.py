"""The class Lip: two-layer networks that are 1-Lipschitz in their input, in the Euclidean norm."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float, PRNGKeyArray

HEAD_KINDS = ("orthogonal", "spectral")


class Head(struct.PyTreeNode):
    """A prediction head g. Call `project` after every update, and stack heads with `jax.vmap`.

    The paper's head is `spectral`: ReLU, with each matrix divided by its largest singular value. An `orthogonal`
    head keeps every singular value at 1 and takes absolute values instead, so that it damps no part of its input.

    >>> head = Head.create(jax.random.key(0), inputs=3, width=8, outputs=2)
    >>> head(jnp.ones((5, 3))).shape
    (5, 2)
    """

    hidden_weights: Float[Array, "width inputs"]
    hidden_bias: Float[Array, "width"]
    output_weights: Float[Array, "outputs width"]
    output_bias: Float[Array, "outputs"]
    kind: str = struct.field(pytree_node=False)

    @classmethod
    def create(cls, key: PRNGKeyArray, inputs: int, width: int, outputs: int, kind: str = "orthogonal") -> Self:
        """A random head whose matrices have all their singular values at 1."""
        hidden_key, output_key = jax.random.split(key)
        return cls(
            hidden_weights=random_orthogonal(hidden_key, (width, inputs)),
            hidden_bias=jnp.zeros(width),
            output_weights=random_orthogonal(output_key, (outputs, width)),
            output_bias=jnp.zeros(outputs),
            kind=kind,
        )

    def __call__(self, inputs: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        return (self.output_weights @ self.hidden(inputs)).T + self.output_bias

    def hidden(self, inputs: Float[Array, "batch inputs"]) -> Float[Array, "width batch"]:
        # With examples as columns, a stack of heads on one batch is one matrix product each way and no transpose.
        hidden = self.hidden_weights @ inputs.T + self.hidden_bias[:, None]
        return jnp.abs(hidden) if self.kind == "orthogonal" else jax.nn.relu(hidden)

    def project(self) -> Self:
        """The head with the largest singular value of both matrices brought back to 1."""
        project = orthogonalise if self.kind == "orthogonal" else normalise_spectrum
        return self.replace(hidden_weights=project(self.hidden_weights), output_weights=project(self.output_weights))


def random_orthogonal(key: PRNGKeyArray, shape: tuple[int, int]) -> Float[Array, "rows columns"]:
    # jaxlib's batched QR blocks a CPU thread while it waits for others, so two at once deadlock a two-core machine.
    return sequential_vmap(lambda key: jax.nn.initializers.orthogonal()(key, shape))(key)


def orthogonalise(matrix: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """One Newton-Schulz step: a singular value of 1 + e becomes about 1 - 1.5 e^2, and none ends above 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    # An update is far smaller than what an accelerator's default precision rounds away.
    gram = jnp.matmul(matrix, matrix.T, precision="highest")
    # The step holds for squared singular values up to 3, and the largest row sum bounds them.
    shrink = jnp.minimum(1.0, 3.0 / jnp.abs(gram).sum(axis=1).max())
    step = jnp.sqrt(shrink) * (1.5 * jnp.eye(len(gram)) - 0.5 * shrink * gram)
    # The step is symmetric, and only with it transposed does XLA share a stack of these products among a CPU's cores.
    return jnp.einsum("ji,jk->ik", step, matrix, precision="highest")


def normalise_spectrum(matrix: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """The matrix over its largest singular value.

    The value comes from the 128th power of the Gram matrix, which is within 1% for up to 1,000 rows however the
    spectrum is spread. Power iteration on a kept vector, the usual way, misses a direction that an update has raised.
    """
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    gram = jnp.matmul(wide, wide.T, precision="highest")
    power = gram
    for _ in range(7 if len(gram) > 1 else 0):
        power = power / jnp.trace(power)
        power = power @ power
    return matrix * jax.lax.rsqrt(jnp.sum(power * gram) / jnp.trace(power))
