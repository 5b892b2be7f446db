"""The paper's Figure 3: 20,000 of the 500,000 offline transitions, in the true state space.

python -m experiments.figure3 --out=DIR
"""

from pathlib import Path

import jax
import numpy as np
from absl import app, flags
from matplotlib.collections import LineCollection

from richcld_jax.analysis.maze_plots import draw_walls, panels
from richcld_jax.envs import Maze, load_layout
from richcld_jax.envs.maze_data import random_walks

OUT = flags.DEFINE_string("out", None, "Folder for the figure.", required=True)
LAYOUT = flags.DEFINE_string("layout", "spiral", "A layout's name or file.")


def main(_: list[str]) -> None:
    layout = load_layout(LAYOUT.value)
    walks = np.asarray(
        jax.jit(lambda key: random_walks(key, Maze(), layout, 500_000).states.position)(jax.random.key(0))
    )
    steps = np.stack([walks[:, :-1], walks[:, 1:]], axis=2).reshape(-1, 2, 2)
    shown = np.random.default_rng(0).choice(steps, 20_000, replace=False)
    figure, [[axes]] = panels(inches=5)
    axes.add_collection(LineCollection(list(shown), linewidths=0.2, alpha=0.25))
    axes.scatter(*shown[:, 0].T, s=1, color="tab:orange", linewidths=0, zorder=2)
    draw_walls(axes, layout.walls)
    Path(OUT.value).mkdir(parents=True, exist_ok=True)
    figure.savefig(Path(OUT.value, "figure3.png"), dpi=120)


if __name__ == "__main__":
    app.run(main)
