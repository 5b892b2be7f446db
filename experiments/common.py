"""What the experiments share: running the command over seeds, and summing up."""

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags, logging

from richcld_jax.cli.main import main as richcld
from richcld_jax.envs import LAYOUTS

OUT = flags.DEFINE_string("out", None, "Folder for the runs and the results. The same command resumes.", required=True)
SEEDS = flags.DEFINE_list("seeds", "0,1,2,3,4", "Seeds of each run.")
LAYOUT_NAMES = flags.DEFINE_list("layouts", ",".join(LAYOUTS), "Layouts to run.")
TOGETHER = flags.DEFINE_boolean("vmap", False, "Run the seeds at once, which is much faster on an accelerator.")


def sweep(folder: str, *arguments: str) -> list[Path]:
    """Runs `richcld` for each seed, and returns every seed's folder."""
    logging.set_verbosity(logging.WARNING)  # orbax narrates every save
    out = Path(OUT.value, folder)
    for seeds in [",".join(SEEDS.value)] if TOGETHER.value else SEEDS.value:
        with contextlib.redirect_stdout(sys.stderr):
            if status := richcld([*arguments, f"--seeds={seeds}", f"--out={out}"]):
                raise SystemExit(status)
    return [out / f"seed_{seed}" for seed in SEEDS.value]


def pin(name: str, settings: object) -> None:
    """Records what the results in a folder of --out depend on, and refuses to reuse them under anything else."""
    record = Path(OUT.value, name, "settings.json")
    if not record.exists():
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(settings))
    if json.loads(record.read_text()) != settings:
        raise SystemExit(f"{record.parent} holds results for other settings ({record.name}): choose another --out")


def metrics(run: Path) -> dict[str, Any]:
    return json.loads((run / "metrics.json").read_text())


def history(run: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (run / "metrics.jsonl").read_text().splitlines()))


def spread(values: Iterable[float]) -> str:
    """The mean, with the least and the greatest."""
    array = np.array(list(values), float)
    return f"{array.mean():.3f}" + (f" ({array.min():.3f} to {array.max():.3f})" if len(array) > 1 else "")


def mean_and_errors(values: Iterable[float], digits: int = 2) -> str:
    """The mean, give or take two standard errors."""
    array = np.array(list(values), float)
    return f"{array.mean():.{digits}f}" + (f" ± {two_errors(array):.{digits}f}" if len(array) > 1 else "")


def two_errors(by_seed: np.ndarray) -> np.ndarray:
    return 2 * by_seed.std(axis=0) / max(len(by_seed) - 1, 1) ** 0.5


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
    Path(OUT.value, "table.md").write_text(table, encoding="utf-8")
    print(table)
