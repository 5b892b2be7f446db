import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from richcld_jax.networks import Scene
from richcld_jax.networks.regions import moments
from richcld_jax.networks.resizing import shrink
from richcld_jax.objectives import Random, condense
from tests.probes import explained
from tests.scenes import disc_episodes, discs


def test_moments_follow_a_shape_and_tell_which_way_it_points():
    tee = np.zeros((21, 21))
    tee[8, 7:14] = tee[8:15, 10] = 1000
    upright, moved, turned = moments(jnp.stack([tee, np.roll(tee, 5, axis=1), tee[::-1, ::-1]])).reshape(10, 3).T
    np.testing.assert_allclose(moved - upright, [0, 0.5, *[0] * 8], atol=1e-4)
    np.testing.assert_allclose(turned[3:], upright[3:] * np.array([1, 1, 1, -1, -1, -1, -1]), atol=1e-5)
    assert upright[9] > 0.005


def test_the_front_end_places_a_small_object_beside_a_large_one_and_can_run_ahead():
    _, data = condense(Random(Scene()), disc_episodes(episodes=20).transitions(stack=2))
    rows = jnp.arange(1020)
    ahead, in_turn = (jax.jit(lambda data: data.observe(rows))(each) for each in (data, data.replace(measured=None)))
    for first, second in zip(ahead, in_turn, strict=True):
        np.testing.assert_allclose(first, second, atol=0.02)
    assert explained(np.asarray(ahead.shapes[:, 0]), np.concatenate(discs(episodes=20)[2])[:, :4]).min() > 0.98


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 12), st.integers(1, 12))
def test_shrinking_keeps_each_channels_mean(height, width, down, across):
    image = np.random.default_rng(0).random((height, width, 2))
    assert shrink(image, (down, across)).mean(axis=(0, 1)) == pytest.approx(image.mean(axis=(0, 1)), rel=1e-4)
