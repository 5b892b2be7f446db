"""The decoders whose first part is fixed, so that it can run once on each frame."""

from functools import partial

import flax.linen as nn
import jax
from jaxtyping import Array, Float, Shaped

from richcld_jax.networks.decoders import MLP, Small
from richcld_jax.networks.mapped import Mapped
from richcld_jax.networks.scene import Scene


def split_front_end(decoder: nn.Module) -> tuple[Small | None, nn.Module]:
    """The small decoder in this one, if any, and what is left: it takes `waves_of` frames, and has the same weights."""
    if isinstance(decoder, Mapped):
        small, rest = split_front_end(decoder.encoder)
        return small, decoder.clone(encoder=rest)
    return (decoder, MLP(decoder.latent_size, decoder.decoder_width)) if type(decoder) is Small else (None, decoder)


def scene_in(decoder: nn.Module) -> Scene | None:
    if isinstance(decoder, Mapped):
        return scene_in(decoder.encoder)
    return decoder if isinstance(decoder, Scene) else None


@partial(jax.jit, static_argnums=0)
def waves_of(small: Small, frames: Shaped[Array, "frames height width channels"]) -> Float[Array, "frames ..."]:
    """The small decoder's features of each frame, laid out as an image. They are linear in the frame."""
    # Frames are centred only afterwards, so their background must not swamp the rest in a short mantissa.
    with jax.default_matmul_precision("highest"):
        waves = small.features(frames.astype(float))
    return waves.reshape(*waves.shape[:2], -1, frames.shape[3])
