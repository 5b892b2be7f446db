import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from richcld_jax.control.optdp import BallTransitions, cautious_dp, optdp
from richcld_jax.cover import bonus
from tests.control.tabular import ACTIONS, STATES, random_problem, value_iteration

HORIZON = 5
plan = jax.jit(optdp, static_argnames=("horizon", "capped"))


def sampled(seed, size):
    transitions, rewards = random_problem(seed, HORIZON)
    random = np.random.default_rng(seed)
    pairs = random.integers(0, STATES * ACTIONS, 400)
    reached = (random.random((400, 1)) > transitions.reshape(-1, STATES)[pairs].cumsum(axis=1)).sum(axis=1)
    columns = pairs, reached, rewards.ravel()[pairs], np.zeros(400, bool), np.arange(400) < size
    return (
        BallTransitions(*(jnp.array(column)[None] for column in columns), shape=(STATES, ACTIONS)),
        transitions,
        rewards,
    )


@given(st.integers(0, 10_000), st.booleans())
def test_without_a_bonus_it_is_value_iteration_on_the_empirical_model(seed, capped):
    data, _, rewards = sampled(seed, 300)
    counts = np.zeros((STATES * ACTIONS, STATES))
    np.add.at(counts, (data.pairs[0, :300], data.next_states[0, :300]), 1)
    empirical = (counts / counts.sum(axis=1, keepdims=True)).reshape(STATES, ACTIONS, STATES)
    exact = value_iteration(empirical, rewards, HORIZON)
    np.testing.assert_allclose(
        plan(data, data.mean_rewards(), jnp.zeros((1, STATES, ACTIONS)), HORIZON, capped=capped), exact, atol=1e-5
    )
    np.testing.assert_allclose(cautious_dp(data, data.mean_rewards(), HORIZON, caution=0), exact, atol=1e-5)


@given(st.integers(0, 10_000), st.sampled_from([0, 3, 10, 400]), st.booleans())
def test_with_the_bonus_it_is_optimistic(seed, size, capped):
    data, transitions, rewards = sampled(seed, size)
    q_values = plan(data, data.mean_rewards(), bonus(data.counts(), 1.5, 1.0), HORIZON, capped=capped)
    assert (q_values >= value_iteration(transitions, rewards, HORIZON)).all()


def one_state(terminal=False):
    """Action 0 has been tried three times, pays 0.2 and leads back; action 1 never has."""
    columns = [0] * 3, [0] * 3, [0.2] * 3, [terminal] * 3, [True] * 3
    return BallTransitions(*(jnp.array([column]) for column in columns), shape=(1, 2))


def test_only_the_capped_rule_prefers_a_tried_action_to_an_untried_one():
    data = one_state()
    arguments = data, data.mean_rewards(), bonus(data.counts(), 1.0, 1.0), 2
    np.testing.assert_allclose(plan(*arguments)[:, 0], [[1.9, 2.4], [0.7, 1.2]], rtol=1e-6)
    np.testing.assert_allclose(plan(*arguments, capped=True)[:, 0], [[1.7, 1], [0.7, 1]], rtol=1e-6)


def test_the_greedy_plan_stops_at_endings_and_distrusts_what_it_has_not_seen():
    data = one_state(terminal=True)
    np.testing.assert_allclose(cautious_dp(data, data.mean_rewards(), 2)[:, 0], [[0.15, 0], [0.15, 0]], rtol=1e-6)
    costs = cautious_dp(data, -data.mean_rewards(), 2)[0, 0]
    assert costs[0] > costs[1]


def test_each_step_plans_with_its_own_layer():
    columns = [[0], [1]], [[1], [0]], [[0.25], [0.5]], [[False]] * 2, [[True]] * 2
    data = BallTransitions(*map(jnp.array, columns), shape=(2, 1))
    assert plan(data, data.mean_rewards(), jnp.zeros((2, 2, 1)), 2, capped=True)[..., 0].tolist() == [
        [0.75, 0],
        [0, 0.5],
    ]
