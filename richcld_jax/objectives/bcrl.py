"""Iter-BCRL.C, the paper's Algorithm 4."""

from collections.abc import Callable
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax import losses, trees
from richcld_jax.data.store import Transitions
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.heads import HEAD_KINDS, Head
from richcld_jax.objectives.base import Info, Objective
from richcld_jax.objectives.discriminators import CachedSet, Discriminator, LiveSet
from richcld_jax.objectives.groups import by_groups
from richcld_jax.objectives.whitening import WHITENINGS, controlled_part, rescaled_like, whitening_matrix
from richcld_jax.optimiser import Learner
from richcld_jax.options import option

# With fewer held-out transitions than this, a standard error means little and the run never stops early.
LEAST_EVIDENCE = 30


class Memory(struct.PyTreeNode):
    """What BCRL.C keeps between iterations, beside the decoder."""

    discriminators: CachedSet | LiveSet
    heads: Learner  # one for each slot of the set
    count: Int[Array, ""]  # slots filled
    newest: Int[Array, ""]  # the slot filled last
    quiet: Int[Array, ""]  # iterations in a row whose gap was below the threshold


class Adversary(struct.PyTreeNode):
    """The players of Eq. 10."""

    discriminator: Learner  # f
    debiaser: Learner  # phi~
    heads: Learner  # g and g~, stacked


