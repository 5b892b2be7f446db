"""Adam, with its step size as an argument so that it can be swept under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from flax import struct
from jaxtyping import Array

from richcld_jax import trees


class Learner(struct.PyTreeNode):
    """Parameters together with the Adam moments that train them."""

    params: Any
    moments: optax.OptState

    @classmethod
    def create(cls, params: Any) -> "Learner":
        return cls(params, optax.scale_by_adam().init(params))

    def by_groups(self, train: Callable[["Learner", Any], "Learner"], inputs: Any, size: int) -> "Learner":
        """Trains each of a stack of members on its own `inputs`, as a stack of one, with `size` of them at a time."""

        def counted(learner: Learner, count: Array) -> Learner:
            return learner.replace(moments=optax.tree.set(learner.moments, count=count))

        def train_one(member: tuple[Learner, Any]) -> Learner:
            learner, inputs = jax.tree.map(lambda leaf: leaf[None], member)
            trained = train(counted(learner, count), inputs)
            return trees.take(counted(trained, optax.tree.get(trained.moments, "count")[None]), 0)

        count, members = optax.tree.get(self.moments, "count"), len(jax.tree.leaves(inputs)[0])
        trained = jax.lax.map(train_one, (counted(self, count.repeat(members)), inputs), batch_size=size)
        return counted(trained, optax.tree.get(trained.moments, "count")[0])

    def descend(self, gradients: Any, learning_rate: float | Array, weight_decay: float | None = None) -> "Learner":
        directions, moments = optax.scale_by_adam().update(gradients, self.moments)
        if weight_decay is not None:
            directions = optax.tree.add_scale(directions, weight_decay, self.params)
        return Learner(optax.tree.add_scale(self.params, -learning_rate, directions), moments)
