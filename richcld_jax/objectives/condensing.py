"""A decoder's fixed front end, run once over the store and not on every batch."""

from functools import partial
from typing import TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from richcld_jax.blocks import map_blocks
from richcld_jax.data.descriptors import WaveScaling
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.scene import FITTED_STEPS, Measured, SceneScaling
from richcld_jax.data.store import SWEEP_BATCH, Transitions
from richcld_jax.networks import Small
from richcld_jax.networks.front_end import scene_in, split_front_end, waves_of
from richcld_jax.objectives.base import Objective

AnyObjective = TypeVar("AnyObjective", bound=Objective)
MOST_BYTES = 2**31


def condense(objective: AnyObjective, data: Transitions) -> tuple[AnyObjective, Transitions]:
    """An objective and a dataset that train the same weights in the same way, in less time.

    The small and scene decoders start with a fixed map, so the dataset can hold its results for frames. Anything else
    is left to each batch: frames that are shifted or sharded, or results that would take much more memory.
    """
    if scene_in(objective.decoder):
        data = scaled_for(objective.decoder, data)
        is_left = data.batch_sharding or data.measured is not None
        return objective, data if is_left else data.replace(
            measured=_all_measured(data.observation_scaling, data.frames)
        )
    small, rest = split_front_end(objective.decoder)
    if small is None or data.shift or data.jitter is not None or data.batch_sharding or data.frames.ndim != 4:
        return objective, data
    result, stack = jax.eval_shape(partial(waves_of, small), data.frames), data.stacks.shape[1]
    if result.size * result.dtype.itemsize * stack > min(data.frames.size * data.frames.dtype.itemsize / 2, MOST_BYTES):
        return objective, data
    scaling = WaveScaling.like(data.observation_scaling, small, stack)
    data = data.replace(frames=_all_waves(small, data.frames), observation_scaling=scaling)
    if stack > 1:  # interleaving the channels of a stack costs more than the rest of a step
        data = data.replace(frames=_stacked(data), stacks=jnp.arange(data.observation_count)[:, None])
    return objective.replace(decoder=rest), data


def scaled_for(decoder: nn.Module, data: Transitions) -> Transitions:
    """The dataset with the scaling that this decoder needs. That of the scene decoder is fitted here, once."""
    scene = scene_in(decoder)
    if scene is None or isinstance(data.observation_scaling, SceneScaling):
        return data
    rows = data.sample(jax.random.key(0), (FITTED_STEPS,))
    steps = data.stacks[jnp.stack([data.before[rows], data.after[rows]]), -1]
    return data.replace(observation_scaling=SceneScaling.fit_to(scene, data.observation_scaling, data.frames, steps))


def blank_scaling(decoder: nn.Module, frame: jax.ShapeDtypeStruct) -> Scaling:
    """A scaling of the kind that this decoder needs, to hold the place of one that has no data to be fitted to yet."""
    plain, scene = Scaling.identity(frame.shape), scene_in(decoder)
    if scene is None:
        return plain
    frames, steps = jnp.zeros((1, *frame.shape), frame.dtype), jnp.zeros((2, 1), int)
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(partial(SceneScaling.fit_to, scene), plain, frames, steps))


@jax.jit
def _all_measured(scaling: SceneScaling, frames: Array) -> Measured:
    return jax.lax.map(scaling.measure, frames, batch_size=None if jax.default_backend() == "cpu" else SWEEP_BATCH)


@jax.jit
def _stacked(data: Transitions) -> Array:
    return jax.lax.map(lambda number: data.stored(number[None])[0], jnp.arange(data.observation_count))


@partial(jax.jit, static_argnums=0)
def _all_waves(small: Small, frames: Shaped[Array, "frames height width channels"]) -> Float[Array, "frames ..."]:
    return map_blocks(partial(waves_of, small), frames, SWEEP_BATCH)
