"""Offline fitted Q-iteration on a frozen decoder (Eq. 9)."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from richcld_jax import trees
from richcld_jax.control.optdp import BallTransitions, cautious_dp
from richcld_jax.control.policy import BallPolicy, best_actions
from richcld_jax.control.settings import Planning
from richcld_jax.cover import data_cover, nearest, pair_balls, step_length
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions, vectors
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.heads import Head
from richcld_jax.options import option
from richcld_jax.pseudobackup import continuous_pseudobackup

BATCH, WIDTH, STEP_SAMPLES = 128, 128, 4096


class HeadPolicy(struct.PyTreeNode):
    """`policy(key, observation, step)` is the action whose Lipschitz Q-value is largest."""

    params: Params
    scaling: Scaling
    heads: Head  # one for each step
    actions: Shaped[Array, "actions ..."]
    action_features: Float[Array, "actions features"]
    decoder: nn.Module = struct.field(pytree_node=False)

    def q_values(self, observation: ArrayLike, step: ArrayLike) -> Float[Array, "actions"]:
        inputs = self.scaling(jnp.asarray(observation).reshape(1, *self.scaling.mean.shape))
        head = trees.take(self.heads, jnp.minimum(step, len(self.heads.output_bias) - 1))
        return for_all_actions(head, decode(self.decoder, self.params, inputs)[0], self.action_features)

    def __call__(self, key: PRNGKeyArray, observation: ArrayLike, step: ArrayLike = 0) -> Shaped[Array, "..."]:
        return self.actions[self.q_values(observation, step).argmax()]


class FQI(Planning):
    """Plans for the rewards and endings in a store. Relabel those to plan for another task with no new episodes."""

    pseudobackup: str = option(
        "linear", "Back up by means over balls, or by Lipschitz regression.", choices=("linear", "continuous")
    )
    regression_steps: int = option(300, "Gradient steps of each continuous pseudobackup.", least=1)

    def plan(
        self, key: PRNGKeyArray, decoder: Any, data: Transitions, actions: Shaped[Array, "actions ..."]
    ) -> BallPolicy | HeadPolicy:
        """The greedy policy over `actions`. `decoder` has a Flax `module`, its `params` and its `scaling`."""
        data = data.replace(observation_scaling=decoder.scaling)
        latents = data.sweep(partial(decode, decoder.module, decoder.params))
        if self.pseudobackup == "continuous":
            features = data.action_scaling(vectors(actions, data.action_choices))
            heads = self.fit_heads(key, latents, data, features)
            return HeadPolicy(decoder.params, decoder.scaling, heads, actions, features, decoder.module)

        used, sample = data.steps_left > 0, data.sample(key, (STEP_SAMPLES,))
        seen = jnp.zeros(len(latents), bool).at[jnp.stack([data.before, data.after])].max(used)
        eta = self.eta * step_length(latents[data.before[sample]], latents[data.after[sample]])
        centres = data_cover(latents, eta, self.capacity, seen).centres
        balls = nearest(centres, latents)
        taken = nearest(*(vectors(each, data.action_choices) for each in (actions, data.actions)))
        columns = (
            pair_balls(balls[data.before], taken, len(actions)),
            balls[data.after],
            data.rewards,
            data.terminals,
            used,
        )
        model = BallTransitions(*(column[None] for column in columns), shape=(self.capacity, len(actions)))
        q_values = cautious_dp(model, model.mean_rewards(), self.horizon, discount=self.discount, caution=self.caution)
        return BallPolicy(
            trees.stack([decoder.params]),
            decoder.scaling,
            centres[None],
            best_actions(q_values),
            actions,
            decoder.module,
        )

    def fit_heads(self, key: PRNGKeyArray, latents: Array, data: Transitions, action_features: Array) -> Head:
        """From the last step to the first, regresses r + max_a' Q(x', a') on (phi(x), a), starting from that Q."""
        head_key, steps_key = jax.random.split(key)
        batches = jnp.arange(self.regression_steps * BATCH).reshape(-1, BATCH)

        def step(later: Head, inputs: tuple[Array, PRNGKeyArray]) -> tuple[Head, Head]:
            number, key = inputs
            sample = data.sample(key, (batches.size,))
            best = lambda latent: for_all_actions(later, latent, action_features).max()
            values = jax.lax.map(best, latents[data.after[sample]], batch_size=BATCH)
            ends = data.terminals[sample] | (number == self.horizon - 1)
            targets = data.rewards[sample] + jnp.where(ends, 0, self.discount * values)
            pairs = jnp.concatenate([latents[data.before[sample]], data.action_features(sample)], axis=1)
            head = continuous_pseudobackup(later, pairs, targets, batches)
            return head, head

        head = Head.create(head_key, latents.shape[1] + data.action_size, WIDTH, 1)
        return jax.lax.scan(
            step, head, (jnp.arange(self.horizon), jax.random.split(steps_key, self.horizon)), reverse=True
        )[1]


def for_all_actions(
    head: Head, latent: Float[Array, "latent"], action_features: Float[Array, "actions features"]
) -> Float[Array, "actions"]:
    return head(jnp.concatenate([jnp.tile(latent, (len(action_features), 1)), action_features], axis=1))[:, 0]
