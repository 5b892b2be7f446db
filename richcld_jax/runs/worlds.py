"""The environments that `explore` knows by name, and the settings that suit each."""

import os
from dataclasses import dataclass
from typing import Any

import gymnax
import jax
import numpy as np
from gymnax.environments.environment import Environment

from richcld_jax.control.world import World
from richcld_jax.envs import LAYOUTS, Lock, Maze, MazeParams, load_layout
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.errors import InputError
from richcld_jax.options import check_options, option
from richcld_jax.runs.catalogue import import_path


@dataclass(frozen=True)
class Task:
    """What to explore. From Python, `env` may be an environment, and `params` its parameters."""

    env: str | Environment = option("maze", "maze, lock, a gymnax id, or your own environment as module:Class.")
    layout: str | os.PathLike = option("spiral", f"The maze's layout: one of {', '.join(LAYOUTS)}, or a JSON file.")
    observation: str = option("pixel", "How the maze's agent is drawn.", choices=tuple(CAMERAS))
    action_points: int = option(5, "Points along each side of the grid that covers a box of actions.", least=2)
    params: Any = None

    def __post_init__(self) -> None:
        check_options(self)

    def world(self, horizon: int, seed: int = 0, reward_free: bool = False) -> World:
        """The seed draws the lock's combination. Reward-free, the maze's episodes do not end at the goal."""
        env, params = self.env, self.params
        if env == "maze":
            env = Maze(CAMERAS[self.observation], from_start=True, to_goal=not reward_free)
            params = params or MazeParams(layout=load_layout(self.layout), max_steps_in_episode=horizon)
        elif env == "lock":
            env = Lock(horizon)
            params = params or env.random_params(jax.random.fold_in(jax.random.key(np.uint32(seed)), 2**32 - 1))
        elif isinstance(env, str):
            env = make_environment(env)
        return World.create(env, params, self.action_points)

    def suggested(self, horizon: int | None = None) -> dict[str, Any]:
        """CRIEE's settings where the environment calls for others than the defaults, which are the maze's."""
        if self.env == "maze" or isinstance(self.env, Maze):
            return {}
        if self.env == "lock" or isinstance(self.env, Lock):
            horizon = horizon or getattr(self.env, "horizon", Lock.horizon)
            return {"horizon": horizon, "round_episodes": 8 * horizon, "episodes": 8 * horizon * (4 * horizon + 1)}
        env = make_environment(self.env) if isinstance(self.env, str) else self.env
        return {"horizon": int((self.params or env.default_params).max_steps_in_episode)}


def make_environment(name: str) -> Environment:
    if ":" in name:
        found = import_path("env", name)
        env = found() if isinstance(found, type) and issubclass(found, Environment) else found
        if not isinstance(env, Environment):
            raise InputError(f"env {name} is not a gymnax environment")
        return env
    if name not in gymnax.registered_envs:
        raise InputError(
            f"env must be maze, lock, module:Class or one of {', '.join(gymnax.registered_envs)}, not {name!r}"
        )
    return gymnax.make(name)[0]
