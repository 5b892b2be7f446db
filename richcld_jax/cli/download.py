"""`richcld download`."""

import json
from pathlib import Path

from richcld_jax.cli.flags import Flags
from richcld_jax.data.download import Download, download
from richcld_jax.data.reading import read_episodes


def main(flags: Flags) -> None:
    flags.add_options(Download)
    flags.add("out", "", "Folder for the dataset; the same command resumes it.")
    flags.parse()
    out = Path(flags.required("out")).expanduser()
    download(flags.build(Download), out)
    print(json.dumps(read_episodes(out).summary()))
