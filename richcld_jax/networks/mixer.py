"""The MLP-Mixer of the paper's Table 1."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.networks.decoders import Decoder
from richcld_jax.options import option


class Mixer(Decoder):
    """An MLP-Mixer (Tolstikhin et al., 2021). Images are padded to a whole number of patches."""

    patch_size: int = option(10, "Side of the Mixer's patches, in pixels.", least=1)
    mixer_layers: int = option(2, "Number of Mixer layers.", least=1)
    mixer_channels: int = option(32, "Channels of each of the Mixer's patches.", least=2)
    mixer_width: int = option(32, "Hidden units of the Mixer's MLPs.", least=1)

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channels"]) -> Float[Array, "batch latent"]:
        batch, height, width, channels = self.image_shape(images)
        side = self.patch_size
        images = jnp.pad(images, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
        patches = images.reshape(batch, images.shape[1] // side, side, -1, side * channels)
        # Patches come first, so that both kinds of mixing are plain matrix products.
        patches = patches.transpose(1, 3, 0, 2, 4).reshape(-1, batch, side * side * channels)
        tokens = nn.Dense(self.mixer_channels)(patches)
        for _ in range(self.mixer_layers):
            hidden = nn.gelu(MixPatches(self.mixer_width)(nn.LayerNorm()(tokens)))
            tokens += MixPatches(len(tokens))(hidden)
            hidden = nn.gelu(nn.Dense(self.mixer_width)(nn.LayerNorm()(tokens)))
            tokens += nn.Dense(self.mixer_channels)(hidden)
        return nn.Dense(self.latent_size)(nn.LayerNorm()(tokens).mean(axis=0))


class MixPatches(nn.Module):
    """A dense layer along the first axis."""

    features: int

    @nn.compact
    def __call__(self, tokens: Float[Array, "patches batch channels"]) -> Float[Array, "features batch channels"]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (len(tokens), self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return jnp.einsum("pf,pbc->fbc", kernel, tokens) + bias[:, None, None]
