"""Planning to ten random goals in each maze with no further episodes: from uniform play, and from reward-free CRIEE.

python -m experiments.goals --out=DIR [--pseudobackup=continuous] [-- MORE_FLAGS_FOR_RICHCLD]
"""

from pathlib import Path

import jax
import numpy as np
from absl import app, flags

from experiments import common
from richcld_jax.control.evaluation import evaluate
from richcld_jax.control.fqi import FQI
from richcld_jax.control.world import World
from richcld_jax.data.reading import read_episodes
from richcld_jax.data.store import Transitions
from richcld_jax.envs import PixelCamera, maze_transitions
from richcld_jax.runs.maze import maze_keys
from richcld_jax.runs.trained import TrainedDecoder, load_decoder
from richcld_jax.runs.worlds import Task

PSEUDOBACKUP = flags.DEFINE_enum("pseudobackup", "linear", ["linear", "continuous"], "How to plan.")
SOURCES = flags.DEFINE_list("sources", "uniform,reward_free", "Where the data comes from.")
flags.FLAGS.set_default("seeds", "0")
GOALS, EPISODES = 10, 200


def successes(decoder: TrainedDecoder, data: Transitions, reached: np.ndarray, world: World, seed: int) -> np.ndarray:
    """The success rate from the layout's start to each goal. `reached` is where each transition ended."""
    fqi = FQI(pseudobackup=PSEUDOBACKUP.value)

    @jax.jit
    def to_goal(key: jax.Array, data: Transitions, reached: jax.Array, world: World) -> jax.Array:
        goal_key, plan_key, test_key = jax.random.split(key, 3)
        layout = world.params.layout.replace(goal=world.params.layout.sample_free(goal_key))
        arrived = layout.at_goal(reached)
        policy = fqi.plan(plan_key, decoder, data.replace(rewards=1.0 * arrived, terminals=arrived), world.actions)
        moved = world.replace(params=world.params.replace(layout=layout))
        return evaluate(policy, moved, test_key, EPISODES, fqi.horizon)["success_rate"]

    return np.array([to_goal(key, data, reached, world) for key in jax.random.split(jax.random.key(seed), GOALS)])


def main(argv: list[str]) -> None:
    table = []
    for layout in common.LAYOUT_NAMES.value:
        world = Task(layout=layout).world(FQI().horizon)
        for source in SOURCES.value:
            command = ["maze"] if source == "uniform" else ["explore", "--rewards=none"]
            runs = common.sweep(f"{source}/{Path(layout).stem}", *command, f"--layout={layout}", *argv[1:])
            rates: list[float] = []
            for seed, run in zip(map(int, common.SEEDS.value), runs, strict=True):
                if source == "uniform":
                    data = maze_transitions(maze_keys(seed)[0], world.params.layout)
                    reached = np.asarray(PixelCamera().position(data.after))
                else:
                    data = read_episodes(run / "episodes.npz").transitions()
                    reached = np.load(run / "episodes.npz")["positions"][:, 1:].reshape(-1, 2)
                rates.extend(successes(load_decoder(run), data, reached, world, seed))
            table.append([layout, source, common.spread(rates)])
    common.write_table(["Layout", "Data", "Success over the goals"], table)


if __name__ == "__main__":
    app.run(main)
