"""`richcld inspect`."""

import json

from richcld_jax.cli.datasets import add_data_flags, read_data
from richcld_jax.cli.flags import Flags


def main(flags: Flags) -> None:
    add_data_flags(flags)
    flags.parse()
    print(json.dumps(read_data(flags).summary()))
