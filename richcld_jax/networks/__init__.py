"""Decoders, Lipschitz heads and augmentation."""

from richcld_jax.networks.conv import Conv
from richcld_jax.networks.decoders import MLP, Decoder, Small, decode
from richcld_jax.networks.heads import Head
from richcld_jax.networks.mixer import Mixer

__all__ = ["MLP", "Conv", "Decoder", "Head", "Mixer", "Small", "decode"]
