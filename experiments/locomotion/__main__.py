"""Figure 2: TD3-BC on frozen decoders in cheetah-run and walker-walk.

python -m experiments.locomotion --out=DIR --data=FOLDER [--preset=paper|reduced]

FOLDER holds a dataset for each task, under its name. One that is missing is collected.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from absl import app, flags, logging

from experiments import common
from experiments.equal_time import parsed, seconds_per_iteration
from richcld_jax.analysis.maze_plots import panels
from richcld_jax.cli.flag_files import expand_flagfiles
from richcld_jax.cli.training import build_objective
from richcld_jax.data.collected import read_origin
from richcld_jax.data.discovery import UNFINISHED
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.labels import read_labels
from richcld_jax.data.reading import read_episodes
from richcld_jax.objectives import Objective
from richcld_jax.objectives.condensing import condense
from richcld_jax.runs.collect import Collection, collect
from richcld_jax.runs.offline import ALGORITHMS, OfflineRun, offline
from richcld_jax.runs.probe import column_scores
from richcld_jax.runs.train import TrainRun, train
from richcld_jax.runs.trained import TrainedDecoder, load_decoder

# The decoder and the learner of each curve.
CURVES = {
    "bcrl": ("bcrl", "td3_bc"),
    "pclast": ("pclast", "td3_bc"),
    "random": ("random", "td3_bc"),
    "cloning": ("bcrl", "bc"),
    "true_state": (None, "td3_bc"),
}
TASKS, ROOT_JOINTS = ("cheetah-run", "walker-walk"), 3

DATA = flags.DEFINE_string("data", None, "Folder of the datasets.", required=True)
PRESET = flags.DEFINE_string("preset", "reduced", "paper, reduced, or a folder with the same four flag files.")
TASK_NAMES = flags.DEFINE_list("tasks", ",".join(TASKS), "Tasks to run.")
CHOSEN = flags.DEFINE_list("curves", ",".join(CURVES), "Curves to draw.")
QUALITY = flags.DEFINE_string("quality", "plain", "How a dataset that is collected here is drawn.")


def preset(*names: str) -> list[str]:
    return [f"--flagfile={Path(__file__).parent / PRESET.value / name}.flags" for name in names]


def recipe(name: str) -> tuple[TrainRun, Objective, bool]:
    """A decoder's run and objective, and whether the preset fixes how long it trains."""
    own = ["--objective=random", "--iterations=0"] if name == "random" else preset(name)
    given = parsed([*preset("decoder"), *own], TrainRun)
    return given.build(TrainRun), build_objective(given), given.given("iterations")


@dataclass
class Benchmark:
    """One task. Its frames are read only if a result is missing."""

    task: str

    @cached_property
    def source(self) -> Path:
        source = Path(DATA.value, self.task)
        if not source.exists() or (source / UNFINISHED).exists():
            collect(Collection(self.task, quality=QUALITY.value), source)
        quality = read_origin(source).get("quality", QUALITY.value)
        if QUALITY.present and quality != QUALITY.value:
            raise SystemExit(f"{source} was drawn with --quality={quality}: choose another --data")
        return source

    @cached_property
    def episodes(self) -> Episodes:
        return read_episodes(self.source)

    @property
    def is_collected(self) -> bool:
        return bool(read_origin(self.source))

    def folder(self, *names: object) -> Path:
        return Path(common.OUT.value, Path(PRESET.value).name, self.task, *map(str, names))

    def pace(self, name: str) -> float:
        run, objective, _ = recipe(name)
        return seconds_per_iteration(
            lambda: condense(objective, self.episodes.transitions(run.stack, max(run.shift, 0))),
            self.folder(f"{name}_seconds.json"),
        )

    def decoder(self, name: str, seed: int) -> TrainedDecoder:
        out = self.folder("decoders", name, f"seed_{seed}")
        if not (out / "metrics.json").exists():
            run, objective, is_fixed = recipe(name)
            if not is_fixed:
                seconds = recipe("bcrl")[0].iterations * self.pace("bcrl")
                run = replace(run, iterations=max(1, round(seconds / self.pace(name))))
            train(self.episodes, run, objective, seed=seed, out=out, data_flags={"data": self.source.resolve()})
        return load_decoder(out)

    def run(self, curve: str, seed: int) -> Path:
        (name, algorithm), out = CURVES[curve], self.folder(curve, f"seed_{seed}")
        if not (out / "metrics.json").exists():
            given = parsed([*preset("offline"), f"--task={self.task}"], OfflineRun, ALGORITHMS[algorithm], decoder="")
            learning = given.build(OfflineRun), given.build(ALGORITHMS[algorithm])
            if name:
                offline(self.episodes, self.decoder(name, seed), *learning, source=self.source, seed=seed, out=out)
            else:
                offline(read_episodes(self.source / "states"), None, *learning, source=self.source, seed=seed, out=out)
        return out

    def probes(self, name: str, seed: int) -> list[float]:
        """The R^2 of the joints' angles and of their velocities."""
        record = self.folder("decoders", name, f"seed_{seed}", "probes.json")
        if not record.exists():
            scores = column_scores(self.decoder(name, seed), self.episodes, read_labels(self.source, "physics_state"))
            record.write_text(json.dumps([half[ROOT_JOINTS:].mean() for half in np.split(scores["linear"], 2)]))
        return json.loads(record.read_text())

    def probe_cells(self, name: str | None, seeds: Sequence[int]) -> list[str]:
        if not (name and self.is_collected):
            return ["", ""]
        return list(map(common.mean_and_errors, zip(*(self.probes(name, seed) for seed in seeds), strict=True)))


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    common.pin(Path(PRESET.value).name, expand_flagfiles(preset("decoder", "bcrl", "pclast", "offline")))
    figure, [line] = panels(columns=len(TASK_NAMES.value), inches=4)
    seeds, table = list(map(int, common.SEEDS.value)), []
    for benchmark, axes in zip(map(Benchmark, TASK_NAMES.value), line, strict=True):
        label = f"{benchmark.task} ({'collected' if benchmark.is_collected else 'given'} data)"
        for curve in (curve for curve in CHOSEN.value if CURVES[curve][0] or benchmark.is_collected):
            runs = [benchmark.run(curve, seed) for seed in seeds]
            returns = np.array([[row["mean_return"] for row in common.history(run)] for run in runs])
            period = parsed(preset("offline"), OfflineRun, ALGORITHMS["bc"], decoder="")["update_steps"]
            steps, mean = period * np.arange(1, returns.shape[1] + 1), returns.mean(axis=0)
            axes.plot(steps, mean, marker=".", label=curve.replace("_", " "))
            axes.fill_between(steps, mean - common.two_errors(returns), mean + common.two_errors(returns), alpha=0.15)
            scores = [common.mean_and_errors(each, 0) for each in (returns[:, -1], returns.mean(axis=1))]
            table.append([label, curve, *scores, *benchmark.probe_cells(CURVES[curve][0], seeds)])
        level = common.metrics(runs[0])["data_mean_return"]
        table.append([label, "the data", f"{level:.0f}", "", "", ""])
        axes.axhline(level, color="grey", linestyle=":", label="the data")
        axes.set(title=label, xlabel="gradient steps", ylim=(0, None))
    line[0].set_ylabel("mean return")
    figure.legend(*line[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(Path(common.OUT.value, "figure2.png"), dpi=100)
    common.write_table(["Task", "Curve", "Last return", "Mean of the curve", "R² angles", "R² velocities"], table)


if __name__ == "__main__":
    app.run(main)