class BCRL(Objective):
    """Learns a decoder on which the backup of every discriminator is Lipschitz.

    Each iteration, `prepare` finds a discriminator whose backup the decoder predicts badly (Eq. 10) and adds it to
    the set; `gradients` then fits the decoder and one head for each discriminator in the set (Eq. 11).

    The defaults depart from the paper, whose recipe gives the decoder almost nothing to fit: a discriminator starts
    as the current decoder and is whitened, and the latent's size is penalised so that the Lipschitz bound binds.
    """

    max_discriminators: int = option(2, "Size of the set; a full set drops one at random.", least=1)
    outputs: int = option(0, "Outputs of a discriminator's head; 0 takes its decoder's latents as they are.", least=0)
    targets: str = option(
        "auto",
        "Run each discriminator once over the store, or on every batch; auto takes the fewer passes.",
        choices=("auto", "cached", "live"),
    )
    head_steps: int = option(1, "Gradient steps on the heads for each decoder or discriminator step.", least=1)
    head_width: int = option(128, "Hidden units of a head.", least=1)
    head_kind: str = option("orthogonal", "How heads are made Lipschitz.", choices=HEAD_KINDS)
    lipschitz: bool = option(True, "Project the prediction heads after every update.")
    discriminator_steps: int = option(20, "Gradient steps of the adversary in an iteration.", least=0)
    adversary_learning_rate: float = option(3e-5, "Adam's step size for the discriminator.", least=0)
    debiasing_learning_rate: float = option(1e-4, "Adam's step size for the de-biasing decoder.", least=0)
    warm_start: bool = option(True, "Start the adversary from the current decoder and the newest head.")
    novelty: float = option(0.1, "Share of fresh random weights in a warm-started discriminator.", least=0, most=1)
    whitening: str = option("reach", "What is standardised in a discriminator's outputs.", choices=WHITENINGS)
    amplitude: float = option(1.0, "Root mean square that whitening gives to that quantity.", least=0)
    latent_penalty: float = option(0.004, "Weight of the latent's squared norm in the loss.", least=0)
    predict_rewards: bool = option(
        False, "Make the heads predict the reward too, so that it is Lipschitz in the latent."
    )
    reward_weight: float = option(1.0, "Size of a typical reward among the targets.", least=0)
    threshold: float = option(1e-3, "Stop once the gap is surely below this (beta); 0 never stops.", least=0)
    patience: int = option(5, "Iterations in a row for which the gap must be below the threshold.", least=1)
    check_size: int = option(2048, "Transitions used to whiten a discriminator and to measure its gap.", least=2)

    def for_growing_data(self) -> Self:
        return self.replace(targets="live")

    def init_own(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Memory:
        is_cheaper = data.observation_count <= self.max_discriminators * self.decoder_steps * self.batch_size
        # Cached targets cannot follow the shift of x.
        cached = self.targets == "cached" or (self.targets == "auto" and is_cheaper and not data.shift)
        like = jax.eval_shape(lambda: self.random_discriminator(key, latent_size, data))
        zero = jnp.zeros((), int)
        return Memory(
            discriminators=(CachedSet if cached else LiveSet).create(like, self.max_discriminators, data),
            heads=jax.vmap(Learner.create)(self.random_heads(key, self.max_discriminators, latent_size, data)),
            count=zero,
            newest=zero,
            quiet=zero,
        )

    def prepare(self, own: Memory, params: Params, data: Transitions, key: PRNGKeyArray) -> tuple[Memory, Info, Array]:
        return self.check_convergence(*self.add_discriminator(own, params, data, key), data)

    def add_discriminator(
        self, own: Memory, params: Params, data: Transitions, key: PRNGKeyArray
    ) -> tuple[Memory, Info]:
        """Line 4: finds a discriminator, and puts it in a free slot of the set or else in a random one."""
        start_key, whitening_key, ascent_key, eviction_key = jax.random.split(key, 4)
        adversary = self.whiten(self.start_adversary(own, params, data, start_key), data, whitening_key)
        if self.discriminator_steps:
            adversary = self.whiten(self.ascend(adversary, params, data, ascent_key), data, whitening_key)

        discriminators, still_hold = own.discriminators.moved_to(data)
        count, capacity = jnp.where(still_hold, own.count, 0), self.max_discriminators
        slot = jnp.where(count < capacity, count, jax.random.randint(eviction_key, (), 0, capacity))
        fresh = Learner.create(trees.take(adversary.heads.params, 0))
        head = trees.select(count < capacity, fresh, trees.take(own.heads, slot).replace(params=fresh.params))
        return own.replace(
            discriminators=discriminators.put(slot, adversary.discriminator.params, data),
            heads=trees.put(own.heads, slot, head),
            count=jnp.minimum(count + 1, capacity),
            newest=slot,
        ), self.judge(adversary, params, data)

    def check_convergence(self, own: Memory, info: Info, data: Transitions) -> tuple[Memory, Info, Array]:
        """Line 5. With no adversary there is no gap, and the run never stops early."""
        if "gap" not in info:
            return own, info, jnp.array(False)
        # A true gap is never negative, so one far below zero shows a failed adversary and must not stop the run.
        is_quiet = jnp.abs(info["gap"]) + 2 * info["gap_standard_error"] < self.threshold
        quiet = jnp.where(is_quiet & (data.held_out(self.check_size)[1].sum() >= LEAST_EVIDENCE), own.quiet + 1, 0)
        return own.replace(quiet=quiet), info, quiet >= self.patience

    def start_adversary(self, own: Memory, params: Params, data: Transitions, key: PRNGKeyArray) -> Adversary:
        discriminator_key, debiaser_key, heads_key = jax.random.split(key, 3)
        latent_size = self.latent_size(params, data)
        discriminator = self.random_discriminator(discriminator_key, latent_size, data)
        if self.warm_start:
            # The fresh share lets a discriminator see what the current decoder has dropped.
            mixed = optax.incremental_update(discriminator.params, params, self.novelty)
            players = discriminator.replace(params=mixed), params, trees.take(own.heads.params, own.newest.repeat(2))
        else:
            heads = self.random_heads(heads_key, 2, latent_size, data)
            players = discriminator, self.random_params(debiaser_key, data), heads
        return Adversary(Learner.create(players[0]), Learner.create(players[1]), jax.vmap(Learner.create)(players[2]))

    def whiten(self, adversary: Adversary, data: Transitions, key: PRNGKeyArray) -> Adversary:
        if self.whitening == "none":
            return adversary
        discriminator, sample = adversary.discriminator.params, data.sample(key, (self.check_size,))
        ends = data.sweep(discriminator.features, jnp.concatenate([data.before[sample], data.after[sample]]))
        before, after = jnp.split(ends, 2)
        matrix = self.whitening_of(before, after, data.action_features(sample))
        whitened = discriminator.replace(mean=after.mean(axis=0), matrix=self.amplitude * matrix)
        return adversary.replace(discriminator=adversary.discriminator.replace(params=whitened))

    def whitening_of(self, before: Array, after: Array, actions: Array) -> Float[Array, "outputs outputs"]:
        matrix = whitening_matrix(before, after, self.whitening)
        if self.whitening == "control":
            matrix @= controlled_part(before @ matrix, after @ matrix, actions)
        return matrix

    def ascend(self, adversary: Adversary, params: Params, data: Transitions, key: PRNGKeyArray) -> Adversary:
        """Eq. 10 by two-timescale descent-ascent: `head_steps` steps on g and g~ for each step on f and phi~."""

        start = adversary.discriminator.params

        def step(adversary: Adversary, inputs: tuple[Array, PRNGKeyArray, Array]) -> tuple[Adversary, None]:
            batch, shift_key, pace = inputs
            before, after = (data.observe(end[batch], shift_key) for end in (data.before, data.after))
            actions, latents = data.action_features(batch), decode(self.decoder, params, before)

            def forward(discriminator: Discriminator, debiaser: Params) -> tuple[Array, Array]:
                outputs = discriminator(after)
                # A whitened discriminator may change its shape, but must gain nothing by shifting or growing.
                outputs = outputs if self.whitening == "none" else rescaled_like(outputs, start(after))
                return self.with_rewards(data, batch, outputs), jnp.stack(
                    [latents, decode(self.decoder, debiaser, before)]
                )

            (targets, both), pull_back = jax.vjp(forward, adversary.discriminator.params, adversary.debiaser.params)

            def heads_loss(heads: Head) -> Array:
                errors = jax.vmap(jax.vmap(losses.backup_loss), (0, None))(predict_each(heads, both, actions), targets)
                return errors.mean(axis=1).sum()

            heads = self.fit_heads(adversary.heads, heads_loss, self.head_steps, pace)

            def negative_gap(targets: Array, both: Array) -> Array:
                ours, debiased = predict_each(heads.params, both, actions)
                gap = jax.vmap(losses.debiased_gap)(ours, debiased, targets).mean()
                return self.size_penalty(both[1]) - gap

            to_discriminator, to_debiaser = pull_back(jax.grad(negative_gap, (0, 1))(targets, both))
            discriminator = adversary.discriminator.descend(to_discriminator, pace * self.adversary_learning_rate)
            return Adversary(
                discriminator=discriminator.replace(params=discriminator.params.project()),
                debiaser=adversary.debiaser.descend(to_debiaser, pace * self.debiasing_learning_rate),
                heads=heads,
            ), None

        # The steps shrink to nothing, so that the optimisers' own noise does not pass for a gap.
        paces = jnp.linspace(2, 0, self.discriminator_steps, endpoint=False).clip(max=1)
        return jax.lax.scan(step, adversary, (*self.batches(key, data, self.discriminator_steps), paces))[0]

    def judge(self, adversary: Adversary, params: Params, data: Transitions) -> Info:
        """The gap of Eq. 10 on held-out transitions, and the decoder's error there over a constant predictor's."""
        batch, present = data.held_out(self.check_size)
        targets = self.with_rewards(data, batch, data.sweep(adversary.discriminator.params, data.after[batch]))

        def errors(decoder: Params, head: int) -> Array:
            latents = data.sweep(partial(decode, self.decoder, decoder), data.before[batch])
            predictions = predict(trees.take(adversary.heads.params, head), latents, data.action_features(batch))
            return jax.vmap(losses.backup_loss)(predictions, targets)

        ours = errors(params, 0)
        info = gap_metrics(ours - errors(adversary.debiaser.params, 1), present) if self.discriminator_steps else {}
        constant_error = targets.var(axis=0, where=present[:, None]).sum()
        return info | {"backup_error": ours.mean(where=present), "constant_error": constant_error}

    def gradients(
        self, own: Memory, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> tuple[Params, Memory, Float[Array, ""]]:
        """The decoder runs once, and all `head_steps` steps reuse its latents."""
        latents, pull_back = jax.vjp(lambda params: self.encoder(params, data, key)(data.before[batch]), params)
        to_latents, own, loss = self.backup_gradients(own, latents, data, batch, key)
        return pull_back(to_latents)[0], own, loss

    def backup_gradients(
        self, own: Memory, latents: Float[Array, "batch latent"], data: Transitions, batch: Array, key: PRNGKeyArray
    ) -> tuple[Float[Array, "batch latent"], Memory, Float[Array, ""]]:
        """Eq. 11: its gradient in the latents of x, `own` after the heads have learned from them, and its value."""
        actions, targets = data.action_features(batch), own.discriminators.targets(data, data.after[batch], key)
        targets = jax.vmap(partial(self.with_rewards, data, batch), 1)(targets)

        def fit(heads: Learner, targets: Array, present: Array) -> tuple[Learner, tuple[Array, Array]]:
            def loss(heads: Head, latents: Array) -> Array:
                predictions = jax.vmap(predict, (0, None, None))(heads, latents, actions)
                return jax.vmap(losses.decoder_loss, (1, 1, None))(predictions, targets, present).mean() / own.count

            heads = self.fit_heads(heads, partial(loss, latents=latents), self.head_steps - 1)
            error, (to_heads, to_latents) = jax.value_and_grad(loss, (0, 1))(heads.params, latents)
            return self.update_heads(heads, to_heads), (error, to_latents)

        present = jnp.arange(self.max_discriminators) < own.count
        heads, (error, to_latents) = by_groups(fit, own.heads, targets, present)
        penalty, shrinking = jax.value_and_grad(self.size_penalty)(latents)
        return to_latents + shrinking, own.replace(heads=heads), error + penalty

    def fit_heads(
        self, heads: Learner, loss: Callable[[Head], Array], steps: int, pace: float | Array = 1.0
    ) -> Learner:
        return jax.lax.fori_loop(
            0, steps, lambda _, heads: self.update_heads(heads, jax.grad(loss)(heads.params), pace), heads
        )

    def update_heads(self, heads: Learner, gradients: Head, pace: float | Array = 1.0) -> Learner:
        heads = jax.vmap(Learner.descend, (0, 0, None))(heads, gradients, pace * self.head_learning_rate)
        return heads.replace(params=jax.vmap(Head.project)(heads.params)) if self.lipschitz else heads

    def with_rewards(self, data: Transitions, batch: Array, targets: Array) -> Float[Array, "batch outputs"]:
        """The targets and, if it is predicted too, the reward in units of a typical one."""
        if not self.predict_rewards:
            return targets
        sample = jnp.abs(data.rewards[data.order[(data.count - 1 - jnp.arange(self.check_size)) % data.count]])
        typical = sample.sum() / jnp.maximum(jnp.count_nonzero(sample), 1)
        rewards = data.rewards[batch] / jnp.maximum(jnp.maximum(typical, jnp.abs(data.rewards[batch]) / 2), 1e-30)
        return jnp.concatenate([targets, self.reward_weight * rewards[:, None]], axis=1)

    def size_penalty(self, latents: Float[Array, "batch latent"]) -> Float[Array, ""]:
        return self.latent_penalty * jnp.square(latents).sum(axis=1).mean()

    def random_heads(self, key: PRNGKeyArray, count: int, latent_size: int, data: Transitions) -> Head:
        outputs = jax.eval_shape(lambda: self.random_discriminator(key, latent_size, data)).size + self.predict_rewards
        sizes = latent_size + data.action_size, self.head_width, outputs
        return jax.vmap(lambda key: Head.create(key, *sizes, self.head_kind))(jax.random.split(key, count))

    def random_discriminator(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Discriminator:
        decoder_key, head_key = jax.random.split(key)
        head = (
            Head.create(head_key, latent_size, self.head_width, self.outputs, self.head_kind) if self.outputs else None
        )
        size = self.outputs or latent_size
        return Discriminator(self.random_params(decoder_key, data), head, jnp.zeros(size), jnp.eye(size), self.decoder)


def gap_metrics(gaps: Float[Array, "transitions"], present: Bool[Array, "transitions"]) -> Info:
    error = jnp.sqrt(gaps.var(where=present) / jnp.maximum(present.sum() - 1, 1))
    return {"gap": gaps.mean(where=present), "gap_standard_error": error}


def predict(
    head: Head, latents: Float[Array, "batch latent"], actions: Float[Array, "batch actions"]
) -> Float[Array, "batch outputs"]:
    """g(phi(x), a)."""
    return head(jnp.concatenate([latents, actions], axis=1))


predict_each = jax.vmap(predict, (0, 0, None))
