"""dm_control's cheetah and walker as V-D4RL sets them up. They run on the host, and need the extra `locomotion`."""

import importlib.util
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from richcld_jax.errors import InputError, RichCLDError, one_line

TASKS = ("cheetah-run", "walker-walk")
QUALITIES = ("full", "plain")
ACTION_REPEAT, EPISODE_STEPS, CAMERA = 2, 500, 0
NO_RENDERER = "MuJoCo cannot render here ({}). On Debian or Ubuntu: apt-get install libegl1 libgl1-mesa-dri"


class Simulators:
    """Several episodes of a task, in step with each other. Their observations are dm_control's state vectors."""

    def __init__(self, task: str, count: int) -> None:
        self.task, self.envs = task, [load(task) for _ in range(count)]
        self.action_size: int = self.envs[0].action_spec().shape[0]

    def reset(self, seed: tuple[int, ...]) -> Float[np.ndarray, "episodes size"]:
        for number, env in enumerate(self.envs):
            env.task.random.seed((*seed, number))
        return np.stack([_flat(env.reset().observation) for env in self.envs])

    def step(self, actions: np.ndarray) -> tuple[Float[np.ndarray, "episodes size"], Float[np.ndarray, "episodes"]]:
        repeats = [
            [env.step(action) for _ in range(ACTION_REPEAT)] for env, action in zip(self.envs, actions, strict=True)
        ]
        rewards = [sum(step.reward for step in steps) for steps in repeats]
        return np.stack([_flat(steps[-1].observation) for steps in repeats]), np.array(rewards, np.float32)

    def physics_states(self) -> Float[np.ndarray, "episodes size"]:
        """Positions, then velocities: all that a frame depends on."""
        return np.stack([env.physics.get_state() for env in self.envs])


class Renderer:
    """Frames of physics states. `plain` leaves out shadows and antialiasing, which take most of a CPU's time."""

    def __init__(self, task: str, size: int = 84, quality: str = "full") -> None:
        self.physics = load(task).physics
        if quality == "plain":
            self.physics.model.vis.quality.shadowsize = self.physics.model.vis.quality.offsamples = 0
        from dm_control.mujoco import Camera

        try:
            self.camera = Camera(self.physics, size, size, CAMERA)
            self.camera.render()
        except Exception as error:  # each backend fails in its own way
            raise RichCLDError(NO_RENDERER.format(one_line(error))) from error

    def __call__(self, states: Float[np.ndarray, "frames _"]) -> UInt8[np.ndarray, "frames size size 3"]:
        frames = np.empty((len(states), self.camera.height, self.camera.width, 3), np.uint8)
        for number, state in enumerate(states):
            self.physics.set_state(state)
            self.physics.forward()
            frames[number] = self.camera.render()
        return frames


def load(task: str) -> Any:
    if not importlib.util.find_spec("dm_control"):
        raise InputError(f"{task} needs dm_control: install this package with its extra, pip install '.[locomotion]'")
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")  # it needs no display
    try:
        from dm_control import suite
    except Exception as error:  # the import loads the renderer
        raise RichCLDError(NO_RENDERER.format(one_line(error))) from error
    # MuJoCo warns of what is deprecated in dm_control's own models, which no user can mend.
    with _quiet("absl"):
        return suite.load(*task.split("-"))


@contextmanager
def _quiet(logger: str) -> Iterator[None]:
    def is_grave(record: logging.LogRecord) -> bool:
        return "deprecated" not in record.getMessage()

    logging.getLogger(logger).addFilter(is_grave)
    try:
        yield
    finally:
        logging.getLogger(logger).removeFilter(is_grave)


def mujoco_version() -> str:
    return version("mujoco")


def _flat(observation: dict[str, np.ndarray]) -> Float[np.ndarray, "size"]:
    return np.concatenate([np.ravel(part) for part in observation.values()], dtype=np.float32)
