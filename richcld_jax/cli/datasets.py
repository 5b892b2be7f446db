"""The flags of the commands that read a dataset."""

from pathlib import Path
from typing import Any

from richcld_jax.cli.flags import Flags
from richcld_jax.data.conventions import Reading
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.reading import read_episodes
from richcld_jax.options import options_of


def add_data_flags(flags: Flags) -> None:
    flags.add("data", "", "A file or a folder of episodes: plain NPZ, V-D4RL, Minari or OGBench.", "data")
    flags.add_options(Reading, "data")


def read_data(flags: Flags) -> Episodes:
    return read_episodes(flags.required("data"), flags.build(Reading))


def data_flags(flags: Flags) -> dict[str, Any]:
    """The flags that read the same data from any working folder."""
    reading = {field.name: flags[field.name] for field in options_of(Reading)}
    return {"data": Path(flags["data"]).expanduser().resolve(), **reading}
