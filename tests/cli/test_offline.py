"""From collection to evaluation, in the real simulator and in a maze."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from PIL import Image

from richcld_jax.cli.main import main
from richcld_jax.data.reading import read_episodes
from richcld_jax.envs import locomotion
from richcld_jax.runs.policies import load_policy
from tests.probes import drift

KEY = jax.random.key(0)
SHORT = "--task=walker-walk", "--episode_steps=10", "--noprogress"
COLLECT = "collect", *SHORT, "--frames=50", "--target_return=0", "--image_size=24", "--quality=plain"
QUICK = "--update_steps=4", "--width=8", "--batch_size=8", "--test_episodes=2"


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    pytest.importorskip("mujoco")
    folder = tmp_path_factory.mktemp("walker")
    assert main([*COLLECT, f"--out={folder}/data"]) == 0
    train = "train", "--objective=random", "--decoder=conv", "--conv_channels=2", "--latent_size=4", "--noprogress"
    assert main([*train, f"--data={folder}/data", f"--out={folder}/decoder"]) == 0
    return folder


def test_collected_actions_and_rewards_are_those_between_its_frames(walker):
    episodes, states = read_episodes(walker / "data"), read_episodes(walker / "data/states")
    assert (episodes.lengths.tolist(), episodes.frames.shape[1:]) == ([10] * 5, (24, 24, 3))
    assert not episodes.terminals.any()
    with h5py.File(walker / "data/shard_000.hdf5") as shard:
        physics = shard["physics_state"][()]
    simulators = locomotion.Simulators("walker-walk", 1)
    simulators.reset((0,))
    with (engine := simulators.envs[0].physics).reset_context():
        engine.set_state(physics[11])
    observation, reward = simulators.step(episodes.actions[10:11])
    np.testing.assert_allclose(observation[0], states.frames[12], atol=1e-3)
    assert reward[0] == pytest.approx(episodes.rewards[10], abs=1e-4)
    drawn = locomotion.Renderer("walker-walk", 24, "plain")(physics[12:13])
    np.testing.assert_array_equal(drawn[0], episodes.frames[12])


def test_a_collection_resumes_and_can_be_drawn_again(walker, richcld, refusal):
    shutil.copytree(walker / "data", "cut")
    Path("cut/shard_000.hdf5").replace("cut/dataset.hdf5.partial")
    assert "not finished" in refusal("inspect", "--data=cut")
    assert richcld(*COLLECT, "--out=cut")[0] == 0
    assert read_episodes("cut").digest() == read_episodes(walker / "data").digest()
    assert richcld(*COLLECT, "--states_from=cut", "--image_size=16", "--out=small")[0] == 0
    assert read_episodes("small").frames.shape == (55, 16, 16, 3)
    np.testing.assert_array_equal(read_episodes("small").actions, read_episodes("cut").actions)
    assert "different run" in refusal(*COLLECT, "--image_size=16", "--out=cut")
    Path("small/run.json").unlink()
    assert "choose another --out" in refusal(*COLLECT, "--out=small")


def test_a_policy_is_tested_in_the_simulator_resumes_and_loads(walker, richcld):
    command = "offline", f"--data={walker}/data", f"--run={walker}/decoder", *SHORT, *QUICK
    status, output, errors = richcld(*command, "--iterations=2", "--out=whole")
    assert status == 0
    metrics = json.loads(output)
    assert (metrics["frame_difference"], metrics["mujoco"]) == (0, locomotion.mujoco_version())
    assert 0 < metrics["mean_return"] <= 20
    assert "Warning" not in errors
    assert Image.open("whole/video.gif").n_frames > 5
    assert richcld(*command, "--iterations=1", "--out=parts")[0] == 0
    assert richcld("offline", "--flagfile=parts/flags.txt", "--iterations=2", "--out=parts")[0] == 0
    assert Path("parts/metrics.jsonl").read_text() == Path("whole/metrics.jsonl").read_text()
    action = load_policy("whole")(KEY, np.zeros((24, 24, 9), np.uint8))
    assert action.shape == (6,)
    assert np.abs(action).max() <= 1


@pytest.mark.parametrize("keeps_states", [True, False])
def test_frames_unlike_the_simulators_bring_a_warning(walker, richcld, keeps_states):
    shutil.copy(walker / "data/shard_000.hdf5", "dim.hdf5")
    with h5py.File("dim.hdf5", "r+") as shard:
        shard["observation"][...] = shard["observation"][()] // 2
        if not keeps_states:
            shard.attrs.clear()
    command = "offline", "--data=dim.hdf5", f"--run={walker}/decoder", *SHORT, *QUICK, "--iterations=1", "--out=run"
    assert "differ from the dataset's" in richcld(*command)[2]


def test_what_does_not_fit_is_refused(walker, refusal):
    pixels = f"--data={walker}/data", f"--run={walker}/decoder"
    assert "--run must name" in refusal("offline", f"--data={walker}/data")
    assert "collected in walker-walk" in refusal("offline", *pixels, "--task=cheetah-run")
    assert "states of shape (17,)" in refusal("offline", f"--data={walker}/data/states", "--task=cheetah-run")
    assert "shape (48, 48, 3)" in refusal("offline", *pixels, "--task=rooms")
    assert "task must be" in refusal("offline", *pixels, "--task=cheetah")
    assert "algorithm must be" in refusal("offline", *pixels, "--algorithm=sac")
    assert "limit is 1,024" in refusal("offline", *pixels, "--algorithm=fqi", "--action_points=5")
    assert not Path("runs").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="EGL is Linux's renderer")
def test_a_missing_renderer_names_its_package(walker, tmp_path):
    no_drivers = os.environ | {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
    command = [sys.executable, "-m", "richcld_jax", *COLLECT, f"--out={tmp_path}/data"]
    result = subprocess.run(command, env=no_drivers, capture_output=True, text=True)
    assert result.returncode == 1
    assert "apt-get install libegl1" in result.stderr
    assert not (tmp_path / "data").exists()


def test_a_maze_is_solved_from_collected_episodes(richcld):
    Path("task.json").write_text('{"walls": [[0.5, 0.6, 0.5, 1]], "start": [0.1, 0.3], "goal": [0.85, 0.2]}')
    assert richcld("collect", "--task=task.json", "--frames=12000", "--out=data", "--noprogress")[0] == 0
    episodes, positions = read_episodes("data"), read_episodes("data/states").frames
    rows, columns = np.divmod(episodes.frames.reshape(len(positions), -1).argmax(axis=1), 100)
    np.testing.assert_allclose(np.column_stack([columns, rows]) / 100, positions, atol=0.0101)
    np.testing.assert_array_equal(episodes.terminals, episodes.rewards == 1)
    status, output, _ = richcld("offline", "--data=data/states", "--task=task.json", "--algorithm=fqi", "--out=run")
    assert status == 0
    assert json.loads(output)["success_rate"] >= 0.9
    assert np.abs(load_policy("run")(KEY, positions[0], 0)).max() <= 0.2001
    assert Path("run/paths.png").exists()


def test_without_a_task_a_policy_is_saved(richcld):
    states, actions = drift()
    np.savez("data.npz", observations=states, actions=actions, rewards=actions[..., 0])
    plan = "--algorithm=fqi", "--pseudobackup=continuous", "--horizon=1"
    assert richcld("offline", "--data=data.npz", *plan, "--out=run")[0] == 0
    assert load_policy("run")(KEY, states[0, 0])[0] == pytest.approx(actions[..., 0].max())
