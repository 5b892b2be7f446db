"""How much of the true state each objective keeps from real frames.

python -m experiments.real_frames --out=DIR --data=FOLDER --pusht=pusht_cchi_v7_replay.zarr

FOLDER holds a dataset for each simulated task, under its name. One that is missing is collected.
"""

import json
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

from experiments import common
from experiments.equal_time import seconds_per_iteration
from experiments.real_frames.methods import BASELINES, DEFAULT, METHODS, Supervised
from experiments.real_frames.suite import SUITE, TEST_FRAMES
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.labels import read_labels
from richcld_jax.data.reading import read_episodes
from richcld_jax.data.store import Transitions
from richcld_jax.evaluation.probes import probe_scores, standardised
from richcld_jax.evaluation.report import judge
from richcld_jax.networks import decode
from richcld_jax.objectives import Objective, condense
from richcld_jax.runs.catalogue import describe
from richcld_jax.runs.choices import Choices
from richcld_jax.runs.collect import Collection, collect
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.probe import probe_rows
from richcld_jax.runs.train import TrainRun

DATA = flags.DEFINE_string("data", None, "Folder of the simulated datasets.", required=True)
PUSHT = flags.DEFINE_string(
    "pusht", "", "PushT's zarr folder, from the Diffusion Policy project; without it, left out."
)
TASK_NAMES = flags.DEFINE_list("tasks", ",".join(SUITE), "Tasks to run.")
CHOSEN = flags.DEFINE_list("methods", ",".join(METHODS), "Methods to run.")
flags.FLAGS.set_default("seeds", "0,1,2")


@dataclass
class Benchmark:
    """One task. Its frames are read only if a result is missing."""

    task: str

    @cached_property
    def source(self) -> Path:
        if not (dataset := SUITE[self.task]).policy:
            return Path(PUSHT.value)
        source = Path(DATA.value, self.task.rpartition(":")[2])
        collect(Collection(self.task, dataset.policy, dataset.frames + TEST_FRAMES, quality="plain"), source)
        return source

    @cached_property
    def episodes(self) -> Episodes:
        return read_episodes(self.source)

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        return SUITE[self.task].parts(read_labels(self.source))

    @cached_property
    def choices(self) -> Choices:
        """Those of `richcld train`, for the dataset without its test episodes."""
        episodes, lengths = self.episodes, self.episodes.lengths[: -SUITE[self.task].test_episodes]
        steps = {name: getattr(episodes, name)[: lengths.sum()] for name in ("actions", "rewards", "terminals")}
        choices = Choices(replace(episodes, frames=episodes.frames[: (lengths + 1).sum()], lengths=lengths, **steps))
        if (choices.decoder, choices.objective) != ("scene", "bcrl_plus"):
            raise SystemExit(f"train picks {choices.decoder} and {choices.objective} for {self.task}")
        return choices

    @cached_property
    def training(self) -> Transitions:
        return condense(DEFAULT, self.choices.episodes.transitions(self.choices.stack))[1]

    @cached_property
    def everything(self) -> Transitions:
        data = self.episodes.transitions(self.training.stacks.shape[1])
        return condense(DEFAULT, data.replace(observation_scaling=self.training.observation_scaling))[1]

    def record(self, name: str) -> Path:
        return Path(common.OUT.value, self.task.rpartition(":")[2], f"{name}.json")

    def iterations(self, method: str) -> int:
        def pace(name: str) -> float:
            return seconds_per_iteration(lambda: (METHODS[name], self.training), self.record(f"{name}_seconds"))

        if method in BASELINES:
            return round(TrainRun.iterations * pace("default") / pace(method))
        return TrainRun.iterations * (4 if method == "longer" else 1)

    def scores(self, method: str, seed: int) -> dict[str, Any]:
        """Each probe's mean R^2 for each part of the state, the latent's root mean square, and the default's report."""
        if not (record := self.record(f"{method}_{seed}")).exists():
            labels, objective = np.hstack(list(self.parts.values())), METHODS[method]
            if isinstance(objective, Supervised):
                objective = objective.replace(labels=standardised(labels, len(self.training.frames)))
            run_jobs([job := Job(objective, self.training, seed)], self.iterations(method), Host(progress=False))
            fitted, tested = probe_rows(self.episodes, 1, SUITE[self.task].test_episodes)
            rows = np.concatenate([fitted, tested])
            latents = np.asarray(encode(objective, job.state.params, self.everything, rows))
            scores: dict[str, Any] = {"scale": float(np.sqrt(np.square(latents).mean()))}
            ends = np.cumsum([part.shape[1] for part in self.parts.values()])
            for probe, columns in probe_scores(latents, labels[rows], len(fitted)).items():
                scores |= {
                    f"{probe} {part}": r2.mean() for part, r2 in zip(self.parts, np.split(columns, ends), strict=False)
                }
            if method == "default":
                scores |= self.report(job.state.params, seed)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(scores))
        return json.loads(record.read_text())

    def report(self, params: Any, seed: int) -> dict[str, Any]:
        evidence, untrained = self.choices.evidence, DEFAULT.random_params(jax.random.key(seed), self.training)
        assert evidence
        latents = (
            np.asarray(encode(DEFAULT, each, self.training, evidence.observations)) for each in (params, untrained)
        )
        return judge(evidence, self.choices.stack, *latents) | {"stack": self.choices.stack}


@jax.jit
def encode(objective: Objective, params: dict, data: Transitions, rows: jax.Array) -> jax.Array:
    return data.sweep(partial(decode, objective.network, params), rows)


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    common.pin("", describe(list(METHODS.values())))
    header, cells = ["Method"], {method: list[np.ndarray]() for method in CHOSEN.value}
    for benchmark in (Benchmark(task) for task in TASK_NAMES.value if SUITE[task].policy or PUSHT.value):
        probe = "mlp" if SUITE[benchmark.task].policy else "linear"
        for method, columns in cells.items():
            runs = [benchmark.scores(method, int(seed)) for seed in common.SEEDS.value]
            names = [name for name in runs[0] if name.startswith(probe)]
            columns += [np.array([run[name] for run in runs]) for name in names]
        header += [f"{benchmark.task} {name}" for name in names]
    rows = ([method, *map(common.mean_and_errors, [*each, np.mean(each, axis=0)])] for method, each in cells.items())
    common.write_table([*header, "Mean"], rows)


if __name__ == "__main__":
    app.run(main)
