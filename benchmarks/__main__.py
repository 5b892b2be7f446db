"""`python -m benchmarks --out=FILE.json [--only=NAME]`. Run it on a quiet machine."""

import json
import os
from pathlib import Path

from absl import app, flags

from benchmarks.counting import counts_and_pseudobackup
from benchmarks.training import training_iteration
from richcld_jax.runs.host import describe_devices

BENCHMARKS = {"training_iteration": training_iteration, "counts_and_pseudobackup": counts_and_pseudobackup}

OUT = flags.DEFINE_string("out", None, "JSON file for the rows.")
ONLY = flags.DEFINE_multi_string("only", [], f"Run the benchmarks whose names start so: {', '.join(BENCHMARKS)}.")


def main(_: list[str]) -> None:
    # The peers need their share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    prefixes = ONLY.value or [""]
    chosen = [
        run
        for name, run in BENCHMARKS.items()
        if any(name.startswith(only) or only.startswith(name) for only in prefixes)
    ]
    if not chosen:
        raise app.UsageError(f"--only must start one of {', '.join(BENCHMARKS)}")
    rows = []
    print(f"On {describe_devices()}:\n\n| Work | Seconds | Compilation | Peers |\n| --- | --- | --- | --- |")
    for row in (row for run in chosen for row in run()):
        rows.append(row | {"device": describe_devices()})
        peers = ", ".join(f"{peer} {time:.3g} ({time / row['seconds']:.1f}x)" for peer, time in row["peers"].items())
        print(f"| `{row['name']}` | {row['seconds']:.3g} | {row['compile_seconds']:.1f} | {peers} |", flush=True)
        if OUT.value:
            Path(OUT.value).write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    app.run(main)
