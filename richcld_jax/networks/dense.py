"""Plain multilayer perceptrons, for heads, actors and critics."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray


class Perceptron(struct.PyTreeNode):
    """Dense layers with ReLU between them. It is its own weights, so an optimiser takes it as it is.

    >>> perceptron = Perceptron.create(jax.random.key(0), [3, 8, 2])
    >>> perceptron(jnp.ones((5, 1)), jnp.ones((5, 2))).shape
    (5, 2)
    """

    weights: list[Float[Array, "inputs outputs"]]
    biases: list[Float[Array, "outputs"]]

    @classmethod
    def create(cls, key: PRNGKeyArray, sizes: Sequence[int]) -> Self:
        """`sizes` are the widths of the input, of each hidden layer and of the output."""
        shapes = list(pairwise(sizes))
        weights = map(jax.nn.initializers.lecun_uniform(), jax.random.split(key, len(shapes)), shapes)
        return cls(list(weights), [jnp.zeros(size) for size in sizes[1:]])

    def __call__(self, *inputs: Float[Array, "batch _"]) -> Float[Array, "batch outputs"]:
        """The outputs for the inputs side by side."""
        hidden = jnp.concatenate(inputs, axis=-1) @ self.weights[0] + self.biases[0]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = jax.nn.relu(hidden) @ weights + bias
        return hidden
