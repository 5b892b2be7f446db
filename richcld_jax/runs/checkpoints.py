"""Checkpoints: named NumPy arrays written by orbax, so that they open on any backend and device count."""

import shutil
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
import orbax.checkpoint as ocp

from richcld_jax.errors import InputError, one_line
from richcld_jax.trees import Tree

Arrays: TypeAlias = dict[str, np.ndarray]


def save(run: Path, iteration: int, tree: Any) -> None:
    """Writes a checkpoint under a temporary name, renames it, and only then removes the older ones."""
    target = _folder(run) / str(iteration)
    if not target.exists():
        with _checkpointer() as checkpointer:
            # orbax refuses empty arrays; `fill` restores them.
            checkpointer.save(target, {name: array for name, array in _flatten(tree).items() if array.size})
    for other in set(_folder(run).iterdir()) - {target}:
        if other.name.partition(".")[0].isdecimal():
            shutil.rmtree(other)


def newest(run: Path) -> int | None:
    """The iteration of a run's newest whole checkpoint, if it has one."""
    return max((int(path.name) for path in _folder(run).glob("*") if path.name.isdecimal()), default=None)


def load(run: Path) -> Arrays | None:
    """The newest whole checkpoint of a run, if it has one."""
    if (iteration := newest(run)) is None:
        return None
    path = _folder(run) / str(iteration)
    try:
        with _checkpointer() as checkpointer:
            return checkpointer.restore(path)
    except Exception as error:  # tensorstore's failures arrive as bare Exceptions
        raise InputError(f"{path}: the checkpoint is damaged: {one_line(error)[:200]}") from error


def part(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays under one top-level key of the saved tree."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def fill(template: Tree, arrays: Arrays, grows: bool = False) -> Tree:
    """A tree like `template` that holds the saved arrays, whose shapes and dtypes must match.

    With `grows`, a first axis may have become longer, and zeros fill the rest.
    """

    def saved(path: tuple, like: jax.ShapeDtypeStruct) -> np.ndarray:
        array = arrays.get(_name(path)) if like.size else np.empty(like.shape, like.dtype)
        if grows and array is not None and array.ndim and len(array) < like.shape[0]:
            array = np.concatenate([array, np.zeros((like.shape[0] - len(array), *array.shape[1:]), array.dtype)])
        if array is None or (array.shape, array.dtype) != (like.shape, like.dtype):
            raise InputError(f"the checkpoint has no {_name(path)} of shape {like.shape} and type {like.dtype}")
        return array

    return jax.tree.map_with_path(saved, template)


def _flatten(tree: Any) -> Arrays:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _folder(run: Path) -> Path:
    return run.resolve() / "checkpoint"


def _checkpointer() -> ocp.Checkpointer:
    # The state is the same on every host, so each process reads or writes it alone.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
