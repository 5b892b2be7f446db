"""What `--task` names: a locomotion task or a maze."""

import os
from pathlib import Path

from richcld_jax.envs import LAYOUTS, Layout, load_layout, locomotion
from richcld_jax.errors import InputError

NAMES = (*locomotion.TASKS, *LAYOUTS)
TASK_HELP = f"One of {', '.join(NAMES)}, or a maze's JSON file."


def task_layout(task: str) -> Layout | None:
    """The layout of a task that is a maze."""
    if task not in NAMES and not Path(task).expanduser().exists():
        raise InputError(f"task must be one of {', '.join(NAMES)} or a maze's JSON file, not {task!r}")
    layout = None if task in locomotion.TASKS else load_layout(task)
    if layout and layout.goal is None:
        raise InputError(f"{task}: this task needs a layout with a 'goal'")
    return layout


def task_flag(task: str | os.PathLike) -> str:
    """The flag that names the same task or layout from any working folder."""
    return str(task if not task or task in NAMES else Path(task).expanduser().resolve())
