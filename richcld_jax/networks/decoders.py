"""Decoders phi for vectors and for simple scenes. A decoder maps a batch of scaled observations to latents."""

from typing import Any, TypeAlias

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option

Params: TypeAlias = Any


def decode(decoder: nn.Module, params: Params, observations: Any) -> Any:
    """The latents phi(x) of a batch of scaled observations."""
    return decoder.apply({"params": params}, observations)


class Identity(nn.Module):
    """Standardised vector observations as their own latent."""

    def __call__(self, observations: Float[Array, "batch size"]) -> Float[Array, "batch size"]:
        return observations


class Decoder(nn.Module):
    """The setting that the built-in decoders share. A decoder of your own can be any Flax module."""

    latent_size: int = option(32, "Width of the latent.", least=1, most=4096)

    def __post_init__(self) -> None:
        check_options(self)
        super().__post_init__()

    def image_shape(self, images: Array) -> tuple[int, ...]:
        """Batch, height, width and channels, or an error if these are not images."""
        if images.ndim != 4:
            raise InputError(f"{type(self).__name__} takes images, not observations of shape {images.shape[1:]}")
        return images.shape


class MLP(Decoder):
    """Two hidden layers on the flattened observation."""

    decoder_width: int = option(128, "Units in each of the decoder's hidden layers.", least=2)

    def features(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch ..."]:
        return observations

    @nn.compact
    def __call__(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch latent"]:
        hidden = self.features(observations).reshape(observations.shape[0], -1)
        hidden = nn.Dense(self.decoder_width)(hidden)
        # Normalising steadies a layer with many inputs, but would leave little of a short vector except its direction.
        hidden = nn.relu(nn.LayerNorm()(hidden) if observations.ndim > 2 else hidden)
        hidden = nn.relu(nn.Dense(self.decoder_width)(hidden))
        return nn.Dense(self.latent_size)(hidden)


class Small(MLP):
    """An MLP on the lowest spatial frequencies of an image of any size.

    Cosines carry an object's position to within a pixel and average pixel noise away. Weighting them by one over
    the frequency makes even an untrained decoder smooth in that position.
    """

    frequencies: int = option(16, "Cosines kept along each side of the image.", least=1)

    def features(self, observations: Float[Array, "batch height width channels"]) -> Float[Array, "batch ..."]:
        batch, height, width, channels = self.image_shape(observations)
        down, across = cosines(height, self.frequencies), cosines(width, self.frequencies)
        weights = frequency_weights(len(down), len(across))
        rows = jnp.broadcast_to(down, (batch, *down.shape)) @ observations.reshape(batch, height, -1)
        # Multiplying the channels by an identity costs far less than moving them out of the way.
        waves = rows.reshape(-1, width * channels) @ np.kron(across.T, np.eye(channels))
        waves = waves.reshape(batch, len(down), -1)
        return waves * np.repeat(weights / np.sqrt(np.mean(weights**2)), channels, axis=1)


def cosines(pixels: int, count: int) -> Float[np.ndarray, "count pixels"]:
    """The first rows of the orthonormal discrete cosine transform."""
    waves = np.cos(np.pi * np.outer(np.arange(min(count, pixels)), np.arange(pixels) + 0.5) / pixels)
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


def frequency_weights(down: int, across: int) -> Float[np.ndarray, "down across"]:
    return 1 / (1 + np.hypot(*np.ogrid[:down, :across]))
