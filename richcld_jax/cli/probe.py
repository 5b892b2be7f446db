"""`richcld probe`."""

from richcld_jax.cli.datasets import add_data_flags, read_data
from richcld_jax.cli.flags import Flags
from richcld_jax.cli.loading import add_run_flag, read_run
from richcld_jax.data.conventions import Reading
from richcld_jax.data.labels import read_labels
from richcld_jax.runs.folder import to_json
from richcld_jax.runs.probe import Probing, probe


def main(flags: Flags) -> None:
    add_run_flag(flags)
    flags.add("labels", "", "A .npy file or a key of the data, with a row for each observation; by default its state.")
    flags.add_options(Probing)
    add_data_flags(flags)
    flags.parse()
    run, decoder = flags.build(Probing), read_run(flags)
    labels = read_labels(flags.required("data"), flags["labels"], flags.build(Reading))
    print(to_json(probe(decoder, read_data(flags, decoder.observation_shape), labels, run)))
