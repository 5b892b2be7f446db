from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.training import full_state
from richcld_jax import trees
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.errors import InputError
from richcld_jax.networks import MLP, decode
from richcld_jax.objectives import BCRL
from richcld_jax.objectives.discriminators import CachedSet, LiveSet
from richcld_jax.objectives.whitening import whitening_matrix
from tests.probes import TINY, drift_episodes, explained

KEY = jax.random.key(0)
init, step = jax.jit(BCRL.init), jax.jit(BCRL.step)


class NearlyLinear(nn.Module):
    """A class that holds the true state, and decoders that are blind to part of it."""

    @nn.compact
    def __call__(self, states):
        return nn.Dense(2, name="linear")(states) + nn.Dense(2, name="bent")(nn.tanh(nn.Dense(16)(states)))


PROBE = BCRL(
    decoder=NearlyLinear(),
    head_width=32,
    head_steps=10,
    discriminator_steps=300,
    debiasing_learning_rate=1e-3,
    amplitude=0.5,
    novelty=0.3,
    check_size=2000,
    threshold=0.0,
)


def probe(gains, noise, seed):
    data = drift_episodes(episodes=1600, noise=noise, seed=seed).transitions()
    params = PROBE.random_params(KEY, data)
    params["linear"]["kernel"], params["bent"]["kernel"] = jnp.diag(jnp.array(gains)), jnp.zeros((16, 2))
    return data, init(PROBE, jax.random.key(seed), data, params)


def run(objective, state, data, iterations):
    infos = []
    for iteration in range(iterations):
        state, info = step(objective, state, data, jax.random.fold_in(KEY, iteration))
        infos.append(info)
    return state, trees.stack(infos)


@pytest.mark.parametrize("seed", range(3))
def test_the_adversary_exposes_a_blind_decoder_and_training_cures_it(seed):
    data, state = probe([1.0, 0.0], noise=0.3, seed=seed)

    def seen(state):
        return explained(data.sweep(partial(decode, PROBE.decoder, state.params)), np.asarray(data.frames))

    assert seen(state)[1] < 0.01
    state, infos = run(PROBE, state, data, 6)
    assert infos["gap"][0] > 10 * infos["gap_standard_error"][0]
    assert seen(state).min() > 0.95
    assert infos["gap"][-1] < 0.2 * infos["gap"][0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [1.0, 5.0])
def test_the_adversary_finds_no_gap_in_the_true_state_however_noisy_the_transitions(noise, seed):
    data, state = probe([1.0, 1.0], noise, seed)
    _, info = run(PROBE, state, data, 1)
    assert info["gap"] < 3 * info["gap_standard_error"]
    # Without de-biasing, the noise alone would have passed for a large error.
    assert info["backup_error"] > 100 * info["gap_standard_error"]


def test_ascent_raises_the_gap():
    data, state = probe([1.0, 0.0], noise=0.3, seed=0)
    scalar = PROBE.replace(outputs=1, whitening="spread", novelty=0.05)
    state = init(scalar, KEY, data, state.params)
    still, climbing = (run(scalar.replace(adversary_learning_rate=rate), state, data, 1)[1] for rate in (0.0, 3e-3))
    assert climbing["gap"] > 4 * abs(still["gap"])


def test_the_run_stops_on_the_true_state_but_not_on_a_blind_one_or_on_too_little_evidence():
    objective = PROBE.replace(threshold=0.005, patience=2, learning_rate=0.0)
    data, true_state = probe([1.0, 1.0], noise=1.0, seed=0)
    stopped, _ = run(objective, true_state, data, 4)
    assert stopped.converged
    assert stopped.iteration == 2
    assert not run(objective, probe([1.0, 0.0], noise=1.0, seed=0)[1], data, 4)[0].converged
    assert not run(objective, true_state, data.replace(held_out_count=jnp.array(1)), 4)[0].converged


def test_the_gap_is_judged_on_held_out_transitions_alone():
    data = drift_episodes().transitions()
    state, held_out = init(TINY, KEY, data), data.order[: data.held_out_count]
    plain, plain_info = run(TINY, state, data, 1)
    spoiled, spoiled_info = run(TINY, state, data.replace(actions=data.actions.at[held_out].multiply(-3)), 1)
    chex.assert_trees_all_equal(plain.params, spoiled.params)
    assert plain_info["gap"] != spoiled_info["gap"]


def test_the_set_fills_then_evicts_at_random_and_its_heads_stay_lipschitz():
    objective, data = TINY.replace(max_discriminators=3, targets="cached"), drift_episodes().transitions()
    state, slots = init(objective, KEY, data), []
    for iteration in range(20):
        old = state.own.discriminators.columns
        state, _ = step(objective, state, data, jax.random.key(iteration))
        [slot] = np.flatnonzero((state.own.discriminators.columns != old).any(axis=(0, 2)))
        slots.append(slot)
        for weights in (state.own.heads.params.hidden_weights, state.own.heads.params.output_weights):
            np.testing.assert_allclose(np.linalg.norm(weights, 2, axis=(1, 2)), 1, atol=0.02)
    assert slots[:3] == [0, 1, 2]
    assert set(slots[3:]) == {0, 1, 2}
    assert slots[3:] != [number % 3 for number in range(3, 20)]


