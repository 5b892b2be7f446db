"""Signs that training worked, for data with no ground truth."""

import numpy as np
from jaxtyping import Float, Int, Shaped
from matplotlib.figure import Figure
from scipy import spatial, stats

QUERIES = 6
NEIGHBOURS = 7


def effective_rank(latents: Float[np.ndarray, "points latent"]) -> float:
    """The exponential of the entropy of the singular values (Roy and Vetterli, 2007); 0 if all latents are equal.

    >>> round(effective_rank(np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])), 6)
    2.0
    """
    offsets = np.asarray(latents, float) - latents[0]
    values = np.linalg.svd(offsets - offsets.mean(axis=0), compute_uv=False)
    return float(np.exp(stats.entropy(values))) if values.any() else 0.0


def nearest_neighbours(latents: Float[np.ndarray, "points latent"]) -> Int[np.ndarray, "queries neighbours"]:
    """For each of the first few points: itself, then the others nearest to it."""
    distances = spatial.distance.cdist(latents[:QUERIES], latents)
    np.fill_diagonal(distances, -1)
    return np.argsort(distances, axis=1, kind="stable")[:, : NEIGHBOURS + 1]


def neighbours_figure(frames: Shaped[np.ndarray, "queries neighbours ..."]) -> Figure:
    """A row for each query, whose frame comes first. Vectors are drawn as bars."""
    rows, columns = frames.shape[:2]
    figure = Figure(figsize=(1.3 * columns, 1.3 * rows + 0.3), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=frames.ndim == 3)
    low, high = float(frames.min()), float(frames.max())
    for axes, frame in zip(grid.flat, frames.reshape(-1, *frames.shape[2:]), strict=True):
        if frame.ndim == 1:
            axes.stairs(frame, fill=True)
        else:
            image = (frame - low) / (high - low or 1)
            axes.imshow(image[..., -3:] if image.shape[-1] % 3 == 0 else image.mean(axis=-1), "gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[])
    for rank, axes in enumerate(grid[0]):
        axes.set_title(f"neighbour {rank}" if rank else "observation", fontsize=9)
    return figure
