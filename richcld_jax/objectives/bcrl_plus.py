"""BCRL.C+, which `richcld train` uses: BCRL.C with an adversary that sees past the decoder, and inverse kinematics."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.data.descriptors import Descriptors
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.objectives.base import Info
from richcld_jax.objectives.bcrl import BCRL, Adversary, Memory, gap_metrics
from richcld_jax.objectives.inverse import action_loss
from richcld_jax.objectives.search import Search, SearchedDiscriminator, residuals, worst_discriminator
from richcld_jax.objectives.whitening import bounding_matrix
from richcld_jax.optimiser import Learner
from richcld_jax.options import inherited, option

INVERSE_WIDTH = 128


class PlusMemory(Memory):
    search: Search
    inverse: Learner


class BCRLPlus(BCRL):
    """Keeps fast state as well as slow.

    BCRL.C's discriminators start from the decoder, so nothing asks again for what it has dropped. Here each has further
    outputs, which an exact search finds among fixed descriptors of x' (`objectives/search.py`). A second head predicts
    the action from phi(x) and phi(x'), which keeps what actions move even if the next step hardly depends on it.
    """

    learning_rate: float = inherited(BCRL, "learning_rate", 2e-3)
    weight_decay: float = inherited(BCRL, "weight_decay", 1.0)
    max_discriminators: int = inherited(BCRL, "max_discriminators", 1)
    head_width: int = inherited(BCRL, "head_width", 192)
    discriminator_steps: int = inherited(BCRL, "discriminator_steps", 0)
    novelty: float = inherited(BCRL, "novelty", 0.0)
    threshold: float = inherited(BCRL, "threshold", 0.0)
    check_size: int = inherited(BCRL, "check_size", 1024)
    search_amplitude: float = option(2.0, "Size of the outputs that the search finds; 0 only measures a gap.", least=0)
    search_weight: float = option(0.3, "Weight of each find beside the first, which asks for all alike.", least=0)
    inverse_weight: float = option(8.0, "Weight of the error in predicting the action; 0 leaves it out.", least=0)
    most_spread: float = option(4.0, "Bound on the spread of a discriminator, in steps; 0 sets none.", least=0)

    def init_own(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> PlusMemory:
        sizes = [2 * latent_size, INVERSE_WIDTH, INVERSE_WIDTH, data.action_size]
        inverse = Learner.create(Perceptron.create(jax.random.fold_in(key, 1), sizes))
        search = Search.start(blank_descriptors(data))
        return PlusMemory(**vars(super().init_own(key, latent_size, data)), search=search, inverse=inverse)

    def random_discriminator(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> SearchedDiscriminator:
        plain, descriptors = super().random_discriminator(key, latent_size, data), blank_descriptors(data)
        return SearchedDiscriminator(**vars(plain), descriptors=descriptors, found=jnp.zeros((descriptors.size,) * 2))

    def prepare(self, own: Any, params: Params, data: Transitions, key: PRNGKeyArray) -> tuple[Memory, Info, Array]:
        sample = data.sample(jax.random.fold_in(key, 1), (2 * self.check_size,))
        # The descriptors wait for the first iteration, since in exploration there is no data before it.
        search = jax.lax.cond(
            own.count == 0, lambda: Search.start(Descriptors.fit(data, data.after[sample])), lambda: own.search
        )
        search, gaps = self.search(search, trees.take(own.heads.params, own.newest), params, data, sample)
        own, info = self.add_discriminator(own.replace(search=search), params, data, key)
        return self.check_convergence(own, gaps | info, data)

    def search(
        self, search: Search, head: Any, params: Params, data: Transitions, sample: Array
    ) -> tuple[Search, Info]:
        """Eq. 10 by regression: g is linear in the head's hidden layer, and g~ reads the descriptors of x as well."""
        held_out, present = data.held_out(self.check_size)
        rows, fitted = jnp.concatenate([sample, held_out]), len(sample)
        latents, now = data.sweep(lambda x: (decode(self.decoder, params, x), search.descriptors(x)), data.before[rows])
        targets = data.sweep(search.descriptors, data.after[rows])
        inputs = jnp.concatenate([latents, data.action_features(rows)], axis=1)
        inputs = jnp.concatenate([inputs, head.hidden(inputs).T], axis=1)
        ours, debiased = (residuals(each, targets, fitted) for each in (inputs, jnp.hstack([inputs, now])))
        found = worst_discriminator(ours[:fitted], debiased[:fitted], targets[:fitted])
        gaps = (ours @ found * ours - debiased @ found * debiased).sum(axis=1)[fitted:]
        return search.add(found, self.search_weight), gap_metrics(gaps, present)

    def start_adversary(self, own: Any, params: Params, data: Transitions, key: PRNGKeyArray) -> Adversary:
        adversary = super().start_adversary(own, params, data, key)
        # The search would ask again for the distractors that `control` is there to drop.
        amplitude = 0.0 if self.whitening == "control" else self.search_amplitude
        found = {"descriptors": own.search.descriptors, "found": amplitude * own.search.matrix}
        return adversary.replace(discriminator=Learner.create(adversary.discriminator.params.replace(**found)))

    def whitening_of(self, before: Array, after: Array, actions: Array) -> Float[Array, "outputs outputs"]:
        matrix = super().whitening_of(before, after, actions)
        return matrix @ bounding_matrix(after @ matrix, self.most_spread)

    def gradients(
        self, own: Any, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> tuple[Params, Memory, Float[Array, ""]]:
        def encode(params: Params) -> list[Array]:
            return [self.encoder(params, data, key)(end[batch]) for end in (data.before, data.after)]

        def inverse_loss(head: Perceptron, before: Array, after: Array) -> Array:
            error = action_loss(head(before, after - before), data, batch)
            return self.inverse_weight * (error if data.action_choices else error / data.action_size)

        latents, pull_back = jax.vjp(encode, params)
        to_latents, own, loss = self.backup_gradients(own, latents[0], data, batch, key)
        error, (to_head, to_before, to_after) = jax.value_and_grad(inverse_loss, (0, 1, 2))(
            own.inverse.params, *latents
        )
        own = own.replace(inverse=own.inverse.descend(to_head, self.head_learning_rate))
        return pull_back([to_latents + to_before, to_after])[0], own, loss + error


def blank_descriptors(data: Transitions) -> Descriptors:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(Descriptors.fit, data, data.after[:1]))
