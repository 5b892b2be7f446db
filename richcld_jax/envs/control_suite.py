"""dm_control's tasks behind Gymnasium's API, set up as in V-D4RL. They need the extra `locomotion`."""

import importlib.util
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import gymnasium
import numpy as np
from jaxtyping import Float, UInt8

from richcld_jax.errors import InputError, RichCLDError, one_line
from richcld_jax.logs import muting

QUALITIES = ("full", "plain")
ACTION_REPEAT, EPISODE_STEPS = 2, 500
NO_RENDERER = "MuJoCo cannot render here ({}). On Debian or Ubuntu: apt-get install libegl1 libgl1-mesa-dri"


@dataclass(frozen=True)
class View:
    """How frames are drawn. `plain` leaves out MuJoCo's shadows and antialiasing, which take most of a CPU's time."""

    size: int = 84
    quality: str = "full"
    camera: int = 0


class ControlSuite(gymnasium.Env):
    """A dm_control environment. An observation is all of its parts in one vector, and each action is taken twice."""

    render_mode = "rgb_array"

    def __init__(self, env: Any, view: View) -> None:
        if not 0 <= view.camera < env.physics.model.ncam:
            raise InputError(f"camera must be below {env.physics.model.ncam}, the number that this task has")
        self.env, self.view, self.camera, actions = env, view, None, env.action_spec()
        size = sum(int(np.prod(part.shape)) for part in env.observation_spec().values())
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        low, high = (
            np.broadcast_to(bound, actions.shape).astype(np.float32) for bound in (actions.minimum, actions.maximum)
        )
        self.action_space = gymnasium.spaces.Box(low, high)
        if view.quality == "plain":
            env.physics.model.vis.quality.shadowsize = env.physics.model.vis.quality.offsamples = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            self.env.task.random.seed(seed)
        return _flat(self.env.reset().observation), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = 0.0
        for _ in range(ACTION_REPEAT):
            step = self.env.step(action)
            reward += step.reward
            if step.last():
                break
        return _flat(step.observation), reward, step.discount == 0, step.last(), {}

    def render(self) -> Any:
        from dm_control.mujoco import Camera

        try:
            self.camera = self.camera or Camera(self.env.physics, self.view.size, self.view.size, self.view.camera)
            return self.camera.render().copy()  # type: ignore[attr-defined]
        except Exception as error:  # each backend fails in its own way
            raise RichCLDError(NO_RENDERER.format(one_line(error))) from error

    def physics_state(self) -> Float[np.ndarray, "size"]:
        """Positions, then velocities."""
        return self.env.physics.get_state()

    def redraw(self, states: Float[np.ndarray, "frames size"], seed: int) -> UInt8[np.ndarray, "frames side side 3"]:
        """The frames of an episode's physics states. Its seed places what they leave out, such as a target."""
        self.reset(seed=seed)
        frames = []
        for state in states:
            self.env.physics.set_state(state)
            self.env.physics.forward()
            frames.append(self.render())
        return np.stack(frames)


def load(task: str) -> Any:
    """The dm_control environment that `domain-task` names."""
    if not importlib.util.find_spec("dm_control"):
        raise InputError(f"{task} needs dm_control: install this package with its extra, pip install '.[locomotion]'")
    try:
        from dm_control import suite
    except Exception as error:  # the import loads the renderer
        raise RichCLDError(NO_RENDERER.format(one_line(error))) from error
    domain, _, name = task.partition("-")
    if domain not in suite.TASKS_BY_DOMAIN:
        raise InputError(
            f"dm_control has no domain {domain!r}, only {', '.join(suite.TASKS_BY_DOMAIN)}. "
            f"A Gymnasium task is written gymnasium:{task}"
        )
    if name not in suite.TASKS_BY_DOMAIN[domain]:
        raise InputError(f"dm_control's {domain} has no task {name!r}, only {', '.join(suite.TASKS_BY_DOMAIN[domain])}")
    # MuJoCo warns of what is deprecated in dm_control's own models, which no user can mend.
    with muting("absl", "deprecated"):
        return suite.load(domain, name, {"random": 0})


def mujoco_version() -> str:
    return version("mujoco")


def _flat(observation: dict[str, np.ndarray]) -> Float[np.ndarray, "size"]:
    return np.concatenate([np.ravel(part) for part in observation.values()], dtype=np.float32)
