"""Checkpoints: named NumPy arrays written by orbax, so that they open on any backend and device count."""

import logging
import re
import shutil
import zlib
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
import orbax.checkpoint as ocp

from richcld_jax.errors import InputError, RichCLDError, one_line
from richcld_jax.logs import mute_closed_loops, muting
from richcld_jax.storage.migrations import migrated
from richcld_jax.trees import Tree

log = logging.getLogger(__name__)

Arrays: TypeAlias = dict[str, np.ndarray]
CHECKSUM, KEPT = "checksum", 2


def save(run: Path, iteration: int, tree: Any) -> None:
    """Writes a checkpoint under a temporary name and renames it. Of the older ones, only the last is kept."""
    target = _folder(run) / str(iteration)
    if not target.exists():
        # orbax refuses empty arrays; `fill` restores them.
        arrays = {name: array for name, array in _flatten(tree).items() if array.size}
        try:
            # orbax logs the traceback of every thread that a failure reaches.
            with muting("absl", "raised an exception"), _checkpointer() as checkpointer:
                checkpointer.save(target, arrays | {CHECKSUM: _checksum(arrays)})
        except Exception as error:  # tensorstore's failures arrive as bare Exceptions
            cause = re.search(r"No space left on device|File too large|Disk quota exceeded", str(error))
            raise RichCLDError(f"{target} was not written: {cause[0] if cause else one_line(error)[:200]}") from error
    for older in iterations(run)[KEPT:]:
        shutil.rmtree(_folder(run) / str(older))
    for unfinished in _folder(run).glob("*.orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished)


def iterations(run: Path) -> list[int]:
    """Those of a run's checkpoints, newest first. Whatever else is in their folder is the user's."""
    names = (path.name for path in _folder(run).glob("*"))
    return sorted((int(name) for name in names if re.fullmatch(r"0|[1-9][0-9]*", name)), reverse=True)


def newest(run: Path) -> int | None:
    return next(iter(iterations(run)), None)


def load(run: Path) -> Arrays | None:
    """The newest checkpoint of a run that is not damaged, if it has any checkpoint."""
    damages = []
    for iteration in iterations(run):
        path = _folder(run) / str(iteration)
        try:
            with _checkpointer() as checkpointer:
                arrays = checkpointer.restore(path)
            if CHECKSUM in arrays and not np.array_equal(arrays.pop(CHECKSUM), _checksum(arrays)):
                raise ValueError("its arrays do not match their checksum")
        except Exception as error:
            damages.append(f"{path}: the checkpoint is damaged: {one_line(error)[:200]}")
            continue
        for damage in damages:
            log.warning("Warning: %s. Using the checkpoint of iteration %d instead.", damage, iteration)
        return arrays
    if damages:
        raise InputError(damages[0])
    return None


def set_aside(run: Path, after: int) -> None:
    """Renames the checkpoints past an iteration, which `load` has found damaged, so that the run can write its own."""
    for iteration in (each for each in iterations(run) if each > after):
        names = (_folder(run) / f"{iteration}.damaged{number or ''}" for number in count())
        (_folder(run) / str(iteration)).rename(next(name for name in names if not name.exists()))


def discard_start(run: Path) -> None:
    """Removes the state before the first iteration, which is all that a run that failed in it has saved."""
    shutil.rmtree(_folder(run) / "0", ignore_errors=True)


def part(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays under one top-level key of the saved tree."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def fill(template: Tree, arrays: Arrays, grows: bool = False) -> Tree:
    """A tree like `template` that holds the saved arrays, whose shapes and dtypes must match.

    With `grows`, a first axis may have another length: zeros fill the rest, or the rows past it are dropped.
    """
    arrays = migrated(arrays, {_name(path): like for path, like in jax.tree.leaves_with_path(template)})

    def saved(path: tuple, like: jax.ShapeDtypeStruct) -> np.ndarray:
        array = arrays.get(_name(path)) if like.size else np.empty(like.shape, like.dtype)
        if grows and array is not None and array.ndim and like.shape:
            rest = np.zeros((max(like.shape[0] - len(array), 0), *array.shape[1:]), array.dtype)
            array = np.concatenate([array[: like.shape[0]], rest])
        if array is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            raise InputError(f"the checkpoint has no {_name(path)} of shape {like.shape} and type {like.dtype}")
        return array

    return jax.tree.map_with_path(saved, template)


def _checksum(arrays: Arrays) -> np.ndarray:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.shape} {array.dtype}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, checksum)
    return np.array(checksum, np.uint32)


def _flatten(tree: Any) -> Arrays:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _folder(run: Path) -> Path:
    return run.resolve() / "checkpoint"


def _checkpointer() -> ocp.Checkpointer:
    mute_closed_loops()
    # The state is the same on every host, so each process reads or writes it alone.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
