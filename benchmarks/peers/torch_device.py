"""PyTorch on JAX's device, and at its precision."""

import jax
import numpy as np
import torch
from jax.typing import ArrayLike

DEVICE = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")
# JAX multiplies float32 matrices in TF32 on a GPU, so the peers do too.
torch.backends.cuda.matmul.allow_tf32 = True


def tensor(array: ArrayLike) -> torch.Tensor:
    return torch.tensor(np.asarray(array), device=DEVICE)


def finish() -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
