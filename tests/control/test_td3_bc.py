import jax
import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax.control.cloning import BC
from richcld_jax.control.td3_bc import TD3BC, Critics
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.networks import Perceptron

KEY = jax.random.key(0)
SMALL = {"update_steps": 2000, "batch_size": 64, "width": 32, "learning_rate": 3e-3}


def trained(algorithm, data, low=-1, high=1):
    algorithm, data = algorithm.suited(data, low, high)
    state = jax.jit(lambda data: algorithm.step(algorithm.init(KEY, data), data, KEY)[0])(data)
    return algorithm.policy(state, data)


def test_targets_by_hand():
    """Two episodes of three steps: the first truly ends, and the second meets a time limit."""
    rewards, terminals = np.array([[1.0, 2.0, 4.0]] * 2), np.array([[0, 0, 1], [0, 0, 0]])
    data = episodes_from_arrays(np.zeros((2, 4, 1)), np.full((2, 3, 1), 0.5), rewards, terminals).transitions()

    def constant(inputs, value):
        return Perceptron([jnp.zeros((inputs, 1))], [jnp.full(1, value)])

    critics = Critics(None, (constant(2, 16.0), constant(2, 8.0)), constant(1, 0.0))
    targets = TD3BC(discount=0.5, return_steps=2).targets(critics, data, jnp.arange(6), jnp.zeros((6, 1)))
    assert targets.tolist() == [1 + 1 + 2, 2 + 2, 4, 1 + 1 + 2, 2 + 2 + 2, 4 + 4]


def test_td3_bc_improves_on_data_whose_reward_comes_a_step_late_and_cloning_copies_it():
    random = np.random.default_rng(0)
    goals, actions = random.uniform(-1, 1, 3000), random.uniform(10, 20, (3000, 2, 1))
    placed = (actions[:, 0, 0] - 15) / 5
    first, second = np.column_stack([goals, 0 * goals, 0 * goals]), np.column_stack([goals, placed, 1 + 0 * goals])
    rewards, terminals = np.column_stack([0 * goals, -np.square(placed - goals)]), np.tile([0, 1], (3000, 1))
    data = episodes_from_arrays(np.stack([first, second, second], 1), actions, rewards, terminals).transitions()
    starts = jnp.array([[-0.6, 0, 0], [0.6, 0, 0]])
    improved = trained(TD3BC(**SMALL, return_steps=1, target_rate=0.05), data, 10, 20)
    np.testing.assert_allclose(improved(KEY, starts)[:, 0], [12, 18], atol=0.8)
    np.testing.assert_allclose(trained(BC(**SMALL), data, 10, 20)(KEY, starts)[:, 0], 15, atol=0.8)


def test_cloning_learns_discrete_actions_which_td3_bc_refuses():
    states = np.random.default_rng(0).normal(size=(50, 11, 1))
    data = episodes_from_arrays(states, 2 * (states[:, :-1, 0] > 0)).transitions()
    assert trained(BC(**SMALL), data)(KEY, jnp.array([[-1.0], [1.0]])).tolist() == [0, 2]
    with pytest.raises(ValueError, match="discrete"):
        TD3BC().init(KEY, data)
