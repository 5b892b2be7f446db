"""Behaviour cloning, and the actor that it shares with TD3-BC. Both take a store whose frames are latents."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron
from richcld_jax.objectives.base import Info
from richcld_jax.optimiser import Learner
from richcld_jax.options import check_options, option


class Actor(struct.PyTreeNode):
    """`actor(key, latent, step)` is an action within the range of the data's, or the likeliest discrete one."""

    network: Perceptron
    scaling: Scaling
    action_scaling: Scaling | None  # from -1 to 1; discrete actions have none

    def __call__(self, key: PRNGKeyArray, latent: Float[Array, "latent"], step: ArrayLike = 0) -> Shaped[Array, "..."]:
        outputs = self.network(self.scaling(latent))
        if self.action_scaling is None:
            return outputs.argmax(axis=-1)
        return jnp.tanh(outputs) / self.action_scaling.gain + self.action_scaling.mean


class Training(struct.PyTreeNode):
    actor: Learner
    own: Any  # whatever else the algorithm keeps
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]


class BC(struct.PyTreeNode):
    """Predicts the data's action. Continuous actions must be scaled by `with_unit_actions`."""

    update_steps: int = option(1000, "Gradient steps in an iteration, after which the policy is tested.", least=2)
    batch_size: int = option(256, "Transitions in a minibatch.", least=1, most=2**16)
    width: int = option(256, "Hidden units in each of a network's two layers.", least=1)
    learning_rate: float = option(3e-4, "Adam's step size.", least=0)

    def __post_init__(self) -> None:
        check_options(self)

    def init(self, key: PRNGKeyArray, data: Transitions) -> Training:
        actor = Perceptron.create(key, [latent_size(data), self.width, self.width, data.action_size])
        return Training(Learner.create(actor), None, jnp.zeros((), int), jnp.array(False))

    def step(self, state: Training, data: Transitions, key: PRNGKeyArray) -> tuple[Training, Info]:
        def loss(actor: Perceptron, batch: Array) -> Array:
            outputs = actor(data.observe(data.before[batch]))
            if data.action_choices:
                return optax.softmax_cross_entropy_with_integer_labels(outputs, data.actions[batch]).mean()
            return jnp.square(jnp.tanh(outputs) - data.action_features(batch)).mean()

        def update(actor: Learner, batch: Array) -> tuple[Learner, Array]:
            value, gradients = jax.value_and_grad(loss)(actor.params, batch)
            return actor.descend(gradients, self.learning_rate), value

        actor, losses = jax.lax.scan(update, state.actor, data.sample(key, (self.update_steps, self.batch_size)))
        return state.replace(actor=actor, iteration=state.iteration + 1), {"loss": losses.mean()}

    def policy(self, state: Training, data: Transitions) -> Actor:
        return Actor(state.actor.params, data.observation_scaling, None if data.action_choices else data.action_scaling)

    def suited(self, data: Transitions, low: ArrayLike, high: ArrayLike) -> tuple[Self, Transitions]:
        """The algorithm and the store as `init` and `step` need them, for actions from `low` to `high`."""
        return self, data if data.action_choices else with_unit_actions(data, low, high)


def with_unit_actions(data: Transitions, low: ArrayLike, high: ArrayLike) -> Transitions:
    """The store whose `action_features` run from -1 to 1. Actions past the bounds are clipped, as a simulator would."""
    low, high = (jnp.broadcast_to(jnp.asarray(bound, float), data.action_size) for bound in (low, high))
    # A constant action stays constant: the actor's outputs then move it by next to nothing.
    scaling = Scaling((low + high) / 2, 2 / jnp.maximum(high - low, 1e-12))
    return data.replace(actions=jnp.clip(data.actions, low, high), action_scaling=scaling)


def latent_size(data: Transitions) -> int:
    return data.observation_scaling.mean.shape[0]
