from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax import trees
from richcld_jax.control.world import World
from richcld_jax.envs.gaussian import Gaussian
from richcld_jax.envs.rollouts import rollouts
from richcld_jax.envs.trees import Trees
from richcld_jax.errors import InputError
from richcld_jax.theory import line
from richcld_jax.theory.golf import GOLF, ValueClass

KEY, TREES = jax.random.key(0), Trees(8)
ON_TREES = GOLF(TREES.horizon, iterations=10, radius=0.5)


def shifted(shift):
    return World.create(TREES, TREES.default_params.replace(shift=shift))


def test_on_the_trees_each_wrong_decoder_costs_one_iteration():
    search = ON_TREES.run(KEY, shifted(5), ValueClass(jnp.arange(8), TREES.optimal_q))
    assert search.chosen.tolist() == [0, 1, 2, 3, 4, 5, 5, 5, 5, 5]
    assert search.version_space.tolist() == [False] * 5 + [True, False, False]
    assert search.promises.tolist() == [1] * 8


def test_an_empty_version_space_and_a_vast_class_are_errors():
    with pytest.raises(InputError, match="version space is empty"):
        ON_TREES.run(KEY, shifted(5), ValueClass(jnp.arange(3), TREES.optimal_q))
    with pytest.raises(InputError, match="1 to 8,192"):
        ON_TREES.run(KEY, shifted(5), ValueClass(jnp.arange(10**6), TREES.optimal_q))


def test_on_the_line_it_keeps_the_optimal_function_and_its_mixture_is_near_optimal():
    env = Gaussian(observation_size=4)
    world, best = World.create(env, action_points=9), line.optimal_return(env, env.default_params)
    functions = line.hypotheses(env, world.actions)
    functions = functions.replace(members=trees.take(functions.members, slice(0, None, 5)))
    search = GOLF(iterations=1500).run(KEY, world, functions)
    assert search.version_space[0]

    @jax.jit
    def mean_return(number):
        return rollouts(world, None, partial(functions.greedy, number), KEY, 4000, 4).rewards.sum(axis=1).mean()

    # Dynamic programming with quadrature, and the simulator, agree on what the optimal function earns.
    assert mean_return(0) == pytest.approx(float(search.promises[0]), abs=0.01)
    members, counts = np.unique(search.chosen, return_counts=True)
    assert mean_return(int(search.chosen[0])) < best - 0.05
    assert np.average([mean_return(int(member)) for member in members], weights=counts) > best - 0.05
