"""A picture of observations beside those that are nearest to them in the latent."""

import numpy as np
from jaxtyping import Float, Int, Shaped
from matplotlib.figure import Figure
from scipy import spatial

QUERIES = 6
NEIGHBOURS = 7


def nearest_neighbours(latents: Float[np.ndarray, "points latent"]) -> Int[np.ndarray, "queries neighbours"]:
    """For each of the first few points: itself, then the others nearest to it."""
    distances = spatial.distance.cdist(latents[:QUERIES], latents)
    np.fill_diagonal(distances, -1)
    return np.argsort(distances, axis=1, kind="stable")[:, : NEIGHBOURS + 1]


def neighbours_figure(stacks: Shaped[np.ndarray, "queries neighbours stack ..."]) -> Figure:
    """A row for each query, which comes first. Vectors are drawn as bars.

    Where frames are stacked, a second row shows the motion: red where the stack brightens and blue where it darkens.
    """
    queries, columns, stack = stacks.shape[:3]
    lines = 1 + (stack > 1)
    figure = Figure(figsize=(1.3 * columns, 1.3 * queries * lines + 0.3), layout="constrained")
    grid = figure.subplots(queries * lines, columns, squeeze=False, sharey="row" if stacks.ndim == 4 else False)
    low, high = float(stacks.min()), float(stacks.max())
    changes = stacks[:, :, -1].astype(float) - stacks[:, :, 0]
    for query, column in np.ndindex(queries, columns):
        axes, frame, change = grid[query * lines :, column], stacks[query, column, -1], changes[query, column]
        if frame.ndim == 1:
            axes[0].stairs(frame, fill=True)
        else:
            image = (frame - low) / (high - low or 1)
            axes[0].imshow(image[..., -3:] if image.shape[-1] % 3 == 0 else image.mean(axis=-1), "gray", vmin=0, vmax=1)
        if stack > 1 and frame.ndim == 1:
            axes[1].stairs(change, fill=True, color="tab:red")
        elif stack > 1:
            limit = np.abs(changes[query].mean(axis=-1)).max() or 1
            axes[1].imshow(change.mean(axis=-1), "RdBu_r", vmin=-limit, vmax=limit)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    for axes in grid[1::2, 0] if stack > 1 else ():
        axes.set_ylabel("motion", fontsize=9)
    for rank, axes in enumerate(grid[0]):
        axes.set_title(f"neighbour {rank}" if rank else "observation", fontsize=9)
    return figure
