"""The folder of a run: the record of its settings, and its files."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import filelock
import jax
from flax.traverse_util import flatten_dict

from richcld_jax.errors import InputError, one_line
from richcld_jax.runs import checkpoints
from richcld_jax.storage.migrations import LATER_SETTINGS

FORMAT_VERSION = 2
RECORD = "run.json"
# A folder that holds one of these but no record is somebody else's.
OUTPUTS = ("flags.txt", "metrics.json*", "checkpoint", "tensorboard", "*.png", "*.gif", "embedding.npz", "episodes.npz")
RESULTS = ("metrics.json", "shard_*", "states/*")


@dataclass(frozen=True)
class RunFolder:
    """Where one run goes. Every process reads it, and only the first writes.

    Attributes:
        settings: everything that decides the result. A run is resumed only if none of it has changed.
        budget: the one setting that may change, as its name and value. It may not fall below what has been spent.
        flags: what repeats the run.
        form: how the user's observations become the decoder's.
        iteration_cost: how much of the budget an iteration spends.
    """

    path: Path
    settings: dict[str, Any]
    budget: tuple[str, int]
    flags: dict[str, Any]
    form: dict[str, Any] = field(default_factory=dict)
    iteration_cost: int = 1

    @property
    def has_results(self) -> bool:
        """A run that failed before its first iteration has none, and another may take its place."""
        return bool(checkpoints.newest(self.path)) or any(any(self.path.glob(pattern)) for pattern in RESULTS)

    def check(self) -> None:
        """Refuses a folder that holds another run, or files that this run would overwrite."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file: --out must be a folder")
        if not (self.path / RECORD).exists():
            for clash in (path for pattern in OUTPUTS for path in self.path.glob(pattern)):
                raise InputError(f"{self.path} holds {clash.name} but no run: choose another --out")
            return
        if not self.has_results:
            return
        record = read_record(self.path)
        if (command := record["settings"].get("command")) != self.settings.get("command"):
            raise InputError(f"{self.path} holds a different run, of richcld {command}: choose another --out")
        old, new = flatten_dict(record["settings"]), flatten_dict(json.loads(json.dumps(self.settings)))
        old = {key: LATER_SETTINGS[key[-1]] for key in new if key[-1] in LATER_SETTINGS} | old
        changes = [
            f"{[word for word in key if word != 'class'][-1]} was {old[key]}, now {new[key]}"
            for key in old
            if key in new and old[key] != new[key]
        ] or [f"{key[-1]} is set in only one of them" for key in sorted(old.keys() ^ new.keys())]
        name, budget = self.budget
        done = checkpoints.newest(self.path)
        if budget < (spent := record["budget"] if done is None else min(record["budget"], done * self.iteration_cost)):
            changes.append(f"{name} was {record['budget']}, now {budget}, and {spent} are spent")
        if changes:
            raise InputError(f"{self.path} holds a different run ({'; '.join(changes)}): choose another --out")

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Records the run, and keeps other commands out of the folder meanwhile."""
        if is_writer():
            self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False) if is_writer() else nullcontext()
        except filelock.Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        with lock:
            self.check()
            if is_writer() and not self.has_results:
                checkpoints.discard_start(self.path)
            record = {"format": FORMAT_VERSION, "budget": self.budget[1], "settings": self.settings, "form": self.form}
            self.write_json(RECORD, record)
            self.write_flags()
            yield

    def write_flags(self) -> None:
        texts = {
            name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in self.flags.items()
        }
        # Quotes keep a part of a value from being taken for a comment.
        lines = (
            f'--{name}="{text}"\n' if re.search(r'#|\s//|^"', text) else f"--{name}={text}\n"
            for name, text in texts.items()
        )
        with self.create("flags.txt") as file:
            file.write("".join(lines).encode())

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        with self.create(name) as file:
            file.write(f"{to_json(content, indent=2)}\n".encode())

    @contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with replacing(self.path / name) if is_writer() else Path(os.devnull).open("wb") as file:
            yield file


def is_writer() -> bool:
    return jax.process_index() == 0


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears under its name only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def to_json(content: dict[str, Any], indent: int | None = None) -> str:
    """Strict JSON, in which a figure that is not finite is null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in content.items()
    }
    return json.dumps(finite, indent=indent)


def read_record(run: Path) -> dict[str, Any]:
    path = run / RECORD
    if not path.is_file():
        seeds = sorted(record.parent for record in run.glob(f"seed_*/{RECORD}"))
        raise InputError(
            f"{run} is not a run: " + (f"name one of its seeds, such as {seeds[0]}" if seeds else f"it has no {RECORD}")
        )
    try:
        record = json.loads(path.read_bytes())
        version = record["format"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)}") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{run} has format {version}, and this release reads formats up to {FORMAT_VERSION}: upgrade richcld-jax"
        )
    for key, kind in (("settings", dict), ("budget", int)):
        if not isinstance(record.get(key), kind):
            raise InputError(f"{path} is damaged: it has no {key}")
    return record
