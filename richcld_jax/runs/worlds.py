"""The environments that `explore` knows by name, and the settings that suit each."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.environment import Environment

from richcld_jax.control.criee import CRIEE
from richcld_jax.control.world import World
from richcld_jax.envs import LAYOUTS, Lock, Maze, MazeParams, load_layout
from richcld_jax.envs.cameras import CAMERAS
from richcld_jax.envs.rollouts import rollouts
from richcld_jax.errors import InputError
from richcld_jax.networks import MLP
from richcld_jax.objectives import BCRL
from richcld_jax.options import check_options, import_path, option
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.catalogue import find_class
from richcld_jax.runs.choices import suitable_decoder

SAMPLED_EPISODES, SAMPLED_STEPS = 8, 32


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
            params = params or env.random_params(side_key(seed))
        elif isinstance(env, str):
            env = make_environment(env)
        return World.create(env, params, self.action_points)

    def suggested(self, **settings: Any) -> CRIEE:
        """CRIEE as `richcld explore` sets it for this task, except for `settings`. Its own defaults are the maze's."""
        suited: dict[str, Any] = {}
        if self.env == "lock" or isinstance(self.env, Lock):
            suited = lock_settings(settings.get("horizon", getattr(self.env, "horizon", Lock.horizon)))
        elif self.env != "maze" and not isinstance(self.env, Maze):
            env = make_environment(self.env) if isinstance(self.env, str) else self.env
            horizon = int((self.params or env.default_params).max_steps_in_episode)
            suited = {"horizon": horizon}
        if "objective" not in suited | settings:
            suited["objective"] = BCRL(decoder=find_class("decoder", self.suitable_decoder())())
        return CRIEE(**suited | settings)

    def suitable_decoder(self) -> str:
        """The decoder that `train` would pick for episodes of uniform play."""
        task = replace(self, action_points=2)
        if self.env == "maze":  # from anywhere, so that it needs neither a start nor a goal
            task = replace(
                task, env=Maze(CAMERAS[self.observation]), params=MazeParams(layout=load_layout(self.layout))
            )
        world = task.world(SAMPLED_STEPS)
        return suitable_decoder(jax.eval_shape(world.reset_env, side_key(0))[0].shape, partial(uniform_frames, world))[
            0
        ]


def uniform_frames(world: World) -> np.ndarray:
    def act(key: jax.Array, *_: jax.Array) -> jax.Array:
        return jax.random.randint(key, (), 0, len(world.actions))

    def play(key: jax.Array) -> jax.Array:
        return jnp.concatenate(rollouts(world, None, act, key, SAMPLED_EPISODES, SAMPLED_STEPS).observations)

    return np.asarray(jax.jit(play)(side_key(0)))


def lock_settings(horizon: int) -> dict[str, Any]:
    """The lock's states are few and its observations noisy, so its decoder must be kept from memorising the noise.

    The bonuses outweigh the small reward for going wrong, which is also what tells a live state from a dead one. The
    deepest states are the rarest: `reach` whitening would shrink them, and a longer lock needs more to part them.
    """
    is_long = horizon > 32
    decoder = MLP(latent_size=64, decoder_width=256) if is_long else MLP()
    bcrl = BCRL(decoder, weight_decay=0.2, whitening="step", latent_penalty=0.0)
    return {
        "objective": bcrl.replace(predict_rewards=True, reward_weight=2.0),
        "horizon": horizon,
        "episodes": 20 * horizon * (horizon + 4),
        "batch_episodes": horizon,
        "greedy_batches": 2,
        "round_iterations": min(4, max(2, horizon // 6)),
        "capacity": 12 * horizon,
        "eta": min(0.5, max(0.3, round(1.5 / max(horizon, 1) ** 0.5, 2))),
        "balance": 0.4 if is_long else 0.25,
        "jitter": 0.5,
        "bonus_scale": 1.0,
        "state_bonus_scale": 1.0,
    }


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
