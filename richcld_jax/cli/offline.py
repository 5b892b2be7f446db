"""`richcld offline`."""

from pathlib import Path

from richcld_jax.cli import training
from richcld_jax.cli.datasets import add_data_flags, data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.cli.loading import add_run_flag, read_run
from richcld_jax.control.frozen import LatentFQI
from richcld_jax.errors import InputError
from richcld_jax.runs.offline import ALGORITHMS, MAZE_TD3_BC, OfflineRun, offline
from richcld_jax.runs.tasks import task_layout

LONGEST_PLAN = 1000


def main(flags: Flags) -> None:
    add_data_flags(flags)
    add_run_flag(flags, "The folder of a run that trained a decoder. Vector observations need none.")
    flags.add_options(OfflineRun)
    training.add_run_flags(flags, "runs/offline-DATA-seedN")
    flags.add("algorithm", "td3_bc", f"One of {', '.join(ALGORITHMS)}.")
    if (name := flags.peek("algorithm")) not in ALGORITHMS:
        raise InputError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {name!r}")
    flags.add_options(ALGORITHMS[name], f"algorithm {name}")
    is_maze = bool(flags["task"] and task_layout(flags["task"]))
    if is_maze and name == "td3_bc":
        flags.set_defaults(MAZE_TD3_BC)
    flags.parse()

    run, algorithm = flags.build(OfflineRun), flags.build(ALGORITHMS[name])
    folder = Path(flags["run"]).expanduser().resolve() if flags["run"] else None
    decoder = read_run(flags) if folder else None
    episodes = read_data(flags, decoder.observation_shape if decoder else ())
    if isinstance(algorithm, LatentFQI) and not (flags.given("horizon") or is_maze):
        algorithm = algorithm.replace(horizon=min(int(episodes.lengths.max()), LONGEST_PLAN))
    arguments = training.run_arguments(flags, f"offline-{Path(flags['data']).resolve().stem}")
    others = data_flags(flags) | {"run": folder or "", "decoder": flags["decoder"]}
    results = offline(episodes, decoder, run, algorithm, source=flags["data"], **arguments, other_flags=others)
    training.print_metrics(results, arguments)
