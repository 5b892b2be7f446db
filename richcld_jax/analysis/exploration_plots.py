"""Pictures of an exploration run."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from richcld_jax.analysis.maze_plots import draw_task, panels
from richcld_jax.envs.layout import Layout

CELLS = 40


def curves_figure(rows: Sequence[Mapping[str, float]]) -> Figure:
    """How much of the latent space has been seen, and how well the greedy policy does, round by round."""
    figure, [pair] = panels(columns=2)
    for axes, name in zip(pair, ("balls", "success_rate" if "success_rate" in rows[0] else "mean_return"), strict=True):
        axes.plot([row["episodes"] for row in rows], [row[name] for row in rows], marker=".")
        axes.set(xlabel="episodes", ylabel=name.replace("_", " "))
    return figure


def maze_figure(
    layout: Layout,
    visits: Float[np.ndarray, "episodes steps 2"],
    positions: Float[np.ndarray, "points 2"],
    values: Float[np.ndarray, "points"],
    paths: Float[np.ndarray, "paths steps 2"],
) -> Figure:
    """Coverage over time, the value map, and the greedy policy's paths."""
    figure, [(coverage, value_map, routes)] = panels(columns=3, inches=3.8)
    first_visit = np.full((CELLS, CELLS), np.inf)
    columns, rows = np.moveaxis(np.minimum(visits * CELLS, CELLS - 1).astype(int), -1, 0)
    np.minimum.at(first_visit, (rows, columns), np.arange(1, len(visits) + 1)[:, None])
    image = coverage.imshow(np.ma.masked_invalid(first_visit), origin="lower", extent=(0, 1, 0, 1))
    figure.colorbar(image, location="bottom", label="episode of the first visit")
    dots = value_map.scatter(*positions.T, c=values, s=9, linewidths=0, cmap="magma")
    figure.colorbar(dots, location="bottom", label="value at the first step")
    routes.plot(*paths.T, color="tab:blue", alpha=0.3, linewidth=1)
    routes.set_xlabel("paths of the greedy policy")
    for axes in (coverage, value_map, routes):
        draw_task(axes, layout)
    return figure
