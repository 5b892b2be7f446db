"""Recording from Gymnasium, dm_control and the user's own simulators."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from richcld_jax.data.labels import read_labels
from richcld_jax.data.reading import read_episodes
from richcld_jax.envs.control_suite import View
from richcld_jax.envs.simulators import Simulator
from richcld_jax.errors import InputError


class Corridor(gymnasium.Env):
    """Eight cells, drawn as a lit column. Each step costs 1 until the last cell; its starts ignore the seed."""

    observation_space, action_space = spaces.Box(0, 7, (1,)), spaces.Discrete(2, start=-1)
    render_mode, starts = "rgb_array", 0

    def reset(self, *, seed=None, options=None):
        Corridor.starts += 1
        self.cell = Corridor.starts % 3
        return np.float32([self.cell]), {}

    def step(self, action):
        assert action in self.action_space
        self.cell = max(0, self.cell + 2 * action + 1)
        return np.float32([self.cell]), -1.0, self.cell == 7, False, {}

    def render(self):
        return np.tile(255 * np.eye(8, dtype=np.uint8)[self.cell].repeat(4)[:, None], (32, 1, 3))


@pytest.fixture
def corridor(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    return "--task=mine:Corridor", "--episode_steps=20", "--image_size=8", "--noprogress"


def test_frames_states_and_actions_line_up_and_a_saved_policy_collects_better(richcld, corridor):
    assert richcld("collect", *corridor, "--policy=random", "--frames=3000", "--out=random")[0] == 0
    episodes, cells = read_episodes("random"), read_labels("random")[:, 0]
    np.testing.assert_array_equal(episodes.frames[:, 0, :, 0].argmax(axis=1), cells)
    np.testing.assert_array_equal(read_episodes("random/states").frames[:, 0], cells)
    steps = episodes.columns()
    np.testing.assert_array_equal(
        np.maximum(0, cells[steps["before"]] + 2 * episodes.actions[:, 0] + 1), cells[steps["after"]]
    )
    np.testing.assert_array_equal(episodes.terminals, cells[steps["after"]] == 7)
    assert 3000 <= len(episodes.actions) < 3020
    assert episodes.form.drawn_sides == (32, 32)

    assert richcld("train", "--data=random", "--objective=random", "--stack=2", "--out=decoder")[0] == 0
    status, output, _ = richcld(
        "offline", "--data=random", "--run=decoder", *corridor[:2], "--algorithm=fqi", "--out=plan"
    )
    assert (status, json.loads(output)["mean_return"] >= -7) == (0, True)
    status, output, _ = richcld("collect", *corridor, "--policy=plan", "--frames=100", "--out=expert")
    assert (status, json.loads(output)["mean_return"] >= -7) == (0, True)


def test_a_medium_policy_beats_random_play(richcld, corridor):
    status, output, _ = richcld("collect", *corridor, "--target_return=-8", "--frames=400", "--out=medium")
    assert status == 0
    assert -10 <= json.loads(output)["mean_return"] <= -6  # random play returns about -19


def test_a_reachers_target_is_drawn_where_its_episode_put_it(richcld):
    pytest.importorskip("mujoco")
    reacher = "collect", "--task=reacher-easy", "--policy=random", "--frames=8", "--episode_steps=2", "--quality=plain"
    assert richcld(*reacher, "--out=first")[0] == 0
    assert richcld(*reacher, "--states_from=first", "--out=again")[0] == 0
    frames = read_episodes("first").frames
    np.testing.assert_array_equal(read_episodes("again").frames, frames)
    targets = [np.argwhere(frame[..., 0] > frame[..., 1] + 90.0).mean(axis=0) for frame in frames[::3]]
    assert np.ptp(targets, axis=0).max() > 10


def test_a_missing_renderer_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(InputError, match=r"pip install '\.\[gymnasium\]'"):
        Simulator("gymnasium:CartPole-v1", View()).frame()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--task=gymnasium:Atlantis-v9", "Atlantis"),
        ("--task=Pendulum-v1", "written gymnasium:Pendulum-v1"),
        ("--task=cheetah-fly", "no task 'fly'"),
        ("--task=os:getcwd", "not a Gymnasium or dm_control environment"),
        ("--policy=expert", "policy must be"),
        ("--target_return=high", "auto or a number"),
        ("--camera=9", "camera must be below"),
    ],
)
def test_what_cannot_be_collected_is_refused(refusal, flag, cause):
    assert cause in refusal("collect", flag, "--out=data")
    assert not Path("data").exists()
