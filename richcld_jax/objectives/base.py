"""What every objective shares: the decoder, its optimiser, and the compiled loop that trains it."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params, Small, decode
from richcld_jax.optimiser import Learner
from richcld_jax.options import check_options, option

Info: TypeAlias = dict[str, Array]
Encode: TypeAlias = Callable[[Int[Array, "batch"]], Float[Array, "batch latent"]]


class State(struct.PyTreeNode):
    params: Params  # of the decoder to use: a moving average of the one in training
    decoder: Learner
    own: Any  # whatever else the objective keeps
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]


class Objective(struct.PyTreeNode):
    """A way to train a decoder, as the pure pair `init` and `step`.

    A subclass gives `loss`, and `init_heads` if it has weights of its own. One that needs more than gradient descent on
    a loss gives `init_own`, `prepare` and `gradients` instead.
    """

    decoder: nn.Module = struct.field(pytree_node=False, default=Small())
    decoder_steps: int = option(100, "Gradient steps on the decoder in an iteration.", least=1)
    batch_size: int = option(128, "Transitions in a minibatch.", least=2, most=2**16)
    learning_rate: float = option(3e-3, "Adam's step size for the decoder.", least=0)
    head_learning_rate: float = option(3e-3, "Adam's step size for the heads.", least=0)
    weight_decay: float = option(0.1, "AdamW's weight decay for the decoder.", least=0)
    averaging: float = option(0.98, "Decay of the decoder's moving average; 0 keeps the last step.", least=0, most=1)

    def __post_init__(self) -> None:
        check_options(self)
        nearest = next(cls for cls in type(self).__mro__ if vars(cls).keys() & {"loss", "gradients"})
        if "gradients" not in vars(nearest) and type(self).gradients is not Objective.gradients:
            raise InputError(
                f"{nearest.__name__}.loss would never be called, as its base class has its own `gradients`: "
                "put the loss in a subclass of Objective and add that as a term, as in --objective=bcrl+module:Class"
            )

    @property
    def network(self) -> nn.Module:
        """The module that is trained and saved: the decoder, unless the objective adds layers to it."""
        return self.decoder

    def init(self, key: PRNGKeyArray, data: Transitions, params: Params | None = None) -> State:
        """The state before training, around a random decoder or the one with the given `params`."""
        decoder_key, own_key = jax.random.split(key)
        params = self.random_params(decoder_key, data) if params is None else params
        own = self.init_own(own_key, self.latent_size(params, data), data)
        return State(params, Learner.create(params), own, jnp.zeros((), int), jnp.zeros((), bool))

    def step(self, state: State, data: Transitions, key: PRNGKeyArray) -> tuple[State, Info]:
        """One iteration: `prepare`, then `decoder_steps` gradient steps. A converged state is left as it is."""
        prepare_key, batches_key = jax.random.split(key)
        own, info, converged = self.prepare(state.own, state.params, data, prepare_key)
        trained, loss = self.fit_decoder(state.replace(own=own), data, batches_key)
        converged |= state.converged
        # What is kept for each observation takes the size of this data, which may not be the last one's.
        kept = jax.tree.map(lambda old, new: old if jnp.shape(old) == new.shape else new, state, trained)
        result = trees.choose(converged, kept, trained)
        result = result.replace(iteration=state.iteration + ~state.converged, converged=converged)
        return result, {"loss": loss, **info}

    def fit_decoder(self, state: State, data: Transitions, key: PRNGKeyArray) -> tuple[State, Float[Array, ""]]:
        """The state after `decoder_steps` gradient steps, and their mean loss."""

        def descend(state: State, inputs: tuple[Array, PRNGKeyArray]) -> tuple[State, Array]:
            gradients, own, loss = self.gradients(state.own, state.decoder.params, data, *inputs)
            decoder = state.decoder.descend(gradients, self.learning_rate, self.weight_decay)
            params = optax.incremental_update(decoder.params, state.params, 1 - self.averaging)
            return state.replace(params=params, decoder=decoder, own=own), loss

        trained, losses = jax.lax.scan(descend, state, self.batches(key, data, self.decoder_steps))
        return trained, losses.mean()

    def for_growing_data(self) -> Self:
        """The objective as it must be set when the store's frames change between iterations."""
        return self

    def batches(self, key: PRNGKeyArray, data: Transitions, steps: int) -> tuple[Array, PRNGKeyArray]:
        """The transitions and the key of each step, drawn at once because that is cheaper than step by step."""
        sample_key, steps_key = jax.random.split(key)
        return data.sample(sample_key, (steps, self.batch_size)), jax.random.split(steps_key, steps)

    def latent_size(self, params: Params, data: Transitions) -> int:
        shape = jax.eval_shape(self.encoder(params, data), data.before[:1]).shape
        if len(shape) != 2:
            raise InputError(f"a decoder must return (batch, latent) arrays, but one observation gave {shape}")
        return shape[1]

    def random_params(self, key: PRNGKeyArray, data: Transitions) -> Params:
        return self.network.init(key, data.observe(data.before[:1])).get("params", {})

    def encoder(self, params: Params, data: Transitions, key: PRNGKeyArray | None = None) -> Encode:
        """A function from observation indices to latents. With a key, its calls share their random shifts."""
        return lambda observations: decode(self.network, params, data.observe(observations, key))

    def init_heads(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Any:
        """The weights that are trained beside the decoder, as any pytree."""
        return ()

    def loss(
        self, heads: Any, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> Float[Array, ""]:
        """What the heads and the decoder's `params` should make small on a batch of transitions."""
        raise InputError(f"the objective {type(self).__name__} must define `loss` or `gradients`")

    def init_own(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> Any:
        return Learner.create(self.init_heads(key, latent_size, data))

    def prepare(self, own: Any, params: Params, data: Transitions, key: PRNGKeyArray) -> tuple[Any, Info, Array]:
        """Work done once an iteration, before the decoder moves: the new `own`, figures, and whether to stop."""
        return own, {}, jnp.zeros((), bool)

    def gradients(
        self, own: Any, params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> tuple[Params, Any, Float[Array, ""]]:
        """The decoder's gradient on a batch of transitions, `own` after learning from that batch, and the loss."""
        loss, (to_heads, to_decoder) = jax.value_and_grad(self.loss, (0, 1))(own.params, params, data, batch, key)
        return to_decoder, own.descend(to_heads, self.head_learning_rate), loss
