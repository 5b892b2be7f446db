import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from experiments.theory import decoding
from richcld_jax.envs.gaussian import Gaussian
from richcld_jax.errors import InputError
from richcld_jax.networks import Head
from richcld_jax.pseudobackup import continuous_pseudobackup
from richcld_jax.theory import counterexample, lipschitz
from richcld_jax.theory.exact_bcrl import exact_bcrl
from richcld_jax.theory.lipschitz import Pairs, lipschitz_regression

KEY = jax.random.key(0)


def problem(seed, points):
    random = np.random.default_rng(seed)
    return Pairs(random.random((points, 2)), random.random((points, 1))), 3 * random.random(points)


@given(st.integers(0, 1000), st.integers(1, 120))
def test_the_fit_is_lipschitz_on_and_off_the_data_and_keeps_the_mean(seed, points):
    (pairs, targets), (others, _) = problem(seed, points), problem(seed + 1, 30)
    fit = lipschitz_regression(pairs, targets)
    np.testing.assert_allclose(fit(pairs), fit.values, atol=1e-5)
    assert fit.values.mean() == pytest.approx(targets.mean(), abs=1e-5)
    for where in (pairs, others):
        assert (fit(where)[:, None] - fit(where) <= where.distances(where) + 1e-5).all()


def test_adding_constraints_as_they_break_reaches_another_solvers_optimum(monkeypatch):
    monkeypatch.setattr(lipschitz, "NEIGHBOURS", 1)
    pairs, targets = problem(0, 20)
    slack = {"type": "ineq", "fun": lambda values: (pairs.distances(pairs) - values[:, None] + values).ravel()}
    expected = minimize(lambda values: np.square(values - targets).sum(), np.zeros(20), constraints=slack, tol=1e-10).x
    np.testing.assert_allclose(lipschitz_regression(pairs, targets).values, expected, atol=1e-3)


def test_a_trained_head_comes_close_to_the_exact_fit_and_never_beats_it():
    inputs = np.linspace(-1, 1, 200, dtype=np.float32)[:, None]
    targets = 2 * np.abs(inputs[:, 0])
    exact = lipschitz_regression(Pairs(inputs, np.zeros((200, 1))), targets).loss
    assert exact == pytest.approx(1 / 12, rel=0.03)  # the fit is |x| + 1/2
    batches = jax.random.randint(KEY, (1500, 64), 0, 200)
    head = continuous_pseudobackup(Head.create(KEY, 1, 16, 1), jnp.asarray(inputs), jnp.asarray(targets), batches, 1e-2)
    assert exact - 1e-4 <= np.square(head(inputs)[:, 0] - targets).mean() < 1.2 * exact


def test_exact_bcrl_picks_the_true_decoder_only_with_debiasing():
    env = Gaussian(observation_size=4)
    found = [exact_bcrl(*decoding.classes(env), *decoding.transitions(env, seed, 250)) for seed in range(100, 108)]
    assert [each.best() for each in found] == [0] * 8
    assert sum(each.best(debias=False) == 0 for each in found) <= 5
    with pytest.raises(InputError, match="enumerate"):
        exact_bcrl([np.sin] * 1000, [np.cos] * 1000, None, None, None)


def test_quadrature_gives_known_moments_and_the_simulator_agrees():
    env = Gaussian(dimension=2, observation_size=5)
    params, latent, action = env.default_params, jnp.array([0.0, np.pi]), jnp.array([1.0, -3.0])
    mean = np.array([1.0, np.pi / 2 - 2])
    np.testing.assert_allclose(env.backup(jnp.square, latent, action, params), mean**2 + 1, atol=1e-5)
    state = env.reset_env(KEY, params)[1].replace(latent=latent)
    observations, reached, *_ = jax.vmap(lambda key: env.step_env(key, state, action, params))(
        jax.random.split(KEY, 20_000)
    )
    np.testing.assert_allclose(env.unmix(observations)[:, :2], reached.latent, atol=1e-4)
    np.testing.assert_allclose(jnp.cos(reached.latent).mean(axis=0), np.cos(mean) / np.sqrt(np.e), atol=0.02)


@pytest.mark.parametrize("distance", [0.3, 1e-2, 1e-8])
def test_the_counterexample(distance):
    chances = counterexample.dynamics(distance)
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=2), 1)
    assert counterexample.gaps(distance) == pytest.approx({"inverse": 1 / 6, "contrastive": 1 / 6, "backup": distance})
