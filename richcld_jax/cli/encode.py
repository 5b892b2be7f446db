"""`richcld encode`."""

import logging
from pathlib import Path

import numpy as np

from richcld_jax.cli.datasets import add_data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.errors import InputError
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.folder import replacing
from richcld_jax.runs.host import describe_devices
from richcld_jax.runs.trained import load_decoder

log = logging.getLogger(__name__)


def main(flags: Flags) -> None:
    flags.add("run", "", "The folder of a run that trained a decoder.")
    flags.add("out", "", "The .npy file to write.")
    add_data_flags(flags)
    flags.parse()
    out = Path(flags.required("out")).expanduser()
    # The suffix also keeps a slip from overwriting the dataset.
    if out.suffix != ".npy" or out.is_dir():
        raise InputError(f"--out must name a file that ends in .npy, not {out}")
    latents = encode_episodes(load_decoder(Path(flags.required("run")).expanduser()), read_data(flags))
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        np.save(file, latents)
    log.info("Encoded %d observations on %s, into %s.", len(latents), describe_devices(), out)
