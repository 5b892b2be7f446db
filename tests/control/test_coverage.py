import jax
import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax.control.coverage import ball_concentrability_bound, bellman_transfer_bound
from richcld_jax.control.world import World
from tests.control.tabular import ACTIONS, STATES, Tabular, occupancy, random_problem

HORIZON = 3


@pytest.mark.parametrize("seed", range(2))
def test_both_bounds_lie_just_below_the_exact_coefficients(seed):
    transitions, rewards = random_problem(seed, HORIZON)
    tables = np.random.default_rng(seed).random((4, HORIZON, STATES, ACTIONS))
    offline = occupancy(transitions, np.tile([0.8, 0.2], (HORIZON, STATES, 1)))
    greedy = np.array([occupancy(transitions, np.eye(ACTIONS)[table.argmax(axis=-1)]) for table in tables])
    later = np.pad(tables.max(axis=-1)[:, 1:], ((0, 0), (0, 1), (0, 0)))
    errors = tables - rewards - np.einsum("sat,fht->fhsa", transitions, later)
    transfer = np.einsum("ghsa,fhsa->gf", greedy, np.abs(errors)) / np.sqrt((offline * errors**2).sum(axis=(2, 3))).sum(
        axis=1
    )
    concentrability = (greedy / np.maximum(offline, 1e-12)).max()

    arguments = (
        jax.random.key(0),
        World.create(Tabular(), (jnp.array(transitions), jnp.array(rewards))),
        lambda key, observation, step: jax.random.bernoulli(key, 0.2).astype(int),
        lambda observation, step: jnp.array(tables)[:, step, observation.argmax()],
    )
    assert 0.9 < bellman_transfer_bound(*arguments, HORIZON, episodes=8000) / transfer.max() < 1.02
    assert (
        0.8
        < ball_concentrability_bound(*arguments, jnp.argmax, STATES, HORIZON, episodes=200_000) / concentrability
        <= 1
    )
