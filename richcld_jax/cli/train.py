"""`richcld train`."""

from pathlib import Path

from richcld_jax.cli import training
from richcld_jax.cli.datasets import add_data_flags, data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.runs.train import TrainRun, pick_decoder, train


def main(flags: Flags) -> None:
    add_data_flags(flags)
    flags.add_options(TrainRun)
    training.add_run_flags(flags, "runs/train-DATA-seedN")
    training.add_objective_flags(flags, "auto")
    flags.parse()
    run, arguments = flags.build(TrainRun), training.run_arguments(flags, f"train-{Path(flags['data']).resolve().stem}")
    training.build_objective(flags)  # refuses a bad value before the data is read
    episodes = read_data(flags)
    objective = training.build_objective(flags, pick_decoder(episodes) if flags["decoder"] == "auto" else None)
    training.print_metrics(train(episodes, run, objective, **arguments, data_flags=data_flags(flags)), arguments)
