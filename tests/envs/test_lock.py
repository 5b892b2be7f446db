import jax
import numpy as np
import pytest

from richcld_jax.envs import Lock
from richcld_jax.envs.rollouts import rollouts

LOCK = Lock(horizon=5)
PARAMS = LOCK.random_params(jax.random.key(1))


def play(wrong_at):
    def policy(key, observation, step):
        return (PARAMS.combination[step, (LOCK.rotation @ observation)[:2].argmax()] + (step == wrong_at)) % 10

    return rollouts(LOCK, PARAMS, policy, jax.random.key(0), 2000, 5)


def test_the_combination_pays_one_at_the_last_step_through_both_good_states():
    episodes = play(wrong_at=-1)
    assert (episodes.rewards == np.array([0, 0, 0, 0, 1])).all()
    assert (episodes.terminals == np.array([0, 0, 0, 0, 1])).all()
    np.testing.assert_allclose(episodes.states.chain.mean(axis=0), 0.5, atol=0.05)


def test_a_wrong_action_is_final_and_pays_a_little_half_of_the_time():
    episodes = play(wrong_at=2)
    assert (episodes.states.chain[:, 3:] == 2).all()
    np.testing.assert_allclose(episodes.rewards.mean(axis=0), [0, 0, 0.05, 0, 0], atol=0.004)
    known = jax.vmap(LOCK.known_reward, (0, 0, None))(episodes.observations[0, :-1], episodes.actions[0], PARAMS)
    np.testing.assert_allclose(known, [0, 0, 0.05, 0, 0])


def test_observations_are_noisy_one_hots_times_a_hadamard_matrix():
    unrotated = play(wrong_at=-1).observations[:, 2] @ LOCK.rotation.T / 16
    np.testing.assert_allclose(unrotated.mean(axis=0), [0.5, 0.5, 0, 0, 0, 1, 0, 0, 0], atol=0.04)
    assert unrotated[:, 2:].std(axis=0).mean() == pytest.approx(0.1, rel=0.05)
    assert [Lock(horizon).rotation.shape[1] for horizon in (4, 5, 25, 100)] == [8, 16, 32, 128]
