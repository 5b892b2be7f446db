"""Whole commands, with their start-up and compilation."""

import tempfile
from functools import partial

from benchmarks.files import FRAMES, write_dataset
from benchmarks.timing import Cases, Row, measure_command
from richcld_jax.data.reading import read_episodes
from richcld_jax.objectives import Random
from richcld_jax.runs.host import Host
from richcld_jax.runs.train import TrainRun, train


def on_data(frames: int, *arguments: str) -> Row:
    """A command that reads a dataset and, if its last argument is `--run`, a decoder that was made for it."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as run:
        path = write_dataset(folder, frames)
        if arguments[-1] == "--run":
            train(read_episodes(path), TrainRun(iterations=0), Random(), out=run, host=Host(progress=False))
            arguments = *arguments, run
        return measure_command([*arguments, f"--data={path}"])


ON_DATA = {
    "inspect": [],
    "train": ["--decoder=small", "--objective=bcrl", "--stack=1", "--iterations=10"],
    "encode": ["--out=latents.npy", "--run"],
    "offline": ["--iterations=1", "--run"],
}
CASES: Cases = {
    "command_help": partial(measure_command, ["--help"]),
    "command_bad_flag": partial(measure_command, ["maze", "--itterations=3"], status=2),
    "command_bad_value": partial(measure_command, ["maze", "--learning_rate=-1"], status=2),
    "command_maze_cold": partial(measure_command, ["maze"]),
    "command_maze_warm": partial(measure_command, ["maze", "--layout=rooms"], is_warm=True),
    "command_maze_ten_times_the_data": partial(measure_command, ["maze", "--transitions=5000000"]),
    "command_explore_lock": partial(measure_command, ["explore", "--env=lock", "--horizon=6", "--episodes=1200"]),
    "command_explore_maze": partial(measure_command, ["explore", "--episodes=7000"]),
    "command_collect_maze": partial(measure_command, ["collect", "--task=rooms", "--out=data"]),
    **{
        f"command_{name}_{size}": partial(on_data, frames, name, *arguments)
        for name, arguments in ON_DATA.items()
        for size, frames in FRAMES.items()
    },
}
