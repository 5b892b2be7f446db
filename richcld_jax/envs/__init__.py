"""Gymnax environments, and rollouts on the device."""

from richcld_jax.envs.cameras import BlobCamera, PixelCamera, PositionCamera
from richcld_jax.envs.layout import LAYOUTS, Layout, load_layout
from richcld_jax.envs.lock import Lock
from richcld_jax.envs.maze import Maze, MazeParams
from richcld_jax.envs.maze_data import maze_transitions, uniform_views

__all__ = [
    "LAYOUTS",
    "BlobCamera",
    "Layout",
    "Lock",
    "Maze",
    "MazeParams",
    "PixelCamera",
    "PositionCamera",
    "load_layout",
    "maze_transitions",
    "uniform_views",
]
