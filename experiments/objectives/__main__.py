"""Objectives by layouts by observations at equal training time, a race against PCLaSt, and BCRL.C's ablations.

python -m experiments.objectives --out=DIR [--parts=table,race,ablations]
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path

import jax
import numpy as np
from absl import app, flags, logging

from experiments import common
from experiments.equal_time import parsed, seconds_per_iteration
from experiments.objectives.ablations import ABLATIONS
from richcld_jax.analysis.maze_plots import draw_clusters, panels
from richcld_jax.analysis.maze_scores import SCORES, MazeScorer
from richcld_jax.cli.training import build_objective
from richcld_jax.data.store import Transitions
from richcld_jax.envs import load_layout, maze_transitions
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.networks import Small, decode
from richcld_jax.networks.front_end import split_front_end, waves_of
from richcld_jax.objectives import BCRL, Objective
from richcld_jax.objectives.condensing import condense
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.maze import MazeRun, maze_keys, scored_points

COMPARED = "bcrl", "pclast", "contrastive", "inverse", "random"
ENTRIES = {name: [f"--objective={name}"] for name in COMPARED} | ABLATIONS
ENTRIES["bcrl"] = ["--threshold=0"]
for name in ("inverse", "pclast"):  # one frame shows the whole state of a maze, and a single step then does best
    ENTRIES[name].append("--most_gap=1")
ENTRIES["bcrl_control"] = ["--threshold=0", f"--flagfile={Path(__file__).with_name('distractors.flags')}"]
# The time allowed, in runs of BCRL.C of the default length, and the transitions to learn from.
LENGTHS, TRANSITIONS = {"pixel": 1, "blob": 1, "distractors": 2}, {"pixel": 500_000}
RACERS, RACE_LENGTHS = ("bcrl", "pclast"), (0.125, 0.25, 0.5, 1, 2, 4)

PARTS = flags.DEFINE_list("parts", "table,race,ablations", "Parts to run.")
OBSERVATIONS = flags.DEFINE_list("observations", ",".join(CAMERAS), "Observations of the table.")
ITERATIONS = flags.DEFINE_integer("iterations", MazeRun.iterations, "BCRL.C's iterations, which set everyone's time.")


@dataclass
class Cell:
    """One layout, observation and seed. Its data is made only if a result is missing."""

    layout: str
    observation: str
    seed: int

    @cached_property
    def problem(self) -> tuple[Transitions, np.ndarray, jax.Array, MazeScorer]:
        layout, camera = load_layout(self.layout), CAMERAS[self.observation]
        data = maze_transitions(maze_keys(self.seed)[0], layout, camera, TRANSITIONS.get(self.observation, 100_000))
        positions, frames, scorer = scored_points(self.seed, layout, camera)
        data = condense(BCRL(), data)[1]
        views = data.observation_scaling(waves_of(Small(), frames))
        return data, positions, views, scorer

    def file(self, name: str, length: float) -> Path:
        return Path(common.OUT.value, self.observation, Path(self.layout).stem, f"{name}_{length:g}_{self.seed}.json")

    def scores(self, name: str, lengths: Sequence[float]) -> list[dict]:
        """The scores of an entry after each length of training."""
        if not self.file(name, lengths[-1]).exists():
            data, positions, views, scorer = self.problem
            pace, ours = self.pace(name), self.pace("bcrl")
            job = Job(self.objective(name), data, self.seed)
            for length in lengths:
                # An ablation runs as many iterations as the recipe, so that it differs in one thing only.
                iterations = max(1, round(length * ITERATIONS.value * (1 if name in ABLATIONS else ours / pace)))
                run_jobs([job], iterations, Host(progress=False))
                found = scorer(decode(self.objective(name).network, job.state.params, views))
                result = found.figures | {"iterations": len(job.rows), "seconds": len(job.rows) * pace}
                self.file(name, length).parent.mkdir(parents=True, exist_ok=True)
                np.savez(self.file(name, length).with_suffix(".npz"), positions=positions, clusters=found.clusters)
                self.file(name, length).write_text(json.dumps(result))
        return [json.loads(self.file(name, length).read_text()) for length in lengths]

    def objective(self, name: str) -> Objective:
        objective = build_objective(parsed(ENTRIES[name]))
        return objective.replace(decoder=split_front_end(objective.decoder)[1])

    def pace(self, name: str) -> float:
        record = Path(common.OUT.value, self.observation, f"{name}_seconds.json")
        return seconds_per_iteration(lambda: (self.objective(name), self.problem[0]), record)


def cells(observation: str) -> Iterator[Cell]:
    return (Cell(layout, observation, int(seed)) for layout in common.LAYOUT_NAMES.value for seed in common.SEEDS.value)


def compare(observation: str, names: Sequence[str], length: float) -> list[list[str]]:
    """A row for each entry and layout, and their picture."""
    layouts, results = common.LAYOUT_NAMES.value, dict[tuple[str, str], list]()
    for cell in cells(observation):
        for name in names:
            results.setdefault((name, cell.layout), []).extend(cell.scores(name, [length]))
    figure, grid = panels(len(layouts), len(names), inches=2.2)
    for (layout, name), axes in zip(product(layouts, names), grid.flat, strict=True):
        with np.load(
            Cell(layout, observation, int(common.SEEDS.value[0])).file(name, length).with_suffix(".npz")
        ) as saved:
            draw_clusters(axes, load_layout(layout).walls, saved["positions"], saved["clusters"])
        axes.set_title(name if layout == layouts[0] else "", fontsize=10)
    figure.savefig(Path(common.OUT.value, f"{'ablations' if names[-1] in ABLATIONS else observation}.png"), dpi=70)
    return [[observation, name, layout, *summary(results[name, layout])] for name, layout in product(names, layouts)]


def summary(results: Sequence[dict]) -> list[str]:
    seconds = f"{np.mean([result['seconds'] for result in results]):.1f}"
    return [seconds, *(common.mean_and_errors(result[score] for result in results) for score in SCORES)]


def race() -> list[list[str]]:
    results: dict[tuple[str, str], list] = {}
    for cell in cells("pixel"):
        for name in RACERS:
            results.setdefault((name, cell.layout), []).append(cell.scores(name, RACE_LENGTHS))
    return [["pixel", *key, *summary(moment)] for key in sorted(results) for moment in zip(*results[key], strict=True)]


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    common.pin("", {"iterations": ITERATIONS.value})
    # The race passes through the table's length, so the table can reuse its runs.
    raced, rows = race() if "race" in PARTS.value else [], []
    for observation in OBSERVATIONS.value if "table" in PARTS.value else ():
        names = [*COMPARED, *["bcrl_control"] * bool(CAMERAS[observation].distractors)]
        rows += compare(observation, names, LENGTHS[observation])
    rows += raced
    rows += compare("pixel", ["bcrl", *ABLATIONS], 1) if "ablations" in PARTS.value else []
    common.write_table(["Observation", "Objective", "Layout", "Seconds", *SCORES], rows)


if __name__ == "__main__":
    app.run(main)
