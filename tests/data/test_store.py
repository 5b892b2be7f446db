import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from richcld_jax.data.episodes import Episodes
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.data.store import split
from tests.probes import drift_episodes

KEY = jax.random.key(0)


def test_transitions_line_up_within_episodes():
    observations = [np.array([[0.0], [1], [2]]), np.array([[10.0], [11]])]
    data = episodes_from_arrays(observations, [[0.5, 1.5], [10.5]], terminals=[[0, 0], [1]]).transitions(stack=2)
    assert data.stored(data.before).tolist() == [[0, 0], [0, 1], [10, 10]]
    assert data.stored(data.after).tolist() == [[0, 1], [1, 2], [10, 11]]
    assert data.actions.ravel().tolist() == [0.5, 1.5, 10.5]
    assert data.steps_left.tolist() == [2, 1, 1]
    assert data.terminals.tolist() == [False, False, True]


def test_training_draws_every_transition_but_the_held_out_ones_and_those_that_share_their_frames():
    data = drift_episodes(episodes=8, steps=25).transitions()
    rows, present = data.held_out(64)
    held_out, drawn = set(rows[present].tolist()), set(data.sample(KEY, (10_000,)).tolist())
    assert len(held_out) == 20
    touching = {row + step for row in held_out for step in (-1, 1) if (row + step) // 25 == row // 25}
    assert drawn == set(range(200)) - held_out - touching


def test_inputs_are_standardised_and_a_constant_coordinate_is_harmless():
    random = np.random.default_rng(0)
    observations = random.normal(size=(1, 2001, 3)) * [1e-3, 50, 0] + [7, -1e4, 0.1]
    data = episodes_from_arrays(observations, random.integers(0, 3, (1, 2000))).transitions()
    np.testing.assert_allclose(data.observe(data.after).mean(axis=0), 0, atol=0.01)
    np.testing.assert_allclose(data.observe(data.after).std(axis=0), [1, 1, 0], atol=0.01)
    np.testing.assert_allclose(data.action_features(np.arange(2000)).std(axis=0), [1, 1, 1], atol=0.01)


def test_one_key_shifts_both_ends_of_a_transition_alike():
    frames = np.random.default_rng(0).integers(0, 256, (30, 1, 9, 9, 3), np.uint8).repeat(2, axis=1)
    data = episodes_from_arrays(frames, np.ones((30, 1, 2))).transitions(shift=2)
    np.testing.assert_array_equal(data.observe(data.before, KEY), data.observe(data.after, KEY))
    assert (data.observe(data.before, KEY) != data.observe(data.before)).any()


@given(st.lists(st.integers(1, 200), min_size=1, max_size=30), st.integers(1, 4))
def test_no_held_out_frame_is_trained_on(lengths, stack):
    lengths = [*lengths, 100]
    count = sum(lengths)
    episodes = Episodes(
        np.zeros((count + len(lengths), 1)), np.zeros(count), np.zeros(count), np.zeros(count), np.array(lengths)
    )
    columns = episodes.columns()
    # One size compiles once.
    order, held_out, used, _ = jax.device_get(split(np.pad(columns["steps_left"], (0, 6100 - count)), 0.1, stack))
    first, second = (
        set(episodes.stacks(stack)[np.concatenate([columns["before"][rows], columns["after"][rows]])].ravel())
        for rows in (order[:held_out], order[held_out:used])
    )
    assert not first & second
    assert len(set(order[:used])) == used
    assert 0.1 * count <= held_out <= 0.2 * count + 2
    assert count - used <= 2 * stack * 5  # both ends of a few stretches


def test_a_row_that_was_drawn_twice_is_held_out_once():
    data = drift_episodes().transitions()
    drawn = data.replace(order=data.order.at[:4].set(np.array([7, 3, 7, 5])), held_out_count=3)
    assert drawn.held_out(4)[1].tolist() == [True, True, False, False]
