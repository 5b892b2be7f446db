"""A decoder's fixed front end, run once over the store and not on every batch."""

from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from richcld_jax.blocks import map_blocks
from richcld_jax.data.store import SWEEP_BATCH, Transitions
from richcld_jax.networks import Small
from richcld_jax.networks.front_end import split_front_end, waves_of, waves_scaling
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
    scaling = waves_scaling(small, data.observation_scaling)
    data = data.replace(frames=_all_waves(small, data.frames), observation_scaling=scaling)
    if stack > 1:  # interleaving the channels of a stack costs more than the rest of a step
        data = data.replace(frames=_stacked(data), stacks=jnp.arange(data.observation_count)[:, None])
    return objective.replace(decoder=rest), data


@jax.jit
def _stacked(data: Transitions) -> Array:
    return jax.lax.map(lambda number: data.stored(number[None])[0], jnp.arange(data.observation_count))


@partial(jax.jit, static_argnums=0)
def _all_waves(small: Small, frames: Shaped[Array, "frames height width channels"]) -> Float[Array, "frames ..."]:
    return map_blocks(partial(waves_of, small), frames, SWEEP_BATCH)
