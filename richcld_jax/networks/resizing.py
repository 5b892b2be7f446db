"""Shrinking images. The reader on the host and a loaded decoder on the device share this code, so they agree."""

from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped


def shrink(images: Shaped[Any, "*batch height width channels"], size: tuple[int, ...]) -> Float[Any, "..."]:
    """Images of the height and width in `size`, each pixel the mean of the area that it covers. NumPy or JAX.

    >>> [round(float(each), 2) for each in shrink(np.arange(6).reshape(2, 3, 1), (1, 2)).ravel()]
    [1.83, 3.17]
    """
    *batch, height, width, channels = images.shape
    rows = area_weights(height, size[0]) @ images.reshape(-1, height, width * channels).astype(np.float32)
    return (rows.reshape(-1, width * channels) @ area_weights(width, size[1], channels).T).reshape(
        *batch, *size[:2], channels
    )


@lru_cache(maxsize=8)
def area_weights(old: int, new: int, channels: int = 1) -> Float[np.ndarray, "new*channels old*channels"]:
    """The share that each old pixel has in each new one."""
    covered = np.clip(np.linspace(0, old, new + 1)[:, None] - np.arange(old), 0, 1)
    # Multiplying the channels by an identity costs far less than moving them out of the way.
    return np.kron(np.diff(covered, axis=0) * new / old, np.eye(channels)).astype(np.float32)
