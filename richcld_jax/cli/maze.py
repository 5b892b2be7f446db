"""`richcld maze`."""

from pathlib import Path

from richcld_jax.cli import training
from richcld_jax.cli.flags import Flags
from richcld_jax.runs.maze import MazeRun, run_maze


def main(flags: Flags) -> None:
    flags.add_options(MazeRun)
    training.add_run_flags(flags, "runs/maze-LAYOUT-seedN")
    training.add_objective_flags(flags, "small")
    flags.parse()
    arguments = training.run_arguments(flags, f"maze-{Path(flags['layout']).stem}")
    training.print_metrics(run_maze(flags.build(MazeRun), training.build_objective(flags), **arguments), arguments)
