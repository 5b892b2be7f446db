"""Acting and planning: rollouts, OptDP, a round of CRIEE, and TD3-BC."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers.numpy_balls import numpy_optdp
from benchmarks.problems import HAS_TORCH, random_episodes
from benchmarks.timing import Cases, Row, Work, measure
from richcld_jax.control.criee import CRIEE
from richcld_jax.control.optdp import BallTransitions, optdp
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.envs import Maze, load_layout
from richcld_jax.envs.maze_data import random_walks
from richcld_jax.runs.worlds import Task

HORIZON = 40


def rollouts(transitions: int) -> Row:
    def walk(key: jax.Array) -> jax.Array:
        return random_walks(key, Maze(), layout, transitions).states.position

    layout = load_layout("rooms")
    return measure(walk, (jax.random.key(0),))


def planning_problem(
    transitions: int, states: int, actions: int = 25
) -> tuple[BallTransitions, np.ndarray, np.ndarray]:
    random, rows = np.random.default_rng(0), (1, transitions)
    pairs, next_states = (random.integers(0, most, rows, np.int32) for most in (states * actions, states))
    terminals, used = random.random(rows) < 0.01, np.ones(rows, bool)
    data = BallTransitions(pairs, next_states, np.zeros(rows), terminals, used, (states, actions))  # type: ignore[arg-type]
    rewards, bonuses = random.random((2, 1, states, actions), np.float32) / HORIZON
    return data, rewards, bonuses


def planning(transitions: int, states: int) -> Row:
    problem = planning_problem(transitions, states)
    peers = {"scipy": partial(numpy_optdp, *problem, HORIZON)}
    return measure(partial(optdp, horizon=HORIZON), jax.device_put(problem), peers)


def criee_round(episodes: int) -> Row:
    """A round in the spiral. Its arrays have the size of the whole budget from the start."""
    criee, world, key = CRIEE(episodes=episodes), Task().world(HORIZON), jax.random.key(0)
    return measure(CRIEE.step, (criee, jax.jit(criee.init)(key, world), world, key))


def td3_bc(latent: int, batch: int, width: int) -> Row:
    """A hundred steps."""
    algorithm, key = TD3BC(update_steps=100, batch_size=batch, width=width), jax.random.key(0)
    algorithm, data = algorithm.suited(random_episodes(100_000, (latent,)).transitions(), -jnp.ones(()), 1)
    problem, peers = (algorithm, jax.jit(algorithm.init)(key, data), data), dict[str, Work]()
    if HAS_TORCH:
        from benchmarks.peers.torch_td3_bc import TorchTD3BC

        peers["tuned"] = TorchTD3BC(*problem).iteration
    return measure(TD3BC.step, (*problem, key), peers)


CASES: Cases = {
    "rollouts_small": partial(rollouts, 20_000),
    "rollouts_large": partial(rollouts, 5_000_000),
    "optdp_small": partial(planning, 12_000, 100),
    "optdp_large": partial(planning, 1_200_000, 1000),
    "criee_round_small": partial(criee_round, 1000),
    "criee_round_large": partial(criee_round, 30_000),
    "td3_bc_small": partial(td3_bc, 24, 64, 64),
    "td3_bc_large": partial(td3_bc, 512, 256, 256),
}
