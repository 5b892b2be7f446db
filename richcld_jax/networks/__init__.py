"""Decoders, Lipschitz heads and augmentation."""

from richcld_jax.networks.conv import Conv
from richcld_jax.networks.decoders import MLP, Decoder, Identity, Small, decode
from richcld_jax.networks.dense import Perceptron
from richcld_jax.networks.heads import Head
from richcld_jax.networks.mapped import Mapped
from richcld_jax.networks.mixer import Mixer
from richcld_jax.networks.scene import Scene

__all__ = ["MLP", "Conv", "Decoder", "Head", "Identity", "Mapped", "Mixer", "Perceptron", "Scene", "Small", "decode"]
