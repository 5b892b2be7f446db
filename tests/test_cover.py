import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from richcld_jax.cover import ball_counts, bonus, data_cover, grid_cover, nearest
from richcld_jax.networks import Head
from richcld_jax.pseudobackup import continuous_pseudobackup, discretised_pseudobackup, linear_pseudobackup

cover_of = jax.jit(data_cover, static_argnums=2)
seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([0.0, 0.05, 0.5, 5.0]), st.sampled_from([1, 40]), st.sampled_from([0.0, 100.0]))
def test_every_point_lies_within_eta_of_its_centre_whatever_the_capacity(seed, eta, capacity, offset):
    random = np.random.default_rng(seed)
    points = (offset + random.normal(size=(5000, 3)) * [1, 0.2, 0.01]).astype(np.float32)
    used = random.random(5000) < 0.7
    cover = cover_of(np.where(used[:, None], points, np.nan), eta, capacity, used)
    balls = np.asarray(jax.jit(nearest)(cover.centres, points[used]))
    assert np.linalg.norm(points[used] - np.asarray(cover.centres)[balls], axis=1).max() <= cover.eta * 1.001
    assert balls.max() < cover.size <= capacity
    assert (pdist(cover.centres[: cover.size]) > 0.999 * cover.eta).all()
    assert cover.coarsened == (cover.eta > np.float32(eta))


def test_a_cover_coarsens_only_when_it_must_and_not_by_much():
    line = jnp.linspace(0, 1, 1001)[:, None]
    roomy, tight = cover_of(line, 0.07, 40), cover_of(line, 0.001, 40)
    assert (roomy.size, roomy.coarsened) == (9, False)
    assert tight.coarsened
    assert tight.eta < 2.5 / 80  # the best cover by 40 balls has radius 1 / 80


def test_covers_batch_under_vmap():
    points = np.random.default_rng(0).random((2, 300, 2)).astype(np.float32)
    covers = jax.vmap(cover_of, (0, 0, None))(points, jnp.array([0.05, 0.4]), 40)
    np.testing.assert_array_equal(covers.centres[1], cover_of(points[1], 0.4, 40).centres)
    assert covers.coarsened.tolist() == [True, False]


@given(seeds, st.floats(0.05, 2))
def test_a_grid_covers_its_box(seed, eta):
    points = np.random.default_rng(seed).uniform([-1, 0], [1, 0.3], (200, 2))
    assert cdist(points, grid_cover([-1, 0], [1, 0.3], eta).centres).min(axis=1).max() <= eta


@pytest.mark.parametrize(("centres", "points"), [(1, 1), (1, 50), (37, 1), (37, 4100), (1100, 4099)])
def test_nearest_agrees_with_brute_force(centres, points):
    random = np.random.default_rng(0)
    centres, points = random.normal(size=(centres, 5)), random.normal(size=(points, 5))
    np.testing.assert_array_equal(jax.jit(nearest)(centres, points), cdist(points, centres).argmin(axis=1))


def test_nearest_takes_the_first_among_equals_and_the_first_for_a_nan():
    centres = np.r_[np.arange(50.0), np.arange(50.0)][:, None]
    assert jax.jit(nearest)(centres, np.array([[3], [31.5], [49], [np.nan]])).tolist() == [3, 31, 49, 0]


def test_no_array_of_transitions_by_balls_is_built():
    def count(centres, points):
        return ball_counts(nearest(centres, points), len(centres))

    compiled = jax.jit(count).lower(jnp.zeros((1000, 4)), jax.ShapeDtypeStruct((10**6, 4), jnp.float32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 10**6 * 1000 / 4


@given(seeds, st.floats(-3, 3))
def test_the_linear_pseudobackup_is_linear_monotone_and_zero_on_empty_balls(seed, weight):
    random = np.random.default_rng(seed)
    balls, used, (first, second) = random.integers(0, 30, 50), random.random(50) < 0.8, random.normal(size=(2, 50))

    def backup(values):
        return np.asarray(jax.jit(linear_pseudobackup, static_argnums=2)(balls, values, 30, used))

    counts = ball_counts(balls, 30, used)
    assert counts.sum() == used.sum()
    np.testing.assert_allclose(backup(first + weight * second), backup(first) + weight * backup(second), atol=1e-5)
    assert (backup(first + np.abs(second)) >= backup(first) - 1e-6).all()
    np.testing.assert_allclose(backup(np.ones(50)), counts > 0)


def test_values_worked_by_hand():
    balls, values = jnp.array([0, 0, 2]), jnp.array([1.0, 2.0, -7.0])
    assert linear_pseudobackup(balls, values, 3, bound=2).tolist() == [1.5, 0, -2]
    assert bonus(jnp.array([0, 4, 100]), 1.0, 0.0).tolist() == pytest.approx([2, 0.5, 0.1])


def test_the_continuous_pseudobackup_finds_a_lipschitz_backup_and_cannot_be_steeper():
    random = np.random.default_rng(0)
    inputs = jnp.array(random.uniform(-2, 2, (20_000, 1)))
    fit = jax.jit(continuous_pseudobackup)
    head, batches = Head.create(jax.random.key(0), 1, 32, 1), random.integers(0, 20_000, (1500, 128))
    gentle = fit(head, inputs, 0.5 * jnp.abs(inputs[:, 0]) + 0.3 * random.normal(size=20_000), batches)
    np.testing.assert_allclose(gentle(jnp.array([[-1.0], [0.5], [1.5]]))[:, 0], [0.5, 0.25, 0.75], atol=0.05)
    halves = discretised_pseudobackup(gentle, inputs, (jnp.abs(inputs[:, 0]) > 1).astype(int), 3)
    np.testing.assert_allclose(halves, [0.25, 0.75, 0], atol=0.03)
    steep = fit(head, inputs, 5 * inputs[:, 0], batches)
    assert jnp.ptp(steep(jnp.array([[-1.0], [1.0]]))) == pytest.approx(2, abs=0.05)
