"""The paper's Figure 1: clusters of the latent on each maze, with and without the Lipschitz constraint.

python -m experiments.figure1 --out=DIR [-- MORE_FLAGS_FOR_RICHCLD]
"""

from pathlib import Path

import numpy as np
from absl import app, flags

from experiments import common
from richcld_jax.analysis.maze_plots import draw_clusters, panels
from richcld_jax.analysis.maze_scores import SCORES, cluster
from richcld_jax.envs import load_layout

FILES = {"bcrl": ["table1"], "baseline": ["table1", "baseline"], "literal": ["table1", "literal"]}
ROWS = flags.DEFINE_list("rows", "bcrl,baseline", f"Rows of the figure, from {', '.join(FILES)}.")
flags.FLAGS.set_default("seeds", "0")


def main(argv: list[str]) -> None:
    figure, grid = panels(len(ROWS.value), len(common.LAYOUT_NAMES.value))
    table = []
    for row, line in zip(ROWS.value, grid, strict=True):
        files = [f"--flagfile={Path(__file__).with_name(name)}.flags" for name in FILES[row]]
        line[0].set_ylabel(row)
        for layout, axes in zip(common.LAYOUT_NAMES.value, line, strict=True):
            runs = common.sweep(f"{row}/{Path(layout).stem}", "maze", *files, f"--layout={layout}", *argv[1:])
            table.append([row, layout, *(common.spread(common.metrics(run)[name] for run in runs) for name in SCORES)])
            with np.load(runs[0] / "embedding.npz") as embedding:
                draw_clusters(axes, load_layout(layout).walls, embedding["positions"], cluster(embedding["latents"]))
    figure.savefig(Path(common.OUT.value, "figure1.png"), dpi=80)
    common.write_table(["Recipe", "Layout", *SCORES], table)


if __name__ == "__main__":
    app.run(main)
