"""The true state as a decoder, for comparison."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.envs import PixelCamera


class TruePosition(nn.Module):
    """The (x, y) of the lit pixel."""

    def __call__(self, frames: Float[Array, "batch size size 1"]) -> Float[Array, "batch 2"]:
        return PixelCamera(frames.shape[1]).position(jnp.argmax(frames.reshape(len(frames), -1), axis=1))
