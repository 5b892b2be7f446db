"""Theorems 3.1, 3.2 and 4.2: what GOLF.DBR and the literal CRIEE lose, and how many episodes they need."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from matplotlib.axes import Axes

from richcld_jax import trees
from richcld_jax.control.criee import CRIEE
from richcld_jax.control.evaluation import evaluate
from richcld_jax.control.world import World
from richcld_jax.envs.gaussian import Gaussian
from richcld_jax.envs.rollouts import rollouts, uniform_policy
from richcld_jax.envs.trees import Trees
from richcld_jax.networks import MLP
from richcld_jax.objectives import BCRL
from richcld_jax.runs.explore import explore
from richcld_jax.runs.host import Host
from richcld_jax.runs.worlds import Task
from richcld_jax.theory import line
from richcld_jax.theory.golf import GOLF, ValueClass

ENV, KEY = Gaussian(observation_size=4), jax.random.key(0)
HORIZON, TEST_EPISODES, NEAR = ENV.default_params.max_steps_in_episode, 4000, 0.05
CLASS_SIZES, SUBCLASSES = (8, 16, 32, 64, 128), 32
LITERAL = CRIEE(
    objective=BCRL(
        decoder=MLP(2, decoder_width=32),
        head_width=32,
        outputs=2,
        novelty=1.0,
        whitening="spread",
        adversary_learning_rate=3e-3,
        debiasing_learning_rate=1e-3,
        check_size=256,
    ),
    per_step=True,
    ball_discriminators=True,
    roll_in=True,
    capped=True,
    greedy_batches=0,
    trial_batches=0,
    state_bonus_scale=0.0,
    balance=0.0,
    urgency=0.0,
    caution=0.0,
    reuse_episodes=False,
    rewards="known",
    horizon=HORIZON,
    round_batches=1,
    round_iterations=1,
    batch_episodes=200,
    episodes=8000,
    capacity=12,
    bonus_scale=0.3,
)


@cache
def gaussian_problem() -> tuple[World, ValueClass, np.ndarray]:
    """The world, the class, and how much the greedy policy of each member loses."""
    world = World.create(ENV, action_points=9)
    functions = line.hypotheses(ENV, world.actions)

    def mean_return(number: Array) -> Array:
        return (
            rollouts(world, None, partial(functions.greedy, number), KEY, TEST_EPISODES, HORIZON).rewards.sum(1).mean()
        )

    returns = np.asarray(jax.lax.map(mean_return, jnp.arange(len(functions))))
    return world, functions, line.optimal_return(ENV, world.params) - returns


def running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values, axis=-1) / np.arange(1, values.shape[-1] + 1)


def golf(axes: Axes) -> dict[str, Any]:
    world, functions, losses = gaussian_problem()
    searches = [GOLF(HORIZON).run(jax.random.key(seed), world, functions) for seed in range(3)]
    curves = running_mean(losses[np.stack([search.chosen for search in searches])])
    uniform = rollouts(ENV, world.params, uniform_policy(ENV, world.params), KEY, TEST_EPISODES, HORIZON)
    uniform_loss = line.optimal_return(ENV, world.params) - float(uniform.rewards.sum(axis=1).mean())
    axes.semilogx(HORIZON * np.arange(1, curves.shape[1] + 1), curves.T, color="tab:blue")
    axes.axhline(uniform_loss, color="grey", linestyle=":", label="uniform play")
    axes.set(xlabel="episodes", ylabel="suboptimality of the mixture", title="GOLF.DBR", ylim=(0, None))
    axes.legend()
    probed = jax.vmap(functions.values, (0, None), 1)(uniform.observations[:8, 1], jnp.array(1)).reshape(
        len(functions), -1
    )
    return {
        "golf_suboptimality": float(curves[:, -1].max()),
        "golf_keeps_optimal": all(bool(search.version_space[0]) for search in searches),
        "golf_distinct_functions": len(np.unique(np.round(probed, 4), axis=0)),
        "golf_share_overpromising": float(np.mean(searches[0].promises > searches[0].promises[0] + 0.01)),
        "uniform_suboptimality": uniform_loss,
    }


def episodes_needed(is_poor: np.ndarray, horizon: int) -> float:
    """The mean over runs of the episodes up to the last iteration that plays a poor policy."""
    return float(horizon * np.max(is_poor * np.arange(1, is_poor.shape[1] + 1), axis=1).mean())


def on_trees(size: int) -> float:
    env, shifts = Trees(size), jnp.arange(size)
    world, search = World.create(env), GOLF(env.horizon, iterations=size, radius=0.5, starts=1).search

    def chosen(shift: Array) -> Array:
        shifted = world.replace(params=world.params.replace(shift=shift))
        return search(jax.random.fold_in(KEY, shift), shifted, ValueClass(shifts, env.optimal_q)).chosen

    return episodes_needed(np.asarray(jax.lax.map(chosen, shifts) != shifts[:, None]), env.horizon)


def on_gaussian(size: int) -> float:
    world, functions, losses = gaussian_problem()

    def chosen(key: Array) -> Array:
        numbers = jnp.append(1 + jax.random.choice(key, len(functions) - 1, (size - 1,), replace=False), 0)
        subclass = functions.replace(members=trees.take(functions.members, numbers))
        return numbers[GOLF(HORIZON, iterations=500).search(key, world, subclass).chosen]

    return episodes_needed(losses[jax.lax.map(chosen, jax.random.split(KEY, SUBCLASSES))] > NEAR, HORIZON)


def lower_bound(axes: Axes) -> dict[str, Any]:
    figures: dict[str, Any] = {"class_sizes": CLASS_SIZES}
    for name, needed in (("tree", on_trees), ("lipschitz", on_gaussian)):
        figures[f"{name}_episodes"] = episodes = list(map(needed, CLASS_SIZES))
        figures[f"{name}_slope"] = float(np.polyfit(np.log(CLASS_SIZES), np.log(episodes), 1)[0])
        axes.loglog(CLASS_SIZES, episodes, marker=".", label={"tree": "tree family"}.get(name, "Lipschitz dynamics"))
    axes.set(xlabel="functions in the class", ylabel="episodes", title="Theorem 3.2")
    axes.legend()
    return figures


def criee(axes: Axes) -> dict[str, Any]:
    task, curves = Task(ENV), []
    world = task.world(HORIZON)
    for seed in range(2):
        [result] = explore(task, LITERAL, seed=seed, host=Host(progress=False))
        assert result.mixture is not None
        members = (trees.take(result.mixture.members, number) for number in range(LITERAL.rounds))
        returns = np.array([evaluate(member, world, KEY, TEST_EPISODES, HORIZON)["mean_return"] for member in members])
        curves.append(line.optimal_return(ENV, world.params) - running_mean(returns))
    episodes = LITERAL.round_episodes * np.arange(1, LITERAL.rounds + 1)
    axes.plot(episodes, np.transpose(curves), color="tab:blue")
    axes.set(xlabel="episodes", ylabel="suboptimality of the mixture", title="Theorem 4.2", ylim=(0, None))
    shown = [0, LITERAL.rounds // 4 - 1, LITERAL.rounds // 2 - 1, -1]
    return {"criee_episodes": episodes[shown].tolist(), "criee_suboptimality": np.mean(curves, axis=0)[shown].tolist()}
