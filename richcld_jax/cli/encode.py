"""`richcld encode`."""

import logging
from pathlib import Path

import numpy as np

from richcld_jax.cli.datasets import add_data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.cli.loading import add_run_flag, read_run
from richcld_jax.errors import InputError
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.folder import replacing
from richcld_jax.runs.host import describe_devices

log = logging.getLogger(__name__)


def main(flags: Flags) -> None:
    add_run_flag(flags)
    flags.add("out", "", "The .npy file to write.")
    flags.add("overwrite", False, "Replace that file if it holds something else.")
    add_data_flags(flags)
    flags.parse()
    out = Path(flags.required("out")).expanduser()
    # The suffix also keeps a slip from overwriting the dataset.
    if out.suffix != ".npy" or out.is_dir():
        raise InputError(f"--out must name a file that ends in .npy, not {out}")
    decoder = read_run(flags)
    latents = encode_episodes(decoder, read_data(flags, decoder.observation_shape))
    if out.exists() and not flags["overwrite"] and not holds(out, latents):
        raise InputError(f"{out} holds something other than these latents: pass --overwrite, or choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as file:
        np.save(file, latents)
    log.info("Encoded %d observations on %s, into %s.", len(latents), describe_devices(), out)


def holds(path: Path, latents: np.ndarray) -> bool:
    try:
        saved = np.lib.format.open_memmap(path, "r")
    except ValueError:
        return False
    return (saved.shape, saved.dtype) == (latents.shape, latents.dtype) and np.allclose(
        saved, latents, atol=1e-3 * latents.std()
    )
