"""The maze of the paper's appendix C.2, as a gymnax environment."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray, UInt8

from richcld_jax.envs.cameras import Camera, PixelCamera, PositionCamera
from richcld_jax.envs.layout import Layout, load_layout
from richcld_jax.errors import InputError

REACH = 0.2
NOISE = 0.01
START_JITTER = 0.03


@struct.dataclass
class MazeState(environment.EnvState):
    position: Float[Array, "2"]
    distractors: Float[Array, "distractors 2"]


@struct.dataclass(kw_only=True)
class MazeParams(environment.EnvParams):
    layout: Layout
    max_steps_in_episode: int = 2000


@dataclass(frozen=True)
class Maze(environment.Environment):
    """A point in the unit square that moves by its action plus noise, and stops at its first contact with a wall.

    As in the paper, it starts anywhere and earns nothing. With `from_start` it starts near the layout's start. With
    `to_goal`, a step that ends in the goal disc pays 1 and ends the episode.

    >>> maze = Maze()
    >>> frame, state = maze.reset(jax.random.key(0), MazeParams(layout=load_layout("rooms")))
    >>> frame.shape, int(frame.sum())
    ((100, 100, 1), 1)
    """

    camera: Camera = PixelCamera()
    from_start: bool = False
    to_goal: bool = False

    @property
    def default_params(self) -> MazeParams:
        return MazeParams(layout=load_layout("spiral"))

    def reset_env(self, key: PRNGKeyArray, params: MazeParams) -> tuple[Array, MazeState]:
        position_key, distractors_key, frame_key = jax.random.split(key, 3)
        layout = params.layout
        if self.to_goal and layout.goal is None:
            raise InputError("this task needs a layout with a 'goal'")
        if not self.from_start:
            position = layout.sample_free(position_key)
        elif layout.start is None:
            raise InputError("this task needs a layout with a 'start'")
        else:
            position = layout.move(layout.start, _uniform_step(position_key, START_JITTER, (2,)))
        distractors = jax.random.uniform(distractors_key, (self.camera.distractors, 2))
        state = MazeState(time=jnp.zeros((), int), position=position, distractors=distractors)
        return self.observe(frame_key, state, None, params), state

    def step_env(
        self, key: PRNGKeyArray, state: MazeState, action: Float[Array, "2"], params: MazeParams
    ) -> tuple[Array, MazeState, Array, Array, dict[str, Any]]:
        noise_key, distractors_key, frame_key = jax.random.split(key, 3)
        step = jnp.clip(action, -REACH, REACH) + NOISE * jax.random.uniform(noise_key, (2,))
        # Distractors walk at random, pass over walls and bounce off the border.
        wandered = state.distractors + _uniform_step(distractors_key, REACH, state.distractors.shape)
        state = MazeState(
            time=state.time + 1,
            position=params.layout.move(state.position, step),
            distractors=1 - jnp.abs(1 - jnp.abs(wandered)),
        )
        arrived = self.is_terminated(state, params)
        return self.observe(frame_key, state, action, params), state, arrived.astype(jnp.float32), arrived, {}

    def observe(
        self, key: PRNGKeyArray, state: MazeState, action: Any, params: MazeParams
    ) -> UInt8[Array, "size size channels"]:
        return self.camera.draw(key, state.position, state.distractors)

    def is_terminated(self, state: MazeState, params: MazeParams) -> Bool[Array, ""]:
        return params.layout.at_goal(state.position) if self.to_goal else jnp.array(False)

    def known_reward(self, observation: Array, action: Float[Array, "2"], params: MazeParams) -> Float[Array, ""]:
        """R(x, a): whether the average step from the lit pixel's middle ends in the goal disc."""
        if not isinstance(self.camera, PixelCamera):
            raise InputError("the maze's reward is known only from the pixel observation")
        position = self.camera.position(jnp.argmax(observation))
        return params.layout.at_goal(params.layout.move(position, action + NOISE / 2)).astype(jnp.float32)

    @property
    def num_actions(self) -> int:
        return 2

    def action_space(self, params: MazeParams | None = None) -> spaces.Box:
        return spaces.Box(-REACH, REACH, (2,))

    def observation_space(self, params: MazeParams | None = None) -> spaces.Box:
        dtype = jnp.dtype("float32" if isinstance(self.camera, PositionCamera) else "uint8")
        return spaces.Box(0, self.camera.brightest, self.camera.shape, dtype)

    def state_space(self, params: MazeParams) -> spaces.Dict:
        return spaces.Dict(
            {
                "position": spaces.Box(0, 1, (2,)),
                "distractors": spaces.Box(0, 1, (self.camera.distractors, 2)),
                "time": spaces.Discrete(params.max_steps_in_episode + 1),
            }
        )


def _uniform_step(key: PRNGKeyArray, most: float, shape: tuple[int, ...]) -> Array:
    return jax.random.uniform(key, shape, minval=-most, maxval=most)
