"""A decoder's fixed front end, run once over the store and not on every batch."""

from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from richcld_jax.data.store import SWEEP_BATCH, Transitions
from richcld_jax.networks import MLP, Mapped, Small
from richcld_jax.objectives.base import Objective

AnyObjective = TypeVar("AnyObjective", bound=Objective)
MOST_BYTES = 2**31


def condense(objective: AnyObjective, data: Transitions) -> tuple[AnyObjective, Transitions]:
    """An objective and a store that train the same weights in the same way, in less time.

    The small decoder starts with a fixed linear map, so the store can hold its results for frames. Anything else comes
    back as it is: another decoder, frames that are shifted or sharded, or results that would take much more memory.
    """
    small = _encoder(objective)
    if (
        type(small) is not Small
        or data.shift
        or data.jitter is not None
        or data.batch_sharding
        or data.frames.ndim != 4
    ):
        return objective, data
    result = jax.eval_shape(partial(waves_of, small), data.frames)
    if result.size * result.dtype.itemsize * data.stacks.shape[1] > min(
        data.frames.size * data.frames.dtype.itemsize / 2, MOST_BYTES
    ):
        return objective, data
    scaling = data.observation_scaling.replace(mean=waves_of(small, data.observation_scaling.mean[None])[0])
    data = data.replace(frames=waves_of(small, data.frames), observation_scaling=scaling)
    if data.stacks.shape[1] > 1:  # interleaving the channels of a stack costs more than the rest of a step
        data = data.replace(frames=_stacked(data), stacks=jnp.arange(data.observation_count)[:, None])
    return without_front_end(objective), data


def without_front_end(objective: AnyObjective) -> AnyObjective:
    """The objective with the rest of its small decoder, which takes `waves_of` frames and has the same weights."""
    small = _encoder(objective)
    rest = MLP(small.latent_size, small.decoder_width)
    return objective.replace(decoder=objective.decoder.clone(encoder=rest) if small is not objective.decoder else rest)


@jax.jit
def _stacked(data: Transitions) -> Array:
    return jax.lax.map(lambda number: data.stored(number[None])[0], jnp.arange(data.observation_count))


def _encoder(objective: Objective) -> Any:
    return objective.decoder.encoder if isinstance(objective.decoder, Mapped) else objective.decoder


@partial(jax.jit, static_argnums=0)
def waves_of(
    small: Small, frames: Shaped[Array, "frames height width channels"]
) -> Float[Array, "frames _ _ channels"]:
    """The small decoder's features of each frame, laid out as an image, a batch at a time."""
    size = min(SWEEP_BATCH, len(frames))
    shape = (len(frames), *(min(side, small.frequencies) for side in frames.shape[1:3]), frames.shape[3])

    def fill(number: Array, waves: Array) -> Array:
        batch = jax.lax.dynamic_slice_in_dim(frames, number * size, size).astype(float)
        return jax.lax.dynamic_update_slice_in_dim(
            waves, small.features(batch).reshape(-1, *shape[1:]), number * size, 0
        )

    return jax.lax.fori_loop(0, -(-len(frames) // size), fill, jnp.zeros(shape))
