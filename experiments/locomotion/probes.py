"""How much of the true state a latent holds."""

import numpy as np
from jaxtyping import Float
from sklearn.linear_model import LinearRegression


def linear_probe(latents: Float[np.ndarray, "points latent"], targets: Float[np.ndarray, "points size"]) -> float:
    """The mean R^2 of the targets' columns, for a linear fit on the first half of the points and tested on the second.

    >>> latents = np.arange(8.0)[:, None]
    >>> round(linear_probe(latents, 3 * latents + 1), 6)
    1.0
    """
    half = len(latents) // 2
    fit = LinearRegression().fit(np.asarray(latents[:half], float), targets[:half])
    return float(fit.score(np.asarray(latents[half:], float), targets[half:]))
