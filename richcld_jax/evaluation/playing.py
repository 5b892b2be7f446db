"""Playing episodes side by side in simulators on the host."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.data.episodes import Episodes
from richcld_jax.data.store import join
from richcld_jax.envs.simulators import Simulator
from richcld_jax.errors import InputError

Played: TypeAlias = dict[str, np.ndarray]
"""One episode. `actions`, `rewards` and `terminals` have a row for each step. `state`, `seed`, dm_control's
`physics_state` and, if they were drawn, `frames` have one more."""

Act: TypeAlias = Callable[[dict[str, np.ndarray], int], Sequence[np.ndarray] | np.ndarray]
"""Takes the newest row of every episode, and the step's number, and gives each episode's action."""


def play(
    simulators: Sequence[Simulator], act: Act | None, seed: Sequence[int], steps: int, draw: bool = False
) -> list[Played]:
    """An episode of at most `steps` steps in each simulator. With no `act`, actions are uniform."""
    seeds = np.random.default_rng(seed).integers(2**31, size=len(simulators))
    episodes: list[dict[str, list]] = [defaultdict(list) for _ in simulators]

    def look(number: int) -> dict[str, np.ndarray]:
        simulator = simulators[number]
        row = {"state": simulator.state(), "seed": seeds[number]}
        row |= {"physics_state": simulator.mujoco.physics_state()} if simulator.mujoco else {}
        row |= {"frames": simulator.frame()} if draw else {}
        for name, value in row.items():
            episodes[number][name].append(value)
        return row

    for simulator, each in zip(simulators, seeds, strict=True):
        simulator.reset(int(each))
    playing = list(range(len(simulators)))
    newest = [look(number) for number in playing]
    for step in range(steps):
        # Episodes that are over stay in the batch, so that the policy compiles once.
        actions = act({name: np.stack([row[name] for row in newest]) for name in newest[0]}, step) if act else None
        for number in tuple(playing):
            action = simulators[number].random_action() if actions is None else actions[number]
            reward, terminal, is_over = simulators[number].step(action)
            for name, value in (("actions", action), ("rewards", np.float32(reward)), ("terminals", terminal)):
                episodes[number][name].append(value)
            newest[number] = look(number)
            if is_over:
                playing.remove(number)
        if not playing:
            break
    return [{name: np.array(column) for name, column in episode.items()} for episode in episodes]


def joined(played: Sequence[Played], name: str) -> np.ndarray:
    return np.concatenate([episode[name] for episode in played])


def as_episodes(played: Sequence[Played], observations: str) -> Episodes:
    """The episodes, with one of their columns as the observations."""
    columns: dict[str, Any] = {name: joined(played, name) for name in ("actions", "rewards", "terminals")}
    return Episodes(
        joined(played, observations), **columns, lengths=np.array([len(each["actions"]) for each in played])
    )


def mean_return(played: Sequence[Played]) -> float:
    return float(joined(played, "rewards").sum(dtype=float) / len(played))


def acting(policy: Any, key: PRNGKeyArray, observations: str, stack: int) -> Act:
    """A loaded policy that sees one of the columns, and keeps its own stack of frames."""
    recent = None

    def choose(newest: dict[str, np.ndarray], step: int) -> np.ndarray:
        nonlocal recent
        recent = pushed(recent if step else None, newest[observations], stack)
        return np.asarray(act(policy, key, recent, step))

    return choose


@partial(jax.jit, static_argnames="stack")
def pushed(recent: Array | None, frames: Array, stack: int) -> Array:
    """Each episode's last frames, with the newest added. The first stands in for earlier ones, as in the data."""
    return jnp.stack([frames] * stack, 1) if recent is None else jnp.concatenate([recent[:, 1:], frames[:, None]], 1)


@jax.jit
def act(policy: Any, key: PRNGKeyArray, recent: Array, step: Array) -> Array:
    keys = jax.random.split(jax.random.fold_in(key, step), len(recent))
    return jax.vmap(policy, (0, 0, None))(keys, join(recent), step)


def observed_column(simulator: Simulator, shape: tuple[int, ...], whose: str) -> str:
    """Which of `frames` and `state` has the shape of one observation."""
    state = simulator.state().shape
    if shape == state:
        return "state"
    if shape != (frame := simulator.frame().shape):
        raise InputError(
            f"{simulator.task} gives frames of shape {frame} or states of shape {state}, "
            f"and {whose} {shape}: see --image_size"
        )
    return "frames"


def check_actions(task: str, space: spaces.Space, shape: tuple[int, ...], whose: str) -> None:
    """Refuses actions of another kind or size than the task's. One discrete action has no axis."""
    own = () if isinstance(space, spaces.Discrete) else (int(np.prod(space.shape or 1)),)
    if shape != own:
        theirs, ours = (f"have {each[0]} numbers" if each else "are discrete" for each in (own, shape))
        raise InputError(f"the actions of {task} {theirs}, and {whose} {ours}")
