"""Simulators that run on the host, behind one adapter: dm_control, Gymnasium, and the user's own."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from jaxtyping import Float, UInt8

from richcld_jax.envs import control_suite
from richcld_jax.envs.control_suite import ControlSuite, View
from richcld_jax.errors import InputError, one_line
from richcld_jax.networks.resizing import shrink
from richcld_jax.options import import_path

UNLIMITED_STEPS = 1000
ACTION_SPACES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


class Simulator:
    """One copy of a `task`: a dm_control `domain-task`, `gymnasium:ID`, or `module:factory`.

    `reset` and `step` move it on; `state` and `frame` then say where it is. Actions are as a dataset holds them: a
    number if they are discrete, and otherwise a vector.
    """

    def __init__(self, task: str, view: View | None = None) -> None:
        self.task, self.view = task, view or View()
        self.env = make(task, self.view)
        self.action_space = self.env.action_space
        if not isinstance(self.action_space, ACTION_SPACES):
            raise InputError(f"the actions of {task} must be one array or number, not {self.action_space}")
        space = self.env.observation_space
        self.observes_frames = isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) > 1
        self.mujoco = self.env if isinstance(self.env, ControlSuite) else None
        limit = self.env.spec and self.env.spec.max_episode_steps
        self.episode_steps = limit or (control_suite.EPISODE_STEPS if self.mujoco else UNLIMITED_STEPS)
        self.reset(0)

    def reset(self, seed: int) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self.action_space.seed(seed)

    def step(self, action: np.ndarray) -> tuple[float, bool, bool]:
        """The reward, whether the episode truly ended, and whether it is over for any reason."""
        action = np.asarray(action, self.action_space.dtype).reshape(self.action_space.shape or ())[()]
        self.observation, reward, terminated, truncated, _ = self.env.step(action)
        return float(reward), bool(terminated), bool(terminated or truncated)

    def random_action(self) -> np.ndarray:
        action = np.asarray(self.action_space.sample())
        return action if isinstance(self.action_space, spaces.Discrete) else action.ravel()

    def state(self) -> Float[np.ndarray, "size"]:
        """The environment's own observation as one vector, which is empty if that observation is an image."""
        if self.observes_frames:
            return np.zeros(0, np.float32)
        return np.array(spaces.flatten(self.env.observation_space, self.observation))

    def drawn(self) -> UInt8[np.ndarray, "height width channels"]:
        """The observation if it is an image, and otherwise what the environment draws."""
        with naming_extras(self.task):
            drawn: Any = self.observation if self.observes_frames else self.env.render_mode and self.env.render()
        if not (isinstance(drawn, np.ndarray) and drawn.dtype == np.uint8):
            raise InputError(f"{self.task} draws no frames: it needs render_mode='rgb_array', and to return uint8")
        frame = np.atleast_3d(drawn)
        return np.moveaxis(frame, 0, -1) if frame.shape[0] <= 4 < frame.shape[2] else frame

    def frame(self) -> UInt8[np.ndarray, "height width channels"]:
        """What is `drawn`, with longer sides shrunk to the view's size."""
        frame = self.drawn()
        size = tuple(min(side, self.view.size) for side in frame.shape[:2])
        return frame.copy() if size == frame.shape[:2] else np.rint(shrink(frame, size)).astype(np.uint8)


def make(task: str, view: View) -> gymnasium.Env:
    # Neither MuJoCo nor pygame then looks for a display or a sound card.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
        if not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    source, colon, name = task.partition(":")
    if not colon:
        return ControlSuite(control_suite.load(task), view)
    with naming_extras(task):
        env = gymnasium.make(name, render_mode="rgb_array") if source == "gymnasium" else call_factory(task)
    if hasattr(env, "physics") and hasattr(env, "action_spec"):
        return ControlSuite(env, view)
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{task} gave a {type(env).__name__}, not a Gymnasium or dm_control environment")
    return env


def call_factory(task: str) -> Any:
    factory = import_path("task", task)
    if not callable(factory):
        raise InputError(f"task {task} must be a function or a class that makes an environment")
    return factory(render_mode="rgb_array") if "render_mode" in inspect.signature(factory).parameters else factory()


@contextmanager
def naming_extras(task: str) -> Iterator[None]:
    try:
        yield
    except (gymnasium.error.Error, ImportError) as error:
        if "pygame" in str(error):
            raise InputError(f"drawing {task} needs the extra `gymnasium`: pip install '.[gymnasium]'") from error
        raise InputError(f"{task}: {one_line(error)}") from error
