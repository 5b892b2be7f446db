"""Finding a dataset's files, and telling their format from their contents."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py

from richcld_jax.data.formats import diffusion_policy, vd4rl
from richcld_jax.data.formats.archives import Archive, Hdf5, Npz, Zarr
from richcld_jax.data.formats.minari import minari_folder, minari_source
from richcld_jax.data.formats.ogbench import ogbench_source
from richcld_jax.data.formats.plain import plain_source
from richcld_jax.data.formats.source import Source, blaming, refuse_unread
from richcld_jax.errors import InputError

log = logging.getLogger(__name__)

# Each format's reader, and where it keeps its observations.
READERS: dict[str, tuple[Callable[[Archive, str], Source], Callable[[Archive], str]]] = {
    "plain": (plain_source, lambda _: "observations"),
    "vd4rl": (vd4rl.vd4rl_source, vd4rl.frames_key),
    "ogbench": (ogbench_source, lambda _: "observations"),
    "diffusion_policy": (diffusion_policy.diffusion_policy_source, diffusion_policy.frames_key),
}
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npz", *HDF5_SUFFIXES)
UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".incomplete", ".download")
# What our own commands leave in a folder until it is whole.
UNFINISHED = "dataset.hdf5.partial"


def find_sources(path: Path, format: str, instead: Sequence[str] = ()) -> list[Source]:
    """The dataset in a file or a folder, with its files in the order that their numbers give.

    The first of the keys `instead` that a file has takes the place of its observations.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if folder := minari_folder(path):
        name = str(next(folder.glob("main_data.hdf5"), folder))
        with blaming(name):
            if instead:
                raise InputError("the keys of a Minari dataset cannot be labels: pass --labels=FILE.npy")
            return [minari_source(folder, name)]
    sources = []
    for file in training_files(path) if path.is_dir() and not is_zarr(path) else [path]:
        with blaming(file):
            archive = open_archive(file)
            found = recognise(archive) if format == "auto" else format
            if found is None and file != path:
                log.info("Skipping %s, which holds neither observations nor actions.", file)
                continue
            reader, frames_key = READERS[found or "plain"]
            keys = [prefix + key for key in instead for prefix in ("", "data/") if prefix + key in archive.headers]
            if instead and not keys:
                raise InputError(f"it has no key {instead[0]!r}, only {', '.join(archive.headers)}: see --labels")
            sources.append(reader(archive, keys[0] if keys else frames_key(archive)))
    if not sources:
        inner = sorted(folder for folder in path.iterdir() if folder.is_dir() and not folder.name.startswith("."))
        hint = f"; subfolders such as {inner[0]} are not searched" if inner else ""
        raise InputError(f"{path}: no episodes: the folder has no NPZ or HDF5 file that holds any{hint}")
    return sources


def training_files(folder: Path) -> list[Path]:
    """The data files, without a `NAME-val` that is the validation split of a `NAME` beside it, as in OGBench."""
    files = data_files(folder)
    splits = {file.with_stem(f"{file.stem}{mark}val") for file in files for mark in "-_"} & set(files)
    for split in sorted(splits):
        log.info("Leaving out %s, a validation split.", split)
    return [file for file in files if file not in splits]


def data_files(folder: Path, unfinished: bool = False) -> list[Path]:
    """The files that may hold episodes. A folder that is still filling is refused, unless it may be `unfinished`."""

    def natural_order(path: Path) -> tuple[list, str]:
        return [int(word) if word.isdecimal() else word for word in re.split(r"(\d+)", path.stem)], path.name

    files = sorted((file for file in folder.iterdir() if not file.is_dir() and file.name[0] != "."), key=natural_order)
    for file in () if unfinished else files:
        if file.suffix in UNFINISHED_SUFFIXES and set(file.suffixes) & set(SUFFIXES):
            raise InputError(f"{file}: cut off: this download or collection has not finished")
    return [file for file in files if file.suffix.lower() in SUFFIXES or (not file.suffix and h5py.is_hdf5(file))]


def is_zarr(path: Path) -> bool:
    return any((path / marker).exists() for marker in (".zgroup", "zarr.json"))


def open_archive(file: Path) -> Archive:
    if is_zarr(file):
        return Zarr(file)
    with file.open("rb") as opened:
        if opened.read(2) == b"PK":
            return Npz(file)
    if not h5py.is_hdf5(file):
        raise InputError(
            "damaged, or neither an NPZ nor an HDF5 file" if file.stat().st_size else "cut off: it is empty"
        )
    return Hdf5(file)


def recognise(archive: Archive) -> str | None:
    headers = archive.headers
    if diffusion_policy.ENDS in headers:
        return "diffusion_policy"
    if not {"observations", "actions"} & headers.keys():
        return "vd4rl" if {"observation", "image", "action", "step_type"} & headers.keys() else None
    if not {"observations", "actions", "terminals"} <= headers.keys():
        return "plain"
    observations, actions, terminals = (headers[key].shape for key in ("observations", "actions", "terminals"))
    is_one_step_each = terminals[1:] == (1,) == actions[1:2] and observations[1:2] == (2,) and len(observations) > 2
    if observations[:1] != actions[:1] or terminals[1:] not in ((), (1,)) or is_one_step_each:
        return "plain"
    refuse_unread(headers, "rewards", "timeouts")
    if "rewards" in headers:
        raise InputError(
            f"mismatched lengths: {observations[0]} observations and as many actions. Add each episode's last "
            "observation or, if 'terminals' marks each episode's last row as in OGBench, pass --format=ogbench"
        )
    return "ogbench"
