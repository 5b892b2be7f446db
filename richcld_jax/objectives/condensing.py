"""A decoder's fixed front end, run once over the store and not on every batch."""

from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from richcld_jax.data.store import SWEEP_BATCH, Transitions
from richcld_jax.networks import Small
from richcld_jax.networks.front_end import split_front_end, waves_of
from richcld_jax.objectives.base import Objective

AnyObjective = TypeVar("AnyObjective", bound=Objective)
MOST_BYTES = 2**31


def condense(objective: AnyObjective, data: Transitions) -> tuple[AnyObjective, Transitions]:
    """An objective and a store that train the same weights in the same way, in less time.

    The small decoder starts with a fixed linear map, so the store can hold its results for frames. Anything else comes
    back as it is: another decoder, frames that are shifted or sharded, or results that would take much more memory.
    """
    small, rest = split_front_end(objective.decoder)
    if small is None or data.shift or data.jitter is not None or data.batch_sharding or data.frames.ndim != 4:
        return objective, data
    result, stack = jax.eval_shape(partial(waves_of, small), data.frames), data.stacks.shape[1]
    if result.size * result.dtype.itemsize * stack > min(data.frames.size * data.frames.dtype.itemsize / 2, MOST_BYTES):
        return objective, data
    scaling = data.observation_scaling.replace(mean=waves_of(small, data.observation_scaling.mean[None])[0])
    data = data.replace(frames=_all_waves(small, data.frames), observation_scaling=scaling)
    if stack > 1:  # interleaving the channels of a stack costs more than the rest of a step
        data = data.replace(frames=_stacked(data), stacks=jnp.arange(data.observation_count)[:, None])
    return objective.replace(decoder=rest), data


@jax.jit
def _stacked(data: Transitions) -> Array:
    return jax.lax.map(lambda number: data.stored(number[None])[0], jnp.arange(data.observation_count))


@partial(jax.jit, static_argnums=0)
def _all_waves(small: Small, frames: Shaped[Array, "frames height width channels"]) -> Float[Array, "frames ..."]:
    """A batch at a time, with no copy of the frames."""
    size = min(SWEEP_BATCH, len(frames))

    def fill(number: Array, waves: Array) -> Array:
        batch = jax.lax.dynamic_slice_in_dim(frames, number * size, size)
        return jax.lax.dynamic_update_slice_in_dim(waves, waves_of(small, batch), number * size, 0)

    empty = jnp.zeros_like(jax.eval_shape(partial(waves_of, small), frames))
    return jax.lax.fori_loop(0, -(-len(frames) // size), fill, empty)
