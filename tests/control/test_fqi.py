import jax
import numpy as np
import pytest

from richcld_jax.control.fqi import FQI
from richcld_jax.control.policy import best_actions
from richcld_jax.control.rewards import with_unit_rewards
from richcld_jax.cover import grid
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.data.scaling import Scaling
from richcld_jax.runs.trained import TrainedDecoder
from tests.probes import Identity


@pytest.mark.parametrize("pseudobackup", ["linear", "continuous"])
def test_random_play_on_a_line_plans_to_either_end(pseudobackup):
    random = np.random.default_rng(0)
    starts, actions = random.uniform(-4, 4, (20_000, 1, 1)), random.uniform(-1, 1, (20_000, 1, 1))
    data = episodes_from_arrays(
        np.concatenate([starts, np.clip(starts + actions, -4, 4)], axis=1), actions
    ).transitions()
    decoder, key = TrainedDecoder(Identity(), {}, Scaling.identity((1,))), jax.random.key(0)

    @jax.jit
    def first_actions(side):
        arrived = side * data.frames[data.after, 0] > 3
        policy = FQI(horizon=8, slack=0.0, pseudobackup=pseudobackup).plan(
            key, decoder, data.replace(rewards=1.0 * arrived, terminals=arrived), grid(-1, 1, 3)
        )
        return jax.vmap(policy, (None, 0, None))(key, np.array([[-2.0], [0.0], [2.0]]), 0)[:, 0]

    assert first_actions(1).tolist() == [1, 1, 1]
    assert first_actions(-1).tolist() == [-1, -1, -1]


def bandit(rewards, episodes=200, steps=40):
    """Four states that follow at random, in each of which one of three actions earns the higher reward."""
    random = np.random.default_rng(0)
    states, actions = random.integers(0, 4, (episodes, steps + 1)), random.integers(0, 3, (episodes, steps))
    earned = np.where(actions == states[:, :-1] % 3, rewards[1], rewards[0]).astype(float)
    earned[0, 0] = min(rewards)
    return episodes_from_arrays(np.eye(4)[states], actions, earned).transitions()


@pytest.mark.parametrize("rewards", [(0, 1), (-1, 0), (0.5, 1), (1000, 1000.5), (0, 1e-6), (9, 10, 0)])
def test_dense_rewards_give_the_best_action_whatever_their_zero_and_unit(rewards):
    decoder, key = TrainedDecoder(Identity(), {}, Scaling.identity((4,))), jax.random.key(0)
    policy = FQI(capacity=8).plan(key, decoder, bandit(rewards), np.arange(3))
    allowed = np.unpackbits(np.asarray(policy.best), axis=-1, count=3)[:, [policy.ball(each, 0) for each in np.eye(4)]]
    if len(rewards) == 2:
        np.testing.assert_array_equal(allowed, np.tile(np.eye(3)[[0, 1, 2, 0]], (40, 1, 1)))
    else:  # one rare loss must not make every other difference look small
        assert allowed[:, np.arange(4), [0, 1, 2, 0]].sum() > 0.95 * allowed.sum()


@pytest.mark.parametrize(
    ("terminals", "lengths", "expected"),
    [
        ([0, 0, 0, 0], [2, 2], [0, 0.5, 0, 1]),
        ([0, 1, 0, 1], [2, 2], [0, 0.5, 0, 1]),
        ([0, 0, 0, 1], [2, 2], [0.5, 0.75, 0.5, 1]),
        ([1, 0, 0, 1], [1, 3], [0.5, 0.75, 0.5, 1]),
    ],
)
def test_rewards_lose_their_zero_only_where_time_has_no_price(terminals, lengths, expected):
    episodes = Episodes(
        np.zeros((6, 1)), np.zeros((4, 1)), np.array([2.0, 3, 2, 4]), np.array(terminals, bool), np.array(lengths)
    )
    assert with_unit_rewards(episodes.transitions()).rewards.tolist() == expected


def test_slack_admits_nearly_best_actions_only_where_there_is_something_to_gain():
    q_values = np.array([[[1.0, 0.96, 0.9], [-1.0, -1.01, -2.0]]])
    assert np.unpackbits(np.asarray(best_actions(q_values, 0.05)), axis=-1, count=3).tolist() == [
        [[1, 1, 0], [1, 0, 0]]
    ]