def test_cached_and_live_targets_train_alike():
    data = drift_episodes().transitions()
    cached, live = (TINY.replace(targets=targets) for targets in ("cached", "live"))
    infos = [run(objective, init(objective, KEY, data), data, 3)[1] for objective in (cached, live)]
    np.testing.assert_allclose(infos[0]["loss"], infos[1]["loss"], rtol=1e-2)


@pytest.mark.parametrize("discriminators", [1, 125])
def test_with_cached_targets_a_decoder_step_runs_the_decoder_once(discriminators):
    passes = []

    class Counted(MLP):
        def features(self, observations):
            passes.append(observations.shape)
            return observations

    objective = TINY.replace(decoder=Counted(), max_discriminators=discriminators, targets="cached", head_steps=10)
    data = drift_episodes().transitions()
    state = jax.eval_shape(objective.init, KEY, data)
    passes.clear()
    jax.eval_shape(objective.gradients, state.own, state.params, data, jnp.arange(16), KEY)
    assert passes == [(16, 2)]


def test_the_literal_recipe_runs():
    literal = TINY.replace(warm_start=False, whitening="none", outputs=1, head_kind="spectral", head_steps=3)
    data = drift_episodes().transitions()
    _, infos = run(literal, init(literal, KEY, data), data, 2)
    chex.assert_tree_all_finite(infos)


@pytest.mark.parametrize("kind", ["step", "spread"])
def test_whitening_makes_its_quantity_round(kind):
    random = np.random.default_rng(0)
    before = random.normal(size=(500, 3)) * [5, 4, 3]
    after = before + random.normal(size=(500, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0], [0, 0, 2]])
    deviations = (after - (before if kind == "step" else after.mean(axis=0))) @ whitening_matrix(before, after, kind)
    np.testing.assert_allclose(deviations.T @ deviations / 500, np.eye(3) / 3, atol=0.005)


def test_reach_gives_a_rare_stride_the_length_of_a_common_one():
    steps = np.repeat([[3.0, 0], [0, 0.5]], [95, 5], axis=0)
    lengths = np.linalg.norm(steps @ whitening_matrix(0 * steps, steps, "reach"), axis=1)
    np.testing.assert_allclose(lengths, 1, atol=0.02)
    assert not np.isnan(whitening_matrix(steps, steps, "reach")).any()


def test_heads_trained_in_groups_end_as_those_trained_together(monkeypatch):
    objective, data = TINY.replace(max_discriminators=6, head_steps=3, targets="cached"), drift_episodes().transitions()
    state = full_state(objective, data)
    own = state.own.replace(count=jnp.array(5))

    def step():
        return jax.jit(lambda own: objective.gradients(own, state.params, data, jnp.arange(16), KEY))(own)

    together, weights = step(), sum(leaf.size for leaf in jax.tree.leaves(own.heads.params))
    monkeypatch.setattr("richcld_jax.objectives.groups.CACHED_WEIGHTS", weights // 3)
    chex.assert_trees_all_close(step(), together, atol=1e-4)


@pytest.mark.parametrize("episodes", [40, 30])
def test_targets_cached_for_other_data_are_dropped(episodes):
    objective, data = TINY.replace(max_discriminators=3, targets="cached"), drift_episodes().transitions()
    state, _ = run(objective, init(objective, KEY, data), data, 2)
    assert step(objective, state, data, KEY)[0].own.count == 3
    other = drift_episodes(episodes=episodes, seed=1).transitions()
    moved, _ = step(objective, state, other, KEY)
    assert moved.own.count == 1
    assert step(objective, moved, other, KEY)[0].own.count == 2


def test_shifted_frames_get_live_targets():
    episodes = episodes_from_arrays(np.zeros((2, 5, 8, 8, 1), np.uint8), np.full((2, 4, 1), 0.5))
    kinds = [
        type(jax.eval_shape(TINY.init, KEY, episodes.transitions(shift=shift)).own.discriminators) for shift in (0, 1)
    ]
    assert kinds == [CachedSet, LiveSet]


def test_with_no_adversary_there_is_no_gap_and_no_convergence():
    objective, data = TINY.replace(discriminator_steps=0, patience=1), drift_episodes().transitions()
    state, infos = run(objective, init(objective, KEY, data), data, 2)
    assert "gap" not in infos
    assert not state.converged


def test_a_slot_that_is_filled_late_counts_its_own_steps():
    objective, data = TINY.replace(max_discriminators=3, targets="cached"), drift_episodes().transitions()
    state, _ = run(objective, init(objective, KEY, data), data, 3)
    assert state.own.heads.moments.count.tolist() == [15, 10, 5]


def test_a_loss_that_would_be_ignored_is_refused():
    class Mine(BCRL):
        def loss(self, *_):
            return 0.0

    with pytest.raises(InputError, match=r"Mine\.loss would never be called"):
        Mine()
