"""The flags of the commands that read a dataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from richcld_jax.cli.flags import Flags
from richcld_jax.data.conventions import Reading
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.reading import read_episodes
from richcld_jax.options import options_of


def add_data_flags(flags: Flags) -> None:
    formats = "plain NPZ, V-D4RL, Minari, OGBench or Diffusion Policy's zarr"
    flags.add("data", "", f"A file or a folder of episodes: {formats}.", "data")
    flags.add_options(Reading, "data")


def read_data(flags: Flags, shape: tuple[int, ...] = ()) -> Episodes:
    """For a decoder whose observations have this `shape`, frames are shrunk as its own were."""
    reading = flags.build(Reading)
    if len(shape) == 3:
        reading = replace(reading, image_size=reading.image_size or max(shape[:2]))
    return read_episodes(flags.required("data"), reading)


def data_flags(flags: Flags) -> dict[str, Any]:
    """The flags that read the same data from any working folder."""
    reading = {field.name: flags[field.name] for field in options_of(Reading)}
    return {"data": Path(flags["data"]).expanduser().resolve(), **reading}
