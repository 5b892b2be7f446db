"""Named arrays in an NPZ file, an HDF5 file or memory: headers first, and large arrays a block at a time."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import h5py
import numpy as np
import tensorstore

from richcld_jax.data.formats.source import Header, block_rows
from richcld_jax.errors import InputError


class Archive(Protocol):
    name: str

    @property
    def headers(self) -> Mapping[str, Header]: ...

    def read(self, key: str) -> np.ndarray: ...

    def blocks(self, key: str, axes: int = 1) -> Iterator[np.ndarray]:
        """The array in pieces, with its first `axes` axes merged into one."""
        ...


class Npz:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.headers: dict[str, Header] = {}
        with zipfile.ZipFile(path) as archive:
            for member in (member for member in archive.infolist() if member.filename.endswith(".npy")):
                with archive.open(member) as file:
                    shape, _, dtype = _read_header(file)
                self.headers[member.filename.removesuffix(".npy")] = _Header(shape, dtype)

    def read(self, key: str) -> np.ndarray:
        with np.load(self.name, allow_pickle=False) as archive:
            return archive[key]

    def blocks(self, key: str, axes: int = 1) -> Iterator[np.ndarray]:
        with zipfile.ZipFile(self.name) as archive, archive.open(f"{key}.npy") as file:
            shape, fortran_order, dtype = _read_header(file)
            if fortran_order:  # its frames are interleaved on disk
                yield from _pieces(self.read(key), axes)
                return
            rows, step = int(np.prod(shape[:axes])), block_rows(self.headers[key], axes)
            for start in range(0, rows, step):
                block_shape = min(step, rows - start), *shape[axes:]
                yield np.frombuffer(file.read(int(np.prod(block_shape)) * dtype.itemsize), dtype).reshape(block_shape)


class Hdf5:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with h5py.File(path, locking=False) as file:
            datasets = {key: item for key, item in file.items() if isinstance(item, h5py.Dataset)}
            self.headers = {key: _Header(item.shape, item.dtype) for key, item in datasets.items()}

    def read(self, key: str) -> np.ndarray:
        with h5py.File(self.name, locking=False) as file:
            return file[key][()]

    def blocks(self, key: str, axes: int = 1) -> Iterator[np.ndarray]:
        with h5py.File(self.name, locking=False) as file:
            # HDF5 returns zeros for whatever a writer that was killed had not yet written.
            if file[key].size and file[key].id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
                raise InputError(f"cut off: part of {key!r} was never written")
            yield from _pieces(file[key], axes)


class Zarr:
    """A folder of zarr arrays. tensorstore has only numeric codecs, where the zarr package can unpickle."""

    def __init__(self, path: Path) -> None:
        self.name, self.specs = str(path), {}
        for marker, driver in ((".zarray", "zarr"), ("zarr.json", "zarr3")):
            for file in sorted(path.glob(f"*/*/{marker}")):
                place = {"driver": "file", "path": str(file.parent.resolve())}
                self.specs[file.parent.relative_to(path).as_posix()] = {"driver": driver, "kvstore": place}
        arrays = {key: self.open(key) for key in self.specs}
        self.headers = {key: _Header(array.shape, array.dtype.numpy_dtype) for key, array in arrays.items()}

    def open(self, key: str, **options: bool) -> tensorstore.TensorStore:
        return tensorstore.open(self.specs[key] | options, read=True).result()

    def read(self, key: str) -> np.ndarray:
        return self.open(key).read().result()

    def blocks(self, key: str, axes: int = 1) -> Iterator[np.ndarray]:
        # A chunk of frames that is not there was lost, and must not be read as black.
        array = self.open(key, fill_missing_data_reads=False)
        chunk = (array.chunk_layout.read_chunk.shape or [1])[0] or 1
        step, rows = -(-block_rows(self.headers[key]) // chunk) * chunk, array.shape[0]
        for start in range(0, rows, step):
            yield array[start : min(start + step, rows)].read().result().reshape(-1, *array.shape[axes:])


class InMemory:
    def __init__(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        self.name, self.headers = name, arrays

    def read(self, key: str) -> np.ndarray:
        return self.headers[key]

    def blocks(self, key: str, axes: int = 1) -> Iterator[np.ndarray]:
        return _pieces(self.headers[key], axes)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0)(file)


def _pieces(array: np.ndarray | h5py.Dataset, axes: int) -> Iterator[np.ndarray]:
    # Whole chunks of a compressed dataset, so that none is unpacked twice.
    chunk = (getattr(array, "chunks", None) or (1,))[0]
    step = -(-block_rows(array) // chunk) * chunk
    for start in range(0, len(array), step):
        yield array[start : start + step].reshape(-1, *array.shape[axes:])
