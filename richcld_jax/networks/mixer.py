"""The MLP-Mixer of the paper's Table 1."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import Initializer
from jaxtyping import Array, Float, PRNGKeyArray

from richcld_jax.networks.columns import column_means, gains, scaled
from richcld_jax.networks.decoders import Decoder, cosines, frequency_weights
from richcld_jax.networks.matmul import matmul
from richcld_jax.options import option


class Mixer(Decoder):
    """An MLP-Mixer (Tolstikhin et al., 2021). Images are padded to a whole number of patches.

    Its layer norms have no scale or bias of their own, since a dense layer follows each. Only they read the tokens, so
    whatever is added to those is centred first, while it is small, and a layer norm is left with just its gain.
    """

    patch_size: int = option(10, "Side of the Mixer's patches, in pixels.", least=1)
    mixer_layers: int = option(2, "Number of Mixer layers.", least=1)
    mixer_channels: int = option(32, "Channels of each of the Mixer's patches.", least=2)
    mixer_width: int = option(32, "Hidden units of the Mixer's MLPs.", least=1)

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channels"]) -> Float[Array, "batch latent"]:
        batch, height, width, colours = self.image_shape(images)
        side, channels = self.patch_size, self.mixer_channels
        images = jnp.pad(images, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
        down, across = images.shape[1] // side, images.shape[2] // side
        patches = (
            images.reshape(batch, down, side, across, side * colours).swapaxes(2, 3).reshape(-1, side * side * colours)
        )
        # Tokens are columns: both kinds of mixing are then plain matrix products, and nothing large is transposed.
        tokens = ColumnDense(channels, smooth_kernel(side, side, colours), name="embed")(patches.T, centre=True)
        over_patches = smooth_kernel(down, across, 1, contrast=True)
        for layer in range(self.mixer_layers):
            rows = scaled(tokens, gains(tokens)).reshape(-1, down * across)
            hidden = nn.gelu(RowDense(self.mixer_width, over_patches, name=f"from_patches_{layer}")(rows))
            hidden = hidden.reshape(channels, -1)
            hidden = (hidden - column_means(hidden)).reshape(-1, self.mixer_width)
            # This layer's bias is the same in every channel, so centring removes it.
            tokens += RowDense(down * across, name=f"to_patches_{layer}")(hidden, biased=False).reshape(tokens.shape)
            hidden = nn.gelu(ColumnDense(self.mixer_width, name=f"from_channels_{layer}")(tokens, gains(tokens)))
            tokens += ColumnDense(channels, name=f"to_channels_{layer}")(hidden, centre=True)
        pooled = scaled(tokens, gains(tokens)).reshape(channels, batch, -1).mean(axis=2)
        return ColumnDense(self.latent_size, name="project")(pooled).T


class RowDense(nn.Module):
    """A dense layer applied to each row."""

    features: int
    kernel_init: Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, rows: Float[Array, "rows inputs"], biased: bool = True) -> Float[Array, "rows features"]:
        outputs = matmul(rows, self.param("kernel", self.kernel_init, (rows.shape[1], self.features)))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return outputs + bias if biased else outputs


class ColumnDense(nn.Module):
    """A dense layer applied to each column times its factor. With `centre`, each column of outputs has mean zero."""

    features: int
    kernel_init: Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(
        self, columns: Float[Array, "inputs columns"], factors: Array | None = None, centre: bool = False
    ) -> Float[Array, "features columns"]:
        kernel = self.param("kernel", lambda key: self.kernel_init(key, (len(columns), self.features)).T)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))[:, None]
        if centre:
            kernel, bias = kernel - kernel.mean(axis=0), bias - bias.mean()
        return (kernel @ columns if factors is None else scaled(kernel @ columns, factors)) + bias


def smooth_kernel(height: int, width: int, channels: int, contrast: bool = False) -> Initializer:
    """Random kernels that vary smoothly over a grid of inputs, so that an untrained Mixer is smooth in position.

    With the usual kernels it is noise in position, and so are the first discriminators. A `contrast` kernel sums to
    zero and has entries of about 1: it ignores a uniform background, and one patch that stands out moves it fully.
    """
    down, across = cosines(height, height), cosines(width, width)
    weights = frequency_weights(height, width) ** 2
    weights[0, 0] = not contrast or weights.size == 1
    weights *= np.sqrt((weights.size if contrast else 1) / (np.sum(weights**2) * channels))

    def initialise(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = float) -> Array:
        amplitudes = jax.random.normal(key, (height, width, channels, shape[1]), dtype)
        return jnp.einsum("uvcf,uv,uh,vw->hwcf", amplitudes, weights, down, across).reshape(shape)

    return initialise
