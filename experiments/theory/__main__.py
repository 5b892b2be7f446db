"""The paper's theory on small problems: one picture, and its figures in `metrics.json`.

python -m experiments.theory --out=DIR [--parts=golf,counterexample]
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags, logging
from matplotlib.axes import Axes

from experiments.theory.decoding import rates, selection
from experiments.theory.exploring import criee, golf, lower_bound
from richcld_jax.analysis.maze_plots import panels
from richcld_jax.theory.counterexample import gaps


def counterexample(axes: Axes) -> dict[str, Any]:
    distances = np.logspace(-1, -6, 6)
    found = list(map(gaps, distances))
    for name, style in zip(found[0], ("-", "--", "-"), strict=True):
        axes.loglog(distances, [each[name] for each in found], style, label=name)
    axes.set(xlabel="distance between the states", ylabel="difference of their predictions", title="Proposition 4.1")
    axes.legend()
    return {
        "counterexample_gap": min(found[-1]["inverse"], found[-1]["contrastive"]),
        "backup_lipschitz_constant": max(each["backup"] / step for each, step in zip(found, distances, strict=True)),
    }


PARTS = {part.__name__: part for part in (selection, rates, counterexample, golf, lower_bound, criee)}
OUT = flags.DEFINE_string("out", None, "Folder for the results.", required=True)
CHOSEN = flags.DEFINE_list("parts", ",".join(PARTS), "Parts to run.")
flags.register_validator("parts", lambda names: names and set(names) <= PARTS.keys(), f"choose from {', '.join(PARTS)}")


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    out, metrics = Path(OUT.value), dict[str, Any]()
    out.mkdir(parents=True, exist_ok=True)
    figure, grid = panels(-(-len(CHOSEN.value) // 3), min(len(CHOSEN.value), 3), inches=3.8)
    for name, axes in zip(CHOSEN.value, grid.flat, strict=False):
        print(f"Running {name}.", file=sys.stderr)
        metrics |= PARTS[name](axes)
        (out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    figure.savefig(out / "theory.png", dpi=90)
    print(json.dumps(metrics))


if __name__ == "__main__":
    app.run(main)
