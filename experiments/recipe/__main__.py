"""The default maze run, and the same with one departure from the paper undone at a time.

python -m experiments.recipe --out=DIR [--variants=defaults,nolipschitz] [-- MORE_FLAGS_FOR_RICHCLD]
"""

from pathlib import Path

from absl import app, flags

from experiments import common
from experiments.recipe.variants import ABLATIONS
from richcld_jax.analysis.maze_scores import SCORES

VARIANTS = {
    "defaults": [],
    **ABLATIONS,
    "four_times_longer": ["--iterations=160", "--threshold=0"],
    "mixer": ["--decoder=mixer"],
}
CHOSEN = flags.DEFINE_list("variants", ",".join(VARIANTS), "Variants to run.")


def main(argv: list[str]) -> None:
    table = []
    for variant in CHOSEN.value:
        for layout in common.LAYOUT_NAMES.value:
            arguments = "maze", f"--layout={layout}", *VARIANTS[variant], *argv[1:]
            results = list(map(common.metrics, common.sweep(f"{variant}/{Path(layout).stem}", *arguments)))
            table.append([variant, layout, *(common.spread(result[name] for result in results) for name in SCORES)])
    common.write_table(["Variant", "Layout", *SCORES], table)


if __name__ == "__main__":
    app.run(main)
