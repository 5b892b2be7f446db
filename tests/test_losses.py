import jax
import jax.numpy as jnp
import pytest

from richcld_jax import losses


def test_backup_loss_and_its_gradient():
    prediction, target = jnp.array([0.5, -1.0]), jnp.array([1.0, 1.0])
    assert losses.backup_loss(prediction, target) == 0.25 + 4
    assert jax.grad(losses.backup_loss)(prediction, target).tolist() == [-1, -4]


def test_backup_loss_does_not_broadcast():
    with pytest.raises(AssertionError):
        losses.backup_loss(jnp.zeros(2), jnp.zeros(1))


def test_debiasing_removes_the_variance_of_the_target():
    # f(x') is 1 or 5 with equal chance, so the backup is 3 and a prediction of 2.5 has a squared error of 0.25.
    gaps = jax.vmap(losses.debiased_gap, (None, None, 0))(jnp.array([2.5]), jnp.array([3.0]), jnp.array([[1.0], [5.0]]))
    assert gaps.tolist() == [2.25 - 4, 6.25 - 4]
    assert gaps.mean() == 0.25


def test_worst_gap_passes_over_a_discriminator_that_is_only_noise():
    targets = jnp.array([[-9.0, 1.0], [9.0, 3.0]])[..., None]
    predictions = jnp.array([[0.0, 2.0], [0.0, 2.0]])[..., None]
    best = jnp.array([[0.0, 1.0], [0.0, 3.0]])[..., None]
    assert jax.jit(losses.worst_gap)(predictions, best, targets) == 1


def test_decoder_loss_sums_over_the_discriminators_present():
    predictions, targets = jnp.array([[1.0, 2.0], [3.0, 4.0], [0.0, 0.0]]), jnp.ones((3, 2))
    assert losses.decoder_loss(predictions, targets, jnp.array([True, False, True])) == 1 + 2
