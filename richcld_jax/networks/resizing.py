"""Shrinking images. The reader on the host and a loaded decoder on the device share this code, so they agree."""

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
    # Multiplying the channels by an identity costs far less than moving them out of the way.
    across = np.kron(area_weights(width, size[1]).T, np.eye(channels, dtype=np.float32))
    return (rows.reshape(-1, width * channels) @ across).reshape(*batch, *size[:2], channels)


def area_weights(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """The share that each old pixel has in each new one."""
    covered = np.clip(np.linspace(0, old, new + 1)[:, None] - np.arange(old), 0, 1)
    return (np.diff(covered, axis=0) * new / old).astype(np.float32)
