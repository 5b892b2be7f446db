"""What a run of CRIEE leaves for people: its episodes and its pictures."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.analysis.exploration_plots import curves_figure, maze_figure
from richcld_jax.control.criee import Greedy
from richcld_jax.control.replay import Replay
from richcld_jax.control.world import World
from richcld_jax.data.formats.plain import write_plain
from richcld_jax.envs import Maze
from richcld_jax.envs.maze_data import uniform_views
from richcld_jax.envs.rollouts import rollouts
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.folder import RunFolder
from richcld_jax.runs.history import Row

DRAWN_PATHS, DRAWN_VALUES = 20, 5000


def save_episodes(folder: RunFolder, replay: Replay, world: World) -> None:
    frames = None if world.frames is None else np.asarray(world.frames)

    def observations() -> Iterator[np.ndarray]:
        return (episode if frames is None else frames[episode] for episode in replay.observations)

    others = {
        "actions": np.asarray(world.actions)[replay.actions],
        "rewards": replay.rewards,
        "terminals": replay.terminals,
    }
    with folder.create("episodes.npz") as file:
        write_plain(
            file, observations(), others | ({} if replay.positions is None else {"positions": replay.positions})
        )


def draw(folder: RunFolder, rows: list[Row], greedy: Greedy, replay: Replay, world: World, key: PRNGKeyArray) -> None:
    figures = {"curves.png": curves_figure(rows)}
    if isinstance(world.env, Maze):
        drawn = replay.positions, *quick_jit(values_and_paths)(greedy, world, key)
        figures["exploration.png"] = maze_figure(world.params.layout, *jax.device_get(drawn))
    for name, figure in figures.items():
        with folder.create(name) as file:
            figure.savefig(file, dpi=110)


def values_and_paths(greedy: Greedy, world: World, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
    """Positions all over a maze, the value of each, and some paths of the policy."""
    policy = greedy.policy
    positions, frames = uniform_views(key, world.params.layout, world.env.camera, DRAWN_VALUES)
    balls = jax.lax.map(lambda frame: policy.ball(frame, 0), frames, batch_size=125)
    paths = rollouts(world.env, world.params, policy, key, DRAWN_PATHS, len(policy.best)).states.position
    return positions, greedy.values[balls], paths
