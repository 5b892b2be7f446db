"""The convolutional decoder of the paper's Table 2."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.errors import InputError
from richcld_jax.networks.convolution import Convolve, Layer, through_layers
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
        _, height, width, channels = self.image_shape(images)
        if min(height, width) < SMALLEST_SIDE:
            raise InputError(f"Conv takes images of at least {SMALLEST_SIDE} pixels a side, not {height} x {width}")
        layers: list[Layer] = []
        for number, stride in enumerate(STRIDES):
            shape = 3, 3, self.conv_channels if number else channels, self.conv_channels
            kernel = self.param(f"kernel_{number}", nn.initializers.he_normal(), shape)
            bias = self.param(f"bias_{number}", nn.initializers.zeros, shape[-1:])
            layers.append(partial(_layer, kernel=kernel, bias=bias, stride=stride, is_first=number == 0))
        layers.append(lambda _, hidden: _features(nn.relu(hidden).astype(images.dtype)))
        features = through_layers(layers, images.astype(jnp.bfloat16) if self.mixed_precision else images)
        return nn.Dense(self.latent_size, kernel_init=nn.initializers.normal(REFERENCE_WIDTH**-0.5))(features)


def _layer(convolve: Convolve, hidden: Array, kernel: Array, bias: Array, stride: int, is_first: bool) -> Array:
    """It starts with the ReLU of the layer before, so that its input is all that its gradient needs."""
    hidden = hidden if is_first else nn.relu(hidden)
    return convolve(hidden, kernel.astype(hidden.dtype), stride) + bias.astype(hidden.dtype)


def _features(hidden: Float[Array, "batch height width channels"]) -> Float[Array, "batch features"]:
    # Adam moves every weight by about its step size, and tens of thousands of positive inputs would add that up.
    hidden = jax.nn.standardize(hidden.reshape(hidden.shape[0], -1), epsilon=1e-6)
    return hidden * (REFERENCE_WIDTH / hidden.shape[1]) ** 0.5
