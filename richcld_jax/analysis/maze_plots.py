"""Pictures of a maze."""

import numpy as np
from jax.typing import ArrayLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from richcld_jax.envs.layout import Layout


def panels(rows: int = 1, columns: int = 1, inches: float = 3.2) -> tuple[Figure, np.ndarray]:
    """A figure with a grid of square axes. It needs no display."""
    figure = Figure(figsize=(inches * columns, inches * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def draw_walls(axes: Axes, walls: ArrayLike) -> None:
    for wall in np.asarray(walls):
        axes.plot(wall[::2], wall[1::2], color="black", linewidth=3.5, solid_capstyle="projecting")
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal")


def draw_task(axes: Axes, layout: Layout) -> None:
    """The walls, and the goal if there is one."""
    draw_walls(axes, layout.walls)
    if layout.goal is not None:
        axes.add_patch(Circle(tuple(np.asarray(layout.goal)), float(layout.goal_radius), fill=False, color="tab:red"))


def draw_clusters(axes: Axes, walls: ArrayLike, positions: np.ndarray, clusters: np.ndarray) -> None:
    """A panel of the paper's Figure 1: positions, coloured by the cluster of their latent."""
    axes.scatter(positions[:, 0], positions[:, 1], c=clusters, cmap="tab20", vmin=0, vmax=19, s=7, linewidths=0)
    draw_walls(axes, walls)
