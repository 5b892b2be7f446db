"""`richcld collect`."""

from pathlib import Path

from richcld_jax.cli.flags import Flags
from richcld_jax.cli.loading import add_trust_flag
from richcld_jax.runs.collect import Collection, collect
from richcld_jax.runs.folder import to_json


def main(flags: Flags) -> None:
    flags.add_options(Collection)
    add_trust_flag(flags)
    flags.add("out", "", "Folder for the dataset; the same command resumes it.")
    flags.add("seed", 0, "Seed of every random choice.")
    flags.add("progress", True, "Show progress bars.")
    flags.parse()
    out = Path(flags.required("out")).expanduser()
    summary = collect(flags.build(Collection), out, flags["seed"], flags["progress"], flags["decoder"])
    print(to_json({"out": str(out), **summary}))
