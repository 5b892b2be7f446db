import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from richcld_jax.networks.heads import HEAD_KINDS, Head, normalise_spectrum, orthogonalise
from richcld_jax.optimiser import Learner


def norms(head):
    return jnp.stack([jnp.linalg.svd(w, compute_uv=False)[0] for w in (head.hidden_weights, head.output_weights)])


@pytest.mark.parametrize("kind", HEAD_KINDS)
@pytest.mark.parametrize("outputs", [1, 32])
def test_largest_singular_values_stay_within_two_percent_after_every_update(kind, outputs):
    inputs = jax.random.normal(jax.random.key(0), (128, 34))
    head = Head.create(jax.random.key(1), 34, 128, outputs, kind)

    def step(learner, _):
        # The target is far too steep, so every update pushes against the bound.
        gradient = jax.grad(lambda head: jnp.square(head(inputs) - 20 * inputs[:, :outputs]).mean())(learner.params)
        learner = learner.descend(gradient, 3e-3)
        learner = learner.replace(params=learner.params.project())
        return learner, norms(learner.params)

    np.testing.assert_allclose(norms(head), 1, atol=0.02)
    np.testing.assert_allclose(jax.lax.scan(step, Learner.create(head), length=150)[1], 1, atol=0.02)


@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.sampled_from([(1, 9), (6, 9), (9, 6)]))
def test_no_matrix_is_left_above_the_bound(seed, scale, shape):
    matrix = scale * np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    assert np.linalg.norm(orthogonalise(matrix), 2) <= 1 + 1e-4
    assert np.linalg.norm(normalise_spectrum(matrix), 2) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", HEAD_KINDS)
def test_a_head_never_stretches_distances(kind):
    head = Head.create(jax.random.key(0), 3, 16, 5, kind)
    first, second = np.random.default_rng(0).normal(size=(2, 500, 3))
    assert (np.linalg.norm(head(first) - head(second), axis=1) <= np.linalg.norm(first - second, axis=1) + 1e-5).all()


def test_making_a_stack_of_heads_never_batches_a_factorisation():
    # Two batched ones at once can deadlock a machine with two cores.
    create = jax.vmap(jax.vmap(lambda key: Head.create(key, 3, 8, 2)))
    program = jax.jit(create).trace(jax.random.split(jax.random.key(0), (4, 5))).lower(lowering_platforms=("cpu",))
    calls = [line for line in program.as_text().splitlines() if "lapack" in line]
    assert calls
    assert all('num_batch_dims = "0"' in line for line in calls)
