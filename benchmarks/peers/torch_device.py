"""PyTorch on JAX's device, and at its precision."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
import torch
from jax.typing import ArrayLike

DEVICE = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")
# JAX multiplies float32 matrices in TF32 on a GPU, so the peers do too.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True


def tensor(array: ArrayLike) -> torch.Tensor:
    return torch.tensor(np.asarray(array), device=DEVICE)


def finish() -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()


def fused_adam(parameters: Iterable[Any], learning_rate: float, weight_decay: float = 0.0) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        parameters, learning_rate, weight_decay=weight_decay, fused=True, capturable=DEVICE.type == "cuda"
    )


def capture(step: Callable[[], object]) -> Callable[[], object]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay
