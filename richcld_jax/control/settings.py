"""The settings that planning over balls has wherever it is used."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from richcld_jax.options import check_options, option


class Planning(struct.PyTreeNode):
    horizon: int = option(40, "Steps in an episode.", least=1)
    eta: float = option(0.35, "Radius of a ball, over how far one step moves the latent.", least=0)
    capacity: int = option(500, "Most balls in a cover; if they are too few, eta grows.", least=1, most=10_000)
    urgency: float = option(1.0, "Planning discounts by 1 - urgency / horizon a step; 0 does not discount.", least=0)
    caution: float = option(1.0, "Made-up worst outcomes in each ball, for the greedy policy.", least=0)

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def discount(self) -> Float[Array, ""]:
        """Without it, every route that arrives in time is worth the same, and a greedy policy dawdles."""
        return jnp.maximum(1 - self.urgency / max(self.horizon, 2), 0)
