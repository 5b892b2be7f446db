import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax import trees


@pytest.mark.parametrize("size", [3, trees.SMALL_LEAF + 1])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_one_bad_number_in_a_leaf_of_any_size_shows(size, bad):
    others = {"count": 2, "flag": jnp.array(True), "largest": jnp.full(2, np.finfo(np.float32).max)}
    assert trees.is_finite((others, jnp.ones(size)))
    assert not trees.is_finite((others, jnp.ones(size).at[-1].set(bad)))


@pytest.mark.parametrize("condition", [False, True])
def test_choose_promotes_as_select_does(condition):
    pair = {"a": 1, "b": jnp.ones(2)}, {"a": jnp.float32(2.5), "b": jnp.zeros(2, int)}
    np.testing.assert_equal(
        *({k: np.asarray(v) for k, v in f(condition, *pair).items()} for f in (trees.choose, trees.select))
    )
