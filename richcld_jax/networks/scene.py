"""The default decoder for real images, which reads the shapes of a frame's coloured regions beside its pixels."""

from typing import NamedTuple

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Decoder
from richcld_jax.networks.matmul import matmul
from richcld_jax.options import inherited, option

PATCH, PATCHES_A_SIDE = 2, 3
CELL = PATCH * PATCHES_A_SIDE


class SceneFeatures(NamedTuple):
    """What `data.scene.SceneScaling` makes of a stack. Each part has the newest frame, then each change before it."""

    patches: Float[Array, "batch cells patches stack*values"]
    shapes: Float[Array, "batch stack moments"]
    waves: Float[Array, "batch stack cosines"]  # for the adversary and the report; the decoder has the pixels


class Scene(Decoder):
    """Two strided convolutions and the moments of coloured regions, joined by one hidden layer.

    A stride equals its kernel's size, so each convolution is one matrix product. The moments also reach the latent
    directly: they hold where a thing is and which way it points, however small it is and wherever it has never been.
    """

    latent_size: int = inherited(Decoder, "latent_size", 64)
    resolution: int = option(48, "Most pixels a side at which the decoder sees a frame.", least=CELL, most=512)
    colours: int = option(4, "Coloured regions whose position and shape are measured.", least=1, most=64)
    conv_channels: int = option(16, "Channels of the first convolution; the second has twice as many.", least=1)
    decoder_width: int = option(128, "Units in the decoder's hidden layer.", least=2)

    def seen_side(self, side: int) -> int:
        """How many pixels a frame's side becomes: whole cells, and exactly half if that is near, which blurs least.

        >>> [Scene().seen_side(side) for side in (20, 64, 84, 96, 128)]
        [18, 48, 42, 48, 48]
        """
        is_halved = side % (2 * CELL) == 0 and 0.85 * self.resolution <= side / 2 <= self.resolution
        return max(1, (side // 2 if is_halved else min(side, self.resolution)) // CELL) * CELL

    @nn.compact
    def __call__(self, features: SceneFeatures) -> Float[Array, "batch latent"]:
        if not isinstance(features, SceneFeatures):
            raise InputError("Scene takes images from a dataset that `richcld_jax.objectives.condense` has prepared")
        batch, cells = features.patches.shape[:2]
        shapes = features.shapes.reshape(batch, -1)
        hidden = self.convolve("patches", features.patches, self.conv_channels).reshape(batch, cells, -1)
        hidden = self.convolve("cells", hidden, 2 * self.conv_channels).reshape(batch, -1)
        hidden = nn.Dense(self.decoder_width, name="from_cells")(hidden)
        hidden += nn.Dense(self.decoder_width, use_bias=False, name="from_shapes")(shapes)
        hidden = nn.relu(jax.nn.standardize(hidden, epsilon=1e-6))
        direct = nn.Dense(self.latent_size, use_bias=False, name="direct")(shapes)
        return nn.Dense(self.latent_size, name="project")(hidden) + direct / 2

    def convolve(self, name: str, windows: Float[Array, "*windows inputs"], channels: int) -> Array:
        kernel = self.param(f"{name}_kernel", nn.initializers.he_normal(), (windows.shape[-1], channels))
        return nn.relu(matmul(windows, kernel) + self.param(f"{name}_bias", nn.initializers.zeros, (channels,)))
