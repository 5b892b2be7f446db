"""Offline fitted Q-iteration on a frozen decoder (Eq. 9)."""

from dataclasses import replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, Shaped, UInt8

from richcld_jax import trees
from richcld_jax.control.optdp import BallTransitions, QValues, policy_values
from richcld_jax.control.planning import Planning
from richcld_jax.control.policy import BallPolicy, best_actions, latent_of
from richcld_jax.control.rewards import with_unit_rewards
from richcld_jax.cover import nearest, pair_balls
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions, vectors
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.heads import Head
from richcld_jax.options import inherited, option
from richcld_jax.pseudobackup import continuous_pseudobackup

BATCH, WIDTH = 128, 128
SLACK_SHARES = 1, 0.5, 0.2, 0.05, 0
SLACK_COST = 0.03  # of what the greedy plan gains over uniform play


class HeadPolicy(struct.PyTreeNode):
    """`policy(key, observation, step)` is the action whose Lipschitz Q-value is largest."""

    params: Params
    scaling: Scaling
    heads: Head  # one for each step
    actions: Shaped[Array, "actions ..."]
    action_features: Float[Array, "actions features"]
    decoder: nn.Module = struct.field(pytree_node=False)

    def q_values(self, observation: ArrayLike, step: ArrayLike) -> Float[Array, "actions"]:
        head = trees.take(self.heads, jnp.minimum(step, len(self.heads.output_bias) - 1))
        return for_all_actions(head, latent_of(self, self.params, observation)[0], self.action_features)

    def __call__(self, key: PRNGKeyArray, observation: ArrayLike, step: ArrayLike = 0) -> Shaped[Array, "..."]:
        return self.actions[self.q_values(observation, step).argmax()]


class FQI(Planning):
    """Plans for the rewards and endings in a store. Relabel those to plan for another task with no new episodes."""

    # Offline, no play exposes a ball whose states differ. So the balls are finer, and the policy varies its actions,
    # or else it would push at the same wall for ever.
    eta: float = inherited(Planning, "eta", 0.22)
    capacity: int = inherited(Planning, "capacity", 2000)
    slack: float = option(1.75, "Vary actions within slack / horizon of the best value, if that costs little.", least=0)
    pseudobackup: str = option(
        "linear", "Back up by means over balls, or by Lipschitz regression.", choices=("linear", "continuous")
    )
    regression_steps: int = option(300, "Gradient steps of each continuous pseudobackup.", least=1)

    def plan(
        self, key: PRNGKeyArray, decoder: Any, data: Transitions, actions: Shaped[Array, "actions ..."]
    ) -> BallPolicy | HeadPolicy:
        """The greedy policy over `actions`. `decoder` has a Flax `module`, its `params` and its `scaling`."""
        stored = data.observation_scaling.form
        # Bytes are bytes whatever they were read from.
        like = replace(stored, unit=decoder.scaling.form.unit) if data.frames.dtype == jnp.uint8 else stored
        data = with_unit_rewards(data).replace(observation_scaling=decoder.scaling.for_values(like, stored.are_floats))
        encode = partial(decode, decoder.module, decoder.params)
        if self.pseudobackup == "continuous":
            features = data.action_scaling(vectors(actions, data.action_choices))
            heads = self.fit_heads(key, data.sweep(encode), data, features)
            return HeadPolicy(decoder.params, decoder.scaling, heads, actions, features, decoder.module)

        used = data.steps_left > 0
        seen = jnp.zeros(data.observation_count, bool).at[jnp.stack([data.before, data.after])].max(used)
        cover, balls = self.cover(encode, data, seen)
        taken = nearest(vectors(actions, data.action_choices), vectors(data.actions, data.action_choices))
        model = BallTransitions(
            pairs=pair_balls(balls[data.before], taken, len(actions))[None],
            next_states=balls[data.after][None],
            rewards=data.rewards[None],
            terminals=data.terminals[None],
            used=used[None],
            shape=(self.capacity, len(actions)),
        )
        best = self.varied_actions(model, self.greedy_values(model, model.mean_rewards()))
        return BallPolicy(
            trees.stack([decoder.params]), decoder.scaling, cover.centres[None], best, actions, decoder.module
        )

    def varied_actions(self, model: BallTransitions, q_values: QValues) -> UInt8[Array, "horizon states bytes"]:
        """The nearly best actions, for the largest share of `slack` that costs the model's return next to nothing.

        With dense rewards, a step's worth is a small share of the value, and the whole slack would admit any action.
        """
        rewards, counts = model.mean_rewards(), model.counts()[0]

        def mean_return(best: Array) -> Array:
            allowed = jnp.unpackbits(best, axis=-1, count=counts.shape[1]) * (counts > 0)
            return jnp.average(policy_values(model, rewards, allowed), weights=counts.sum(axis=1))

        plans = jax.vmap(best_actions, (None, 0))(q_values, self.slack / self.horizon * jnp.array(SLACK_SHARES))
        returns = jax.lax.map(mean_return, jnp.concatenate([plans, jnp.full_like(plans[:1], 255)]))
        greedy, uniform = returns[-2:]
        return plans[jnp.argmax(greedy - returns[:-1] <= SLACK_COST * jnp.abs(greedy - uniform))]

    def fit_heads(self, key: PRNGKeyArray, latents: Array, data: Transitions, action_features: Array) -> Head:
        """From the last step to the first, regresses r + max_a' Q(x', a') on (phi(x), a), starting from that Q."""
        head_key, steps_key = jax.random.split(key)
        batches = jnp.arange(self.regression_steps * BATCH).reshape(-1, BATCH)

        def step(later: Head, inputs: tuple[Array, PRNGKeyArray]) -> tuple[Head, Head]:
            number, key = inputs
            sample = data.sample(key, (batches.size,))
            q_values = partial(for_all_actions, later, action_features=action_features)
            values = jax.lax.map(q_values, latents[data.after[sample]], batch_size=BATCH).max(axis=1)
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
