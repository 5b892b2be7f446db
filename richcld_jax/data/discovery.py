"""Finding a dataset's files, and telling their format from their contents."""

import logging
import re
from pathlib import Path

import h5py

from richcld_jax.data.formats.archives import Archive, Hdf5, Npz
from richcld_jax.data.formats.minari import minari_folder, minari_source
from richcld_jax.data.formats.ogbench import ogbench_source
from richcld_jax.data.formats.plain import plain_source
from richcld_jax.data.formats.source import Source, blaming
from richcld_jax.data.formats.vd4rl import vd4rl_source
from richcld_jax.errors import InputError

log = logging.getLogger(__name__)

READERS = {"plain": plain_source, "vd4rl": vd4rl_source, "ogbench": ogbench_source}
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SUFFIXES = (".npz", *HDF5_SUFFIXES)
UNFINISHED_SUFFIXES = (".part", ".partial", ".crdownload", ".incomplete", ".download")
# What our own commands leave in a folder until it is whole.
UNFINISHED = "dataset.hdf5.partial"


def find_sources(path: Path, format: str) -> list[Source]:
    """The dataset in a file or a folder, with its files in the order that their numbers give."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if folder := minari_folder(path):
        name = str(next(folder.glob("main_data.hdf5"), folder))
        with blaming(name):
            return [minari_source(folder, name)]
    sources = []
    for file in data_files(path) if path.is_dir() else [path]:
        with blaming(file):
            archive = open_archive(file)
            found = recognise(archive) if format == "auto" else format
            if found is None and path.is_dir():
                log.info("Skipping %s, which holds neither observations nor actions.", file)
            else:
                sources.append(READERS[found or "plain"](archive))
    if not sources:
        inner = sorted(folder for folder in path.iterdir() if folder.is_dir() and not folder.name.startswith("."))
        hint = f"; subfolders such as {inner[0]} are not searched" if inner else ""
        raise InputError(f"{path}: no episodes: the folder has no NPZ or HDF5 file that holds any{hint}")
    return sources


def data_files(folder: Path, unfinished: bool = False) -> list[Path]:
    """The files that may hold episodes. A folder that is still filling is refused, unless it may be `unfinished`."""

    def natural_order(path: Path) -> tuple[list, str]:
        return [int(word) if word.isdecimal() else word for word in re.split(r"(\d+)", path.stem)], path.name

    files = sorted((file for file in folder.iterdir() if not file.is_dir() and file.name[0] != "."), key=natural_order)
    for file in () if unfinished else files:
        if file.suffix in UNFINISHED_SUFFIXES and set(file.suffixes) & set(SUFFIXES):
            raise InputError(f"{file}: cut off: this download or collection has not finished")
    return [file for file in files if file.suffix.lower() in SUFFIXES or (not file.suffix and h5py.is_hdf5(file))]


def open_archive(file: Path) -> Archive:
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
    if not {"observations", "actions"} & headers.keys():
        return "vd4rl" if {"observation", "image", "action", "step_type"} & headers.keys() else None
    if not {"observations", "actions", "terminals"} <= headers.keys():
        return "plain"
    observations, actions, terminals = (headers[key].shape for key in ("observations", "actions", "terminals"))
    is_one_step_each = terminals[1:] == (1,) == actions[1:2] and observations[1:2] == (2,) and len(observations) > 2
    if observations[:1] != actions[:1] or terminals[1:] not in ((), (1,)) or is_one_step_each:
        return "plain"
    if "rewards" in headers:
        raise InputError(
            f"mismatched lengths: {observations[0]} observations and as many actions. Add each episode's last "
            "observation or, if 'terminals' marks each episode's last row as in OGBench, pass --format=ogbench"
        )
    return "ogbench"
