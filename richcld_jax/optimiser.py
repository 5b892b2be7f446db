"""Adam, with its step size as an argument so that it can be swept under `vmap`."""

from typing import Any

import optax
from flax import struct
from jaxtyping import Array


class Learner(struct.PyTreeNode):
    """Parameters together with the Adam moments that train them."""

    params: Any
    moments: optax.OptState

    @classmethod
    def create(cls, params: Any) -> "Learner":
        return cls(params, optax.scale_by_adam().init(params))

    def descend(self, gradients: Any, learning_rate: float | Array, weight_decay: float | None = None) -> "Learner":
        directions, moments = optax.scale_by_adam().update(gradients, self.moments)
        if weight_decay is not None:
            directions = optax.tree.add_scale(directions, weight_decay, self.params)
        return Learner(optax.tree.add_scale(self.params, -learning_rate, directions), moments)
