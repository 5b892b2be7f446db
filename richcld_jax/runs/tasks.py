"""What `--task` names: a simulator on the host, or a maze."""

import os
import re
from pathlib import Path

from richcld_jax.envs import LAYOUTS, Layout, load_layout
from richcld_jax.errors import InputError

KINDS = f"a dm_control domain-task, gymnasium:ID, module:factory, a maze ({', '.join(LAYOUTS)}) or its JSON file"
TASK_HELP = f"It is {KINDS}."


def is_simulator(task: str) -> bool:
    return bool(re.fullmatch(r"\w+-\w+|[\w.]{2,}:.+", task)) and not Path(task).is_file()


def task_layout(task: str) -> Layout | None:
    """The layout of a task that is a maze."""
    if is_simulator(task):
        return None
    if task not in LAYOUTS and not Path(task).expanduser().exists():
        raise InputError(f"task must be {KINDS}, not {task!r}")
    if (layout := load_layout(task)).goal is None:
        raise InputError(f"{task}: this task needs a layout with a 'goal'")
    return layout


def task_flag(task: str | os.PathLike) -> str:
    """The flag that names the same task or layout from any working folder."""
    return str(task if not task or task in LAYOUTS or is_simulator(str(task)) else Path(task).expanduser().resolve())
