"""TD3-BC (Fujimoto and Gu, 2021) on a store whose frames are latents, with returns of several steps."""

from typing import Self, TypeAlias

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.control.cloning import BC, Training, latent_size
from richcld_jax.control.rewards import with_unit_rewards
from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.networks import Perceptron
from richcld_jax.objectives.base import Info
from richcld_jax.optimiser import Learner
from richcld_jax.options import option

Twins: TypeAlias = tuple[Perceptron, Perceptron]
ACTOR_DELAY = 2


class Critics(struct.PyTreeNode):
    twins: Learner
    slow_twins: Twins
    slow_actor: Perceptron


class TD3BC(BC):
    """Raises Q at the actor's action, over the mean size of Q, while keeping that action near the data's."""

    alpha: float = option(2.5, "Weight of the value in the actor's loss.", least=0)
    cloning: float = option(1.0, "Weight of the distance to the data's action; 0 gives TD3.", least=0)
    discount: float = option(0.99, "Discount of a step.", least=0, most=1)
    return_steps: int = option(3, "Rewards that a target adds up before it bootstraps.", least=1, most=100)
    target_rate: float = option(0.005, "How fast the target networks follow.", least=0, most=1)
    target_noise: float = option(0.2, "Deviation of the noise on a target's action.", least=0)
    noise_clip: float = option(0.5, "Largest size of that noise.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update_steps % ACTOR_DELAY:
            raise InputError(f"update_steps must be even, as the actor moves on every other, not {self.update_steps}")

    def init(self, key: PRNGKeyArray, data: Transitions) -> Training:
        if data.action_choices:
            raise InputError("td3_bc needs continuous actions, and these are discrete: use --algorithm=fqi or bc")
        actor_key, *twin_keys = jax.random.split(key, 3)
        state, sizes = super().init(actor_key, data), [latent_size(data) + data.action_size, self.width, self.width, 1]
        first, second = (Perceptron.create(key, sizes) for key in twin_keys)
        return state.replace(own=Critics(Learner.create((first, second)), (first, second), state.actor.params))

    def suited(self, data: Transitions, low: ArrayLike, high: ArrayLike) -> tuple[Self, Transitions]:
        # The actor weighs values by their mean size, so their zero decides how much it clones.
        return super().suited(with_unit_rewards(data, allow_costs=True), low, high)

    def step(self, state: Training, data: Transitions, key: PRNGKeyArray) -> tuple[Training, Info]:
        def update(state: Training, inputs: tuple[Array, Array]) -> tuple[Training, Info]:
            (batches, noises), critics = inputs, state.own
            # The target networks stand still between the actor's steps, so one pass serves all of these batches.
            targets = self.targets(critics, data, batches.ravel(), noises).reshape(batches.shape)
            twins = critics.twins
            for batch, target in zip(batches, targets, strict=True):
                critic_loss, gradients = jax.value_and_grad(self.critic_loss)(twins.params, data, batch, target)
                twins = twins.descend(gradients, self.learning_rate)
            loss, gradients = jax.value_and_grad(self.actor_loss)(state.actor.params, twins.params[0], data, batch)
            actor = state.actor.descend(gradients, self.learning_rate)
            slow = critics.slow_twins, critics.slow_actor
            critics = Critics(twins, *optax.incremental_update((twins.params, actor.params), slow, self.target_rate))
            figures = {"loss": loss, "critic_loss": critic_loss, "value": targets.mean()}
            return state.replace(actor=actor, own=critics), figures

        batch_key, noise_key = jax.random.split(key)
        updates = self.update_steps // ACTOR_DELAY
        batches = data.sample(batch_key, (updates, ACTOR_DELAY, self.batch_size))
        noises = jax.random.normal(noise_key, (updates, ACTOR_DELAY * self.batch_size, data.action_size))
        state, figures = jax.lax.scan(update, state, (batches, noises))
        return state.replace(iteration=state.iteration + 1), jax.tree.map(jnp.mean, figures)

    def targets(
        self, critics: Critics, data: Transitions, batch: Int[Array, "batch"], noise: Float[Array, "batch actions"]
    ) -> Float[Array, "batch"]:
        """Discounted rewards, then the smaller target Q unless the episode truly ended. A time limit bootstraps."""
        steps, ahead = jnp.minimum(data.steps_left[batch], self.return_steps), jnp.arange(self.return_steps)
        rewards = jnp.sum(data.rewards[batch[:, None] + ahead] * self.discount**ahead, 1, where=ahead < steps[:, None])
        last = batch + steps - 1
        reached = data.observe(data.after[last])
        noise = jnp.clip(self.target_noise * noise, -self.noise_clip, self.noise_clip)
        actions = jnp.clip(jnp.tanh(critics.slow_actor(reached)) + noise, -1, 1)
        values = jnp.minimum(*(twin(reached, actions)[:, 0] for twin in critics.slow_twins))
        return rewards + jnp.where(data.terminals[last], 0, self.discount**steps * values)

    def critic_loss(self, twins: Twins, data: Transitions, batch: Array, targets: Array) -> Float[Array, ""]:
        inputs = data.observe(data.before[batch]), data.action_features(batch)
        first, second = (jnp.square(twin(*inputs)[:, 0] - targets).mean() for twin in twins)
        return first + second

    def actor_loss(self, actor: Perceptron, critic: Perceptron, data: Transitions, batch: Array) -> Float[Array, ""]:
        latents = data.observe(data.before[batch])
        actions = jnp.tanh(actor(latents))
        values = critic(latents, actions)
        size = jax.lax.stop_gradient(jnp.abs(values).mean()) + 1e-8
        return (
            self.cloning * jnp.square(actions - data.action_features(batch)).mean() - self.alpha * values.mean() / size
        )
