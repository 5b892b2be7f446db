"""What every objective must do."""

import chex
import jax
import numpy as np
import pytest

from richcld_jax import trees
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.networks import MLP, decode
from richcld_jax.objectives import BCRL, BCRLPlus, Contrastive, Inverse, Random, Sum
from richcld_jax.runs import checkpoints
from richcld_jax.runs.catalogue import BUILT_IN
from tests.probes import drift, explained

SMALL = {"decoder": MLP(latent_size=4, decoder_width=32), "batch_size": 64, "learning_rate": 3e-3}
OBJECTIVES = {name: cls(**SMALL) for name, cls in BUILT_IN["objective"].items()}
OBJECTIVES["sum"] = Sum(**SMALL, terms=((1.0, Contrastive()), (0.5, Inverse())))
OBJECTIVES["bcrl"] = BCRL(**SMALL, check_size=256, head_width=32, discriminator_steps=2, threshold=0.0)
OBJECTIVES["bcrl_plus"] = BCRLPlus(**SMALL, check_size=256, head_width=32)
KEYS = jax.random.split(jax.random.key(0), 2)


@pytest.fixture(scope="module")
def problem():
    """A state of two numbers among fourteen of fresh noise."""
    states, actions = drift(episodes=400, noise=0.1)
    noise = np.random.default_rng(1).normal(size=(*states.shape[:2], 14))
    data = episodes_from_arrays(np.concatenate([states, noise], axis=2), actions).transitions()
    return data, states.reshape(-1, 2)


@pytest.mark.parametrize("objective", OBJECTIVES.values(), ids=OBJECTIVES)
def test_it_batches_traces_once_resumes_and_learns(objective, problem, tmp_path):
    (data, truth), traces = problem, []

    @jax.jit
    def advance(objective, states, iteration):
        traces.append(iteration)
        return jax.vmap(lambda state, key: objective.step(state, data, jax.random.fold_in(key, iteration)))(
            states, KEYS
        )

    def seen(states, run):
        latents = decode(objective.network, trees.take(states.params, run), data.observation_scaling(data.frames))
        return explained(np.asarray(latents), truth).min()

    first = states = jax.jit(jax.vmap(lambda key: objective.init(key, data)))(KEYS)
    for iteration in range(12):
        previous, (states, info) = states, advance(objective, states, iteration)
    chex.assert_tree_all_finite((states, info))

    checkpoints.save(tmp_path, 11, previous)
    restored = checkpoints.fill(jax.eval_shape(lambda: first), checkpoints.load(tmp_path))
    chex.assert_trees_all_equal(advance(objective, restored, 11)[0], states)
    advance(objective.replace(learning_rate=1e-4), states, 12)
    assert len(traces) == 1

    if isinstance(objective, Random):
        chex.assert_trees_all_equal(states.params, first.params)
    else:
        assert seen(first, 0) < 0.5
        assert min(seen(states, 0), seen(states, 1)) > 0.8
