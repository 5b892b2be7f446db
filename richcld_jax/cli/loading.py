"""The flags of the commands that load what another run has learned."""

from pathlib import Path

from richcld_jax.cli.flags import Flags
from richcld_jax.runs.trained import TrainedDecoder, load_decoder


def add_run_flag(flags: Flags, help: str = "The folder of a run that trained a decoder.") -> None:
    flags.add("run", "", help)
    add_trust_flag(flags)


def add_trust_flag(flags: Flags) -> None:
    flags.add("decoder", "", "If the run's decoder is your own, its module:Class; nothing is imported unless named.")


def read_run(flags: Flags) -> TrainedDecoder:
    return load_decoder(Path(flags.required("run")).expanduser(), flags["decoder"])
