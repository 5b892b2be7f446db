"""CRIEE on the mazes with a learned, a true-state and a random decoder, beside uniform play.

python -m experiments.exploration --out=DIR [-- MORE_FLAGS_FOR_RICHCLD]
"""

from pathlib import Path

import jax
import numpy as np
from absl import app, flags

from experiments import common
from richcld_jax.analysis.maze_plots import panels
from richcld_jax.envs.rollouts import rollouts, uniform_policy
from richcld_jax.runs.worlds import Task

DECODERS = {
    "learned": [],
    "true_state": ["--decoder=experiments.exploration.decoders:TruePosition", "--round_iterations=0"],
    "random": ["--round_iterations=0"],
}
CHOSEN = flags.DEFINE_list("decoders", ",".join(DECODERS), "Decoders to compare.")
EPISODES = flags.DEFINE_integer("episodes", 3000, "The budget of each run.")
TARGET, HORIZON = 0.9, 40


def reached_at(rows: list[dict[str, float]]) -> str:
    """The episodes after which success first meets the target."""
    return next((str(row["episodes"]) for row in rows if row["success_rate"] >= TARGET), "no")


def solved_from(rows: list[dict[str, float]]) -> str:
    """The episodes after which success never again falls below the target."""
    last_miss = max((number for number, row in enumerate(rows) if row["success_rate"] < TARGET), default=-1)
    return str(rows[last_miss + 1]["episodes"]) if last_miss + 1 < len(rows) else "no"


def uniform_success(layout: str) -> float:
    world = Task(layout=layout).world(HORIZON)
    policy, episodes = uniform_policy(world.env, world.params), EPISODES.value * len(common.SEEDS.value)
    play = jax.jit(
        lambda key: rollouts(world.env, world.params, policy, key, episodes, HORIZON).rewards.sum() / episodes
    )
    return float(play(jax.random.key(0)))


def main(argv: list[str]) -> None:
    figure, [line] = panels(columns=len(common.LAYOUT_NAMES.value))
    table = []
    for layout, axes in zip(common.LAYOUT_NAMES.value, line, strict=True):
        for name in CHOSEN.value:
            arguments = "explore", f"--layout={layout}", f"--episodes={EPISODES.value}", *DECODERS[name], *argv[1:]
            runs = common.sweep(f"{name}/{Path(layout).stem}", *arguments)
            histories = list(map(common.history, runs))
            success = np.array([[row["success_rate"] for row in rows] for rows in histories])
            episodes = [row["episodes"] for row in histories[0]]
            axes.plot(episodes, success.mean(axis=0), label=name.replace("_", " "))
            axes.fill_between(episodes, success.min(axis=0), success.max(axis=0), alpha=0.2)
            moments = (", ".join(map(moment, histories)) for moment in (reached_at, solved_from))
            table.append([layout, name, common.spread(success[:, -1]), *moments])
        chance = uniform_success(layout)
        table.append([layout, "uniform play", f"{chance:.4f}", "", ""])
        axes.axhline(chance, color="grey", linestyle=":", label="uniform play")
        axes.set(title=Path(layout).stem, xlabel="episodes", ylim=(-0.03, 1.03))
    line[0].set_ylabel("success rate")
    figure.legend(*line[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(Path(common.OUT.value, "exploration.png"), dpi=100)
    header = ["Layout", "Decoder", "Final success", f"Reaches {TARGET} at (episodes, by seed)", "Holds it from"]
    common.write_table(header, table)


if __name__ == "__main__":
    app.run(main)
