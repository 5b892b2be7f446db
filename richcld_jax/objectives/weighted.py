"""Several objectives on one decoder."""

from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from richcld_jax.data.store import Transitions
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params
from richcld_jax.objectives.base import Info, Objective
from richcld_jax.options import options_of

SHARED = tuple(field.name for field in options_of(Objective))


class Sum(Objective):
    """The weighted sum of the losses of its `terms`, as in `Sum(terms=((1.0, BCRL()), (0.5, Inverse())))`.

    The decoder and the settings that every objective has are the sum's, whatever the terms say.
    """

    terms: tuple[tuple[float, Objective], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.terms or len({label(type(term)) for _, term in self.terms}) < len(self.terms):
            raise InputError("a sum of objectives needs at least one term, and each of another name")

    @property
    def network(self) -> nn.Module:
        network = self.decoder
        for _, term in self.terms:
            network = term.replace(decoder=network).network
        return network

    @property
    def parts(self) -> list[Objective]:
        shared = {name: getattr(self, name) for name in SHARED}
        return [term.replace(decoder=self.network, **shared) for _, term in self.terms]

    def for_growing_data(self) -> Self:
        return self.replace(terms=tuple((weight, term.for_growing_data()) for weight, term in self.terms))

    def init_own(self, key: PRNGKeyArray, latent_size: int, data: Transitions) -> list[Any]:
        keys = jax.random.split(key, len(self.terms))
        return [part.init_own(key, latent_size, data) for part, key in zip(self.parts, keys, strict=True)]

    def prepare(
        self, own: list[Any], params: Params, data: Transitions, key: PRNGKeyArray
    ) -> tuple[list[Any], Info, Array]:
        """The sum stops only when every term would."""
        inputs = zip(self.parts, own, jax.random.split(key, len(own)), strict=True)
        owns, infos, stops = zip(*(part.prepare(own, params, data, key) for part, own, key in inputs), strict=True)
        return list(owns), {name: value for info in infos for name, value in info.items()}, jnp.stack(stops).all()

    def gradients(
        self, own: list[Any], params: Params, data: Transitions, batch: Int[Array, "batch"], key: PRNGKeyArray
    ) -> tuple[Params, list[Any], Float[Array, ""]]:
        total, owns = (optax.tree.zeros_like(params), jnp.zeros(())), []
        for (weight, _), part, kept in zip(self.terms, self.parts, own, strict=True):
            gradients, kept, loss = part.gradients(kept, params, data, batch, key)
            total = optax.tree.add_scale(total, weight, (gradients, loss))
            owns.append(kept)
        return total[0], owns, total[1]


def label(objective: type) -> str:
    """What a term's flags start with."""
    return objective.__name__.lower()
