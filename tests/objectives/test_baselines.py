import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.errors import InputError
from richcld_jax.networks import MLP, Small, decode
from richcld_jax.objectives import Contrastive, Inverse, PCLaSt, Sum
from richcld_jax.objectives.condensing import condense
from richcld_jax.objectives.pclast import Heads
from richcld_jax.objectives.whitening import controlled_part, whitening_matrix
from tests.probes import drift_episodes

KEY, BATCH, DECODER = jax.random.key(0), jnp.arange(32), MLP(latent_size=3, decoder_width=8)


def test_a_later_observation_is_in_the_same_episode():
    lengths = [1, 3, 7]
    observations = [np.arange(length + 1.0)[:, None] + 100 * length for length in lengths]
    data = episodes_from_arrays(observations, [np.full((length, 1), 0.5) for length in lengths]).transitions()
    transitions = jnp.tile(jnp.arange(11), 200)
    later, gaps = data.later(KEY, transitions, 4)
    np.testing.assert_array_equal((data.frames[later] - data.frames[data.before[transitions]])[:, 0], gaps)
    assert gaps.reshape(200, 11).max(axis=0).tolist() == [1, 3, 2, 1, 4, 4, 4, 4, 3, 2, 1]
    assert gaps.min() == 1


def test_a_sum_has_the_weighted_gradient_of_its_terms():
    data, total = drift_episodes().transitions(), Sum(decoder=DECODER, terms=((2.0, Contrastive()), (0.5, Inverse())))

    @jax.jit
    def both_ways():
        state = total.init(KEY, data)
        terms = zip((Contrastive(decoder=DECODER), Inverse(decoder=DECODER)), state.own, strict=True)
        first, second = (term.gradients(own, state.params, data, BATCH, KEY)[::2] for term, own in terms)
        expected = optax.tree.add_scale(optax.tree.scale(2.0, first), 0.5, second)
        return total.gradients(state.own, state.params, data, BATCH, KEY)[::2], expected

    chex.assert_trees_all_close(*both_ways(), atol=1e-5)
    with pytest.raises(InputError, match="another name"):
        Sum(terms=((1.0, Inverse()), (1.0, Inverse())))


def test_pclasts_map_does_not_train_its_encoder():
    data, near, far = drift_episodes().transitions(), *(PCLaSt(decoder=DECODER, positive_gap=gap) for gap in (1, 9))
    state = jax.jit(near.init)(KEY, data)
    first, second = (jax.jit(each.gradients)(state.own, state.params, data, BATCH, KEY)[0] for each in (near, far))
    chex.assert_trees_all_close(first["encoder"], second["encoder"], atol=1e-6)
    assert not np.allclose(first["layers_0"]["kernel"], second["layers_0"]["kernel"])


def test_pclasts_map_loss_by_hand():
    heads = Heads(None, None, codes=jnp.array([[0.0], [3.0]]), log_offset=jnp.log(2), log_slope=jnp.zeros(()))
    mapped = jnp.array([[0.0], [3.0], [1.0], [3.0]])
    # Rounded to the codes, partners are 0 apart and the others 3, for logits of 2 and -1; one point of four moves by 1.
    expected = (np.log1p(np.exp(-2)) + np.log1p(np.exp(-1))) / 2 + 1 / 4
    assert PCLaSt(codes=2).map_loss(heads, mapped) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("objective", [Inverse, PCLaSt])
def test_a_condensed_store_gives_the_same_latents(objective):
    frames = np.random.default_rng(0).integers(0, 256, (3, 50, 24, 28, 3), np.uint8)
    data = episodes_from_arrays(frames, np.full((3, 49, 1), 0.5)).transitions(stack=2)
    slow = objective(decoder=Small(latent_size=3, frequencies=5))
    (quick, condensed), params = condense(slow, data), slow.random_params(KEY, data)
    assert condensed.frames.shape == (150, 5, 5, 6)
    latents = [
        decode(each.network, params, store.observe(jnp.arange(150)))
        for each, store in ((slow, data), (quick, condensed))
    ]
    np.testing.assert_allclose(*latents, atol=1e-4)
    assert condense(slow, data.replace(shift=1))[0] is slow


def test_control_whitening_drops_what_moves_on_its_own_even_if_the_policy_watches_it():
    random = np.random.default_rng(0)
    before = random.normal(size=(4000, 2))
    actions = before[:, 1:] + random.normal(size=(4000, 1))
    after = np.column_stack([before[:, :1] + actions, 0.5 * before[:, 1]]) + 0.1 * random.normal(size=(4000, 2))
    matrix = whitening_matrix(before, after, "control")
    matrix = matrix @ controlled_part(before @ matrix, after @ matrix, actions)
    steered = np.linalg.norm(matrix[0])
    assert steered > 0.3
    # What is left of the second coordinate only takes its effect on the action out of the first.
    assert np.linalg.svd(matrix, compute_uv=False)[1] < 1e-3 * steered
