"""`richcld train`."""

from pathlib import Path

from richcld_jax.cli import training
from richcld_jax.cli.datasets import add_data_flags, data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.runs.choices import Choices
from richcld_jax.runs.folder import RECORD, read_record
from richcld_jax.runs.host import Host
from richcld_jax.runs.train import TrainRun, train

UNSHRUNK = 2**16


def main(flags: Flags) -> None:
    add_data_flags(flags)
    flags.add_options(TrainRun)
    training.add_run_flags(flags, "runs/train-DATA-seedN")
    training.add_objective_flags(flags, "auto", "auto")
    flags.parse()
    flags.build(Host).connect()  # measuring the data uses JAX
    run, arguments = flags.build(TrainRun), training.run_arguments(flags, f"train-{Path(flags['data']).resolve().stem}")
    training.build_objective(flags)  # refuses a bad value before the data is read
    if (arguments["out"] / RECORD).exists() and read_record(arguments["out"])["format"] == 1:
        flags.values.set_default("image_size", UNSHRUNK)  # such a run's frames were kept at any size
    choices = Choices(episodes := read_data(flags))
    objective = training.build_objective(flags, choices)
    results = train(episodes, run, objective, **arguments, data_flags=data_flags(flags), choices=choices)
    training.print_metrics(results, arguments)
