import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from richcld_jax.envs import LAYOUTS, BlobCamera, Layout, Maze, MazeParams, PixelCamera, load_layout, maze_transitions
from richcld_jax.envs.maze_data import random_walks
from richcld_jax.envs.rollouts import rollout
from richcld_jax.errors import InputError

KEY = jax.random.key(0)
WALL = Layout(
    walls=jnp.array([[0.5, 0.0, 0.5, 0.6]]),
    half_thickness=0.01,
    start=jnp.array([0.1, 0.1]),
    goal=jnp.array([0.1, 0.5]),
)


@jax.jit
def walk(key, layout):
    return random_walks(key, Maze(), layout, 20_000).states.position


def crossings(positions, walls):
    """How many steps cut a wall's centre line, by solving for where the two lines meet."""
    positions, walls = np.asarray(positions, float), np.asarray(walls, float)
    starts, steps = positions[:, :-1].reshape(-1, 1, 2), np.diff(positions, axis=1).reshape(-1, 1, 2)
    spans, offsets = walls[:, 2:] - walls[:, :2], walls[:, :2] - starts

    def cross(a, b):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]

    with np.errstate(all="ignore"):
        along_step, along_wall = (
            cross(offsets, spans) / cross(steps, spans),
            cross(offsets, steps) / cross(steps, spans),
        )
    return ((along_step >= 0) & (along_step <= 1) & (along_wall >= 0) & (along_wall <= 1)).sum()


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.002, 0.009, 0.03]), st.booleans())
def test_no_rollout_crosses_or_enters_a_wall(seed, half_thickness, upright):
    walls = np.random.default_rng(seed).random((6, 4)).astype(np.float32)
    if upright:
        walls[:3, 2], walls[3:, 3] = walls[:3, 0], walls[3:, 1]
    layout = Layout(walls=walls, half_thickness=half_thickness)
    positions = walk(jax.random.key(seed), layout)
    assert crossings(positions, walls) == 0
    assert jax.jit(jax.vmap(Layout.is_free, (None, 0)))(layout, positions.reshape(-1, 2)).all()
    assert 0 <= positions.min() <= positions.max() <= 1


@pytest.mark.parametrize("name", LAYOUTS)
def test_walks_cover_the_shipped_layouts_and_do_not_stick(name):
    layout = load_layout(name)
    positions = np.asarray(walk(KEY, layout))
    assert crossings(positions, layout.walls) == 0
    assert np.histogram2d(*positions.reshape(-1, 2).T, bins=8)[0].min() > 0
    assert np.ptp(positions[:, -100:], axis=1).min() > 0.1


@pytest.mark.parametrize(
    ("point", "step", "end"),
    [
        ((0.2, 0.2), (0.1, -0.1), (0.3, 0.1)),
        ((0.39, 0.2), (0.2, 0.1), (0.49, 0.25)),  # stops, and does not slide
        ((0.61, 0.2), (-0.2, 0.0), (0.51, 0.2)),
        ((0.5, 0.7), (0.0, -0.2), (0.5, 0.61)),  # at the wall's end
        ((0.45, 0.7), (0.1, 0.0), (0.55, 0.7)),  # past it
        ((0.9, 0.5), (0.2, 0.2), (1.0, 0.6)),
        ((0.48999, 0.2), (-0.1, 0.1), (0.39, 0.3)),  # away from a wall that it rests on
        ((0.3, 0.3), (0.0, 0.0), (0.3, 0.3)),
    ],
)
def test_moves_worked_by_hand(point, step, end):
    np.testing.assert_allclose(WALL.move(jnp.array(point), jnp.array(step)), end, atol=1e-4)


def test_an_episode_ends_in_the_goal_pays_once_and_keeps_its_last_frame():
    maze = Maze(from_start=True, to_goal=True)
    episode = rollout(maze, MazeParams(layout=WALL), lambda *_: jnp.array([0.0, 5.0]), KEY, 4)
    assert np.abs(episode.states.position[0] - WALL.start).max() <= 0.03
    assert (np.diff(episode.states.position[:3, 1]) >= 0.2).all()
    assert (np.diff(episode.states.position[:3, 1]) <= 0.21).all()
    assert episode.rewards.tolist() == episode.terminals.tolist() == [0, 1, 0, 0]
    assert episode.played.tolist() == [1, 1, 0, 0]
    assert WALL.at_goal(maze.camera.position(episode.observations[2].argmax()))


def test_stored_transitions_never_jump_to_a_new_start():
    camera = PixelCamera(size=50)
    data = maze_transitions(KEY, load_layout("rooms"), camera, 9000)
    used = data.steps_left > 0
    assert used.sum() == 9000
    assert data.count == 9000 - 2  # those on either side of the held-out stretch share its frames
    assert np.abs(camera.position(data.after) - camera.position(data.before))[used].max() <= 0.21 + 1 / 50
    assert (data.frames.reshape(2500, -1).argmax(axis=1) == np.arange(2500)).all()


def test_blob_frames_differ_by_their_noise_and_show_the_agent():
    camera, nobody = BlobCamera(), jnp.zeros((0, 2))
    first, second = (camera.draw(key, jnp.array([0.26, 0.76]), nobody).astype(float) for key in jax.random.split(KEY))
    assert (first - second).std() == pytest.approx(10 * 2**0.5, rel=0.1)
    assert np.abs(np.array(np.unravel_index((first[..., 0] - first[..., 2]).argmax(), (48, 48))) - [36, 12]).max() <= 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_layout_saved_on_windows_is_the_same(tmp_path, encoding):
    path = tmp_path / "my maze.json"
    path.write_text(
        json.dumps({"name": "Ünë", "walls": [[0.5, 0, 0.5, 1]]}, indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    assert load_layout(path).walls.tolist() == [[0.5, 0, 0.5, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cannot be read as JSON"),
        ("[" * 100_000, "cannot be read as JSON"),
        ("[]", "'walls'"),
        ('{"walls": [[0, 0, 1]]}', "wall 1 must be 4 numbers"),
        ('{"walls": [[0, 0, 1, 1], [0, 0, 50, 1]]}', "wall 2 must be 4 numbers from 0 to 1"),
        ('{"walls": [[0, 0, NaN, 1]]}', "wall 1"),
        ('{"walls": [["0", 0, 1, 1]]}', "wall 1"),
        ('{"walls": [], "half_thickness": -1}', "half_thickness"),
        ('{"walls": [], "half_thicknes": 0.1}', "did you mean 'half_thickness'"),
        ('{"walls": [], "walls": [[0, 0, 1, 1]]}', "twice"),
        ('{"walls": [[0, 0, 1, 1]], "half_thickness": 1}', "no room"),
        ('{"walls": [[0, 0, 1, 1]], "start": [0.5, 0.5]}', "inside a wall"),
        (json.dumps({"walls": [[0, 0, 0, 0]] * 1001}), "at most 1,000 walls"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_layout_names_its_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json: .*{cause}"):
        load_layout(tmp_path / "bad.json")


def test_a_layout_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.json").write_text('{"walls": [[0.5, 0, 0.5, 0.7]]}')
    assert load_layout("~/mine.json").walls.shape == (1, 4)


def test_an_unknown_key_in_a_layout_is_refused(tmp_path):
    (tmp_path / "maze.json").write_text('{"walls": [], "goal": [0.9, 0.9], "size": 0.3}')
    with pytest.raises(InputError, match="unknown key 'size'"):
        load_layout(tmp_path / "maze.json")
