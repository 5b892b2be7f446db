"""The decoders and the heads in PyTorch, made from our weights, in the layouts that PyTorch runs fastest."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers.torch_device import tensor
from richcld_jax.networks import Conv, Head, Mixer
from richcld_jax.networks.conv import REFERENCE_WIDTH, STRIDES


def torch_decoder(decoder: Any, params: Any) -> nn.Module:
    return TorchConv(params) if isinstance(decoder, Conv) else TorchMixer(decoder, params)


class TorchConv(nn.Module):
    """Channels come last in memory, as oneDNN and cuDNN prefer."""

    def __init__(self, params: Any) -> None:
        super().__init__()
        kernels = (tensor(params[f"kernel_{layer}"]).permute(3, 2, 0, 1) for layer in range(len(STRIDES)))
        self.kernels = nn.ParameterList(kernel.contiguous(memory_format=torch.channels_last) for kernel in kernels)
        self.biases = nn.ParameterList(tensor(params[f"bias_{layer}"]) for layer in range(len(STRIDES)))
        self.weights, self.bias = (nn.Parameter(tensor(params["Dense_0"][name])) for name in ("kernel", "bias"))

    def forward(self, images: Tensor) -> Tensor:
        # A CPU is a fifth faster on 32 images at a time.
        hidden = self.features(images) if images.is_cuda else torch.cat([*map(self.features, images.split(32))])
        return torch.addmm(self.bias, hidden, self.weights, alpha=(REFERENCE_WIDTH / hidden.shape[1]) ** 0.5)

    def features(self, images: Tensor) -> Tensor:
        hidden = images.permute(0, 3, 1, 2)
        for kernel, bias, stride in zip(self.kernels, self.biases, STRIDES, strict=True):
            hidden = functional.conv2d(hidden, kernel, bias, stride).relu_()
        return standardise(hidden.permute(0, 2, 3, 1).flatten(1))


class TorchMixer(nn.Module):
    """Patches come first, so that neither kind of mixing needs a transpose.

    GELU is exact here, which PyTorch computes faster than the tanh form that Flax uses.
    """

    def __init__(self, mixer: Mixer, params: Any) -> None:
        super().__init__()
        self.side, self.depth = mixer.patch_size, mixer.mixer_layers
        self.layers: Any = nn.ModuleDict()
        for name, layer in params.items():
            weight = tensor(layer["kernel"].T if "patches" in name else layer["kernel"])
            self.layers[name] = linear = nn.Linear(*weight.shape[::-1])
            linear.weight, linear.bias = nn.Parameter(weight.contiguous()), nn.Parameter(tensor(layer["bias"]))

    def forward(self, images: Tensor) -> Tensor:
        batch, height, width, channels = images.shape
        patches = images.reshape(batch, height // self.side, self.side, width // self.side, self.side * channels)
        tokens = self.layers.embed(patches.permute(1, 3, 0, 2, 4).reshape(-1, batch, self.side**2 * channels))
        for layer in range(self.depth):
            first, second = self.layers[f"from_patches_{layer}"], self.layers[f"to_patches_{layer}"]
            hidden = functional.gelu(torch.addmm(first.bias[:, None], first.weight, standardise(tokens).flatten(1)))
            tokens = tokens + torch.addmm(second.bias[:, None], second.weight, hidden).view_as(tokens)
            first, second = self.layers[f"from_channels_{layer}"], self.layers[f"to_channels_{layer}"]
            tokens = tokens + second(functional.gelu(first(standardise(tokens))))
        return self.layers.project(standardise(tokens).mean(0))


def standardise(tokens: Tensor) -> Tensor:
    return functional.layer_norm(tokens, tokens.shape[-1:], eps=1e-6)


class TorchHeads(nn.Module):
    """A stack of orthogonal heads, run as batched matrix products."""

    def __init__(self, heads: Head) -> None:
        super().__init__()
        self.hidden_weights = nn.Parameter(tensor(heads.hidden_weights).mT.contiguous())
        self.hidden_bias = nn.Parameter(tensor(heads.hidden_bias[:, None]))
        self.output_weights = nn.Parameter(tensor(heads.output_weights))
        self.output_bias = nn.Parameter(tensor(heads.output_bias[:, None]))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs), or one such array for each head, to (heads, batch, outputs)."""
        hidden = torch.baddbmm(self.hidden_bias, inputs.expand(len(self.hidden_bias), -1, -1), self.hidden_weights)
        return torch.baddbmm(self.output_bias, hidden.abs(), self.output_weights.mT)

    @torch.no_grad()
    def project(self) -> None:
        for weights in (self.hidden_weights, self.output_weights):
            is_wide = weights.shape[1] <= weights.shape[2]
            gram = weights @ weights.mT if is_wide else weights.mT @ weights
            root = (3 / torch.linalg.matrix_norm(gram, torch.inf, keepdim=True)).clamp_(max=1).sqrt_()
            step = gram.mul_(-0.5 * root**3)
            step.diagonal(dim1=1, dim2=2).add_(1.5 * root[:, 0])
            weights.copy_(step @ weights if is_wide else weights @ step)
