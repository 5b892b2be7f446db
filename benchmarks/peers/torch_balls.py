"""Ball counts and the linear pseudobackup in PyTorch."""

import torch
from torch import Tensor

from benchmarks.peers.torch_device import DEVICE, finish

BLOCK = 2**18 if DEVICE.type == "cuda" else 2048


def torch_backup(
    centres: Tensor, latents: Tensor, actions: Tensor, values: Tensor, action_count: int
) -> tuple[Tensor, Tensor]:
    offsets = centres.square().sum(1) / -2
    states = torch.cat([torch.addmm(offsets, block, centres.T).max(1).indices for block in latents.split(BLOCK)])
    pairs, size = states * action_count + actions, len(centres) * action_count
    counts = torch.bincount(pairs, minlength=size)
    means = torch.bincount(pairs, values, size) / counts.clamp(min=1)
    finish()
    return counts, means
