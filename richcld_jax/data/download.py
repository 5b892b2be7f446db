"""Fetching V-D4RL from Hugging Face. It needs the extra `locomotion`."""

import hashlib
import importlib.util
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from richcld_jax.data.discovery import UNFINISHED, data_files
from richcld_jax.errors import InputError, RichCLDError, one_line
from richcld_jax.options import check_options, option

REPOSITORY: dict[str, Any] = {"repo_id": "conglu/vd4rl", "repo_type": "dataset"}
QUALITIES = ("random", "medium_replay", "medium", "medium_expert", "expert")


@dataclass(frozen=True)
class Download:
    task: str = option("cheetah-run", "The task.", choices=("cheetah-run", "walker-walk"))
    dataset: str = option("medium", "The policy that played it.", choices=QUALITIES)
    pixels: str = option("84", "Side of the frames.", choices=("64", "84"))

    def __post_init__(self) -> None:
        check_options(self)


def download(wanted: Download, out: Path) -> None:
    """Fetches the files that `out` lacks, and checks each against the hub's checksum.

    Until all are there, the folder holds a mark that makes readers refuse it.
    """
    if not importlib.util.find_spec("huggingface_hub"):
        raise InputError("downloading needs huggingface_hub: install this package with pip install '.[locomotion]'")
    import huggingface_hub as hub

    folder, staging = (
        f"vd4rl/main/{wanted.task.replace('-', '_')}/{wanted.dataset}/{wanted.pixels}px",
        out / ".fetching",
    )
    try:
        files = [
            each for each in hub.HfApi().list_repo_tree(path_in_repo=folder, **REPOSITORY) if hasattr(each, "size")
        ]
    except Exception as error:  # its errors derive from those of whichever HTTP library it uses
        raise RichCLDError(f"the hub did not list {folder}: {one_line(error)}") from error
    if not files:
        raise RichCLDError(f"the hub has no files in {folder}")
    listed = {Path(file.path).name: file for file in files}
    for other in data_files(out, unfinished=True) if out.exists() else ():
        if other.name not in listed:
            raise InputError(f"{out} holds {other.name}, which is not part of {folder}: choose another --out")
    missing = {name: file for name, file in listed.items() if not is_whole(out / name, file)}
    for name in missing:
        if (out / name).exists():
            raise InputError(f"{out / name} differs from the hub's file of that name: move it, or choose another --out")

    out.mkdir(parents=True, exist_ok=True)
    (out / UNFINISHED).touch()
    for name, file in missing.items():
        try:
            fetched = Path(hub.hf_hub_download(filename=file.path, local_dir=staging, **REPOSITORY))
        except Exception as error:
            raise RichCLDError(f"{name} was not fetched ({one_line(error)}); the same command continues") from error
        if not is_whole(fetched, file):
            fetched.unlink()
            raise RichCLDError(f"{name} arrived damaged; the same command fetches it again")
        fetched.replace(out / name)
    shutil.rmtree(staging, ignore_errors=True)
    (out / UNFINISHED).unlink()


def is_whole(path: Path, file: Any) -> bool:
    """Whether a file has the checksum that the hub lists: that of large file storage, or else git's."""
    if not path.is_file() or path.stat().st_size != file.size:
        return False
    start = hashlib.sha256() if file.lfs else hashlib.sha1(b"blob %d\0" % file.size)
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, lambda: start).hexdigest() == (file.lfs.sha256 if file.lfs else file.blob_id)
