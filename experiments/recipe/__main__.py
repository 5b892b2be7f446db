"""`richcld maze` over layouts and seeds: with its defaults, unconstrained, for longer, and with the Mixer.

python -m experiments.recipe --out=DIR [--variants=defaults,nolipschitz] [-- MORE_FLAGS_FOR_RICHCLD]
"""

from pathlib import Path

from absl import app, flags

from experiments import common
from richcld_jax.analysis.maze_scores import SCORES

VARIANTS = {
    "defaults": [],
    "nolipschitz": ["--nolipschitz"],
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
