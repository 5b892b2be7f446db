"""`python -m benchmarks --out=FILE.json [--only=PATTERN] [--trace=DIR]`. Run it on a quiet machine."""

import contextlib
import json
import os
from fnmatch import fnmatch
from pathlib import Path

import jax
from absl import app, flags, logging

from benchmarks import commands, control, counting, files, training
from benchmarks.rates import best_rates
from benchmarks.timing import Row
from richcld_jax.runs.host import describe_devices

CASES = training.CASES | counting.CASES | control.CASES | files.CASES | commands.CASES
HEADER = "Work", "Seconds", "Spread", "Compilation", "MB", "Of the peak rate", "Peers"

OUT = flags.DEFINE_string("out", None, "JSON file for the rows.")
ONLY = flags.DEFINE_multi_string("only", [""], "Run the rows whose names start so; * stands for anything.")
LIST = flags.DEFINE_boolean("list", False, "Print the rows' names, and run nothing.")
TRACE = flags.DEFINE_string("trace", None, "Folder for a profiler trace of each row, for Perfetto or TensorBoard.")


def cells(row: Row) -> list[str]:
    seconds, (fastest, slowest) = row["seconds"], row["fastest_and_slowest"]
    share, rate = max((row.get(f"share_of_{rate}_rate", 0), rate) for rate in ("matmul", "memory"))
    return [
        f"`{row['name']}`",
        f"{seconds:.3g}",
        f"{(slowest - fastest) / seconds:.0%}" if row["calls"] > 1 else "",
        f"{row['compile_seconds']:.1f}" if row["compile_seconds"] else "",
        f"{row['peak_bytes'] / 1e6:,.0f}",
        f"{share:.0%} {rate}" if share else "",
        ", ".join(f"{peer} {time:.3g} ({time / seconds:.1f}x)" for peer, time in row["peers"].items()),
    ]


def main(_: list[str]) -> None:
    # The peers need their share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.config.update("jax_enable_compilation_cache", False)
    logging.set_verbosity(logging.WARNING)
    chosen = [name for name in CASES if any(fnmatch(name, f"{only}*") for only in ONLY.value)]
    if not chosen:
        raise app.UsageError("--only matches no row: --list prints their names")
    if LIST.value:
        print(*chosen, sep="\n")
        return
    flops, moved = best_rates()
    print(f"On {describe_devices()}, at best {flops / 1e9:,.0f} GFLOP/s and {moved / 1e9:,.0f} GB/s:\n")
    print(f"| {' | '.join(HEADER)} |\n|{' --- |' * len(HEADER)}")
    rows = []
    for name in chosen:
        with jax.profiler.trace(Path(TRACE.value, name)) if TRACE.value else contextlib.nullcontext():
            rows.append({"name": name, **CASES[name](), "device": describe_devices()})
        print(f"| {' | '.join(cells(rows[-1]))} |", flush=True)
        if OUT.value:
            Path(OUT.value).write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    app.run(main)
