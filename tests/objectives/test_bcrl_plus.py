import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax import trees
from richcld_jax.data.descriptors import principal_axes
from richcld_jax.objectives import BCRLPlus
from richcld_jax.objectives.search import Search
from tests.probes import drift_episodes, explained

KEY = jax.random.key(0)


class Linear(nn.Module):
    @nn.compact
    def __call__(self, states):
        return nn.Dense(2, name="linear")(states)


def run(gains, iterations, noise=0.3, **settings):
    objective = BCRLPlus(Linear(), head_width=32, inverse_weight=0.0, weight_decay=0.0, **settings)
    data = drift_episodes(episodes=400, noise=noise).transitions()
    params = {"linear": {"kernel": jnp.diag(jnp.array(gains)), "bias": jnp.zeros(2)}}
    state, infos = jax.jit(BCRLPlus.init)(objective, KEY, data, params), []
    for iteration in range(iterations):
        state, info = jax.jit(BCRLPlus.step)(objective, state, data, jax.random.key(iteration))
        infos.append(info)
    latents = objective.encoder(state.params, data)(jnp.arange(len(data.frames)))
    return state, trees.stack(infos), explained(np.asarray(latents), np.asarray(data.frames))


def test_the_search_finds_what_a_blind_decoder_has_dropped_and_the_decoder_recovers_it():
    state, infos, _ = run([1.0, 0.0], 1)
    assert infos["gap"][0] > 10 * infos["gap_standard_error"][0]
    search = state.own.search
    asked = np.square(search.descriptors.axes[0] @ search.matrix).sum(axis=1)
    assert asked[1] > 1.4 * asked[0]
    _, infos, seen = run([1.0, 0.0], 12)
    assert seen.min() > 0.95
    assert infos["gap"][-1] < 0.1 * infos["gap"][0]


@pytest.mark.parametrize("noise", [0.3, 5.0])
def test_the_search_finds_no_gap_in_the_true_state(noise):
    _, infos, _ = run([1.0, 1.0], 1, noise)
    assert abs(infos["gap"][0]) < 1e-2


def test_the_mixture_has_the_mean_loss_of_its_members():
    first, second, errors = np.random.default_rng(0).normal(size=(3, 4, 4))
    search = Search(None, first @ first.T, 1.0).add(second @ second.T, 1.0)
    mean = (np.square(errors @ first).sum() + np.square(errors @ second).sum()) / 2
    assert np.square(errors @ search.matrix).sum() == pytest.approx(mean, rel=1e-4)


def test_principal_components_are_whitened_halfway():
    rows = np.random.default_rng(0).normal(size=(20_000, 100)) * np.r_[9, 1, np.zeros(98)]
    variances = np.var(rows @ principal_axes(jnp.asarray(rows)), axis=0)
    np.testing.assert_allclose(variances[-3:], [0, 0.1, 0.9], atol=0.005)
