"""The convolutional decoder of the paper's Table 2."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.errors import InputError
from richcld_jax.networks.convolution import convolve
from richcld_jax.networks.decoders import Decoder
from richcld_jax.options import option

STRIDES = (2, 1, 1, 1)
SMALLEST_SIDE = 15
REFERENCE_WIDTH = 128


class Conv(Decoder):
    """Four unpadded 3 x 3 convolutions with ReLU, the first with stride 2, then a dense layer."""

    conv_channels: int = option(32, "Channels of each convolution.", least=1)
    mixed_precision: bool = option(False, "Run the convolutions in bfloat16, which accelerators do faster.")

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width channels"]) -> Float[Array, "batch latent"]:
        batch, height, width, _ = self.image_shape(images)
        if min(height, width) < SMALLEST_SIDE:
            raise InputError(f"Conv takes images of at least {SMALLEST_SIDE} pixels a side, not {height} x {width}")
        hidden = images.astype(jnp.bfloat16) if self.mixed_precision else images
        for layer, stride in enumerate(STRIDES):
            shape = 3, 3, hidden.shape[-1], self.conv_channels
            kernel = self.param(f"kernel_{layer}", nn.initializers.he_normal(), shape)
            bias = self.param(f"bias_{layer}", nn.initializers.zeros, shape[-1:])
            hidden = nn.relu(convolve(hidden, kernel.astype(hidden.dtype), stride) + bias.astype(hidden.dtype))
        # Adam moves every weight by about its step size, and tens of thousands of positive inputs would add that up.
        hidden = nn.LayerNorm(use_bias=False, use_scale=False)(hidden.reshape(batch, -1).astype(images.dtype))
        dense = nn.Dense(self.latent_size, kernel_init=nn.initializers.normal(REFERENCE_WIDTH**-0.5))
        return dense(hidden * (REFERENCE_WIDTH / hidden.shape[1]) ** 0.5)
