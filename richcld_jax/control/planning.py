"""What planning over balls needs wherever it is used: its settings, the cover of a store, and the greedy values."""

from collections.abc import Callable

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from richcld_jax.control.optdp import BallTransitions, QValues, Table, cautious_dp
from richcld_jax.cover import Cover, data_cover, nearest, step_length
from richcld_jax.data.store import Transitions
from richcld_jax.options import check_options, option

STEP_SAMPLES = 1024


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

    def cover(
        self,
        encode: Callable[[Array], Array],
        data: Transitions,
        used: Bool[Array, "observations"],
        observations: Int[Array, "observations"] | None = None,
    ) -> tuple[Cover, Int[Array, "observations"]]:
        """A cover of the `used` ones among the given observations, or among all, and the ball of each."""
        sample = data.order[(data.count - 1 - jnp.arange(STEP_SAMPLES)) % data.count]
        ends = data.sweep(encode, jnp.concatenate([data.before[sample], data.after[sample]]))
        latents = data.sweep(encode, observations)
        cover = data_cover(latents, self.eta * step_length(*jnp.split(ends, 2)), self.capacity, used)
        return cover, nearest(cover.centres, latents)

    def greedy_values(self, model: BallTransitions, rewards: Table) -> QValues:
        return cautious_dp(model, rewards, self.horizon, discount=self.discount, caution=self.caution)
