"""A run's figures, one row an iteration, in `metrics.jsonl` and for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from richcld_jax.runs.folder import RunFolder, is_writer, to_json

Row: TypeAlias = dict[str, float]


@contextmanager
def recording(folder: RunFolder | None, rows: list[Row]) -> Iterator[Callable[[Row], None]]:
    """Yields a function that appends to `rows` and to the files.

    The files start again from `rows`, which come from the checkpoint, so an interruption neither loses nor repeats one.
    """
    if folder is None or not is_writer():
        yield rows.append
        return
    # Imported late, while the run compiles, because it takes seconds where PyTorch is installed.
    from tensorboardX import SummaryWriter

    events = folder.path.resolve() / "tensorboard"
    for stale in events.glob("events.out.tfevents.*"):
        stale.unlink()
    with (
        (folder.path / "metrics.jsonl").open("w", buffering=1) as lines,
        SummaryWriter(str(events), flush_secs=5) as curves,
    ):

        def write(row: Row) -> None:
            lines.write(f"{to_json(row)}\n")
            for name in sorted(row.keys() - {"iteration"}):
                curves.add_scalar(name, row[name], row["iteration"])

        def append(row: Row) -> None:
            rows.append(row)
            write(row)

        for row in rows:
            write(row)
        yield append
