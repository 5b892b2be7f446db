"""From collection to evaluation, in the real simulator and in a maze."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import chex
import h5py
import jax
import numpy as np
import pytest
from PIL import Image

from richcld_jax.cli.main import main
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.data.reading import episodes_from_arrays, read_episodes
from richcld_jax.envs.control_suite import View, mujoco_version
from richcld_jax.envs.simulators import Simulator
from richcld_jax.runs.offline import OfflineRun, offline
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
    simulator = Simulator("walker-walk", View(24, "plain"))
    with (engine := simulator.mujoco.env.physics).reset_context():
        engine.set_state(physics[11])
    reward, *_ = simulator.step(episodes.actions[10])
    np.testing.assert_allclose(simulator.state(), states.frames[12], atol=1e-3)
    assert reward == pytest.approx(episodes.rewards[10], abs=1e-4)
    np.testing.assert_array_equal(simulator.mujoco.redraw(physics[12:13], seed=0)[0], episodes.frames[12])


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
    assert (metrics["frame_difference"], metrics["mujoco"]) == (0, mujoco_version())
    assert 0 < metrics["mean_return"] <= 20
    assert "Warning" not in errors
    assert Image.open("whole/video.gif").n_frames > 5
    assert richcld(*command, "--iterations=1", "--out=parts")[0] == 0
    assert richcld("offline", "--flagfile=parts/flags.txt", "--iterations=2", "--out=parts")[0] == 0
    assert Path("parts/metrics.jsonl").read_text() == Path("whole/metrics.jsonl").read_text()
    action = load_policy("whole")(KEY, np.zeros((24, 24, 9), np.uint8))
    assert action.shape == (6,)
    assert np.abs(action).max() <= 1


@pytest.mark.parametrize(
    ("keeps_states", "change", "is_unlike"),
    [
        (True, lambda frames: frames // 2, True),
        (False, lambda frames: frames // 2, True),
        (False, lambda frames: frames * (np.arange(24) < 15)[:, None], True),
        (False, lambda frames: frames + 3 * (np.arange(24) < 15)[:, None] * (frames < 250), False),
    ],
    ids=["dim", "dim with no states", "black floor", "other stars"],
)
def test_frames_unlike_the_simulators_bring_a_warning(walker, richcld, keeps_states, change, is_unlike):
    shutil.copy(walker / "data/shard_000.hdf5", "dim.hdf5")
    with h5py.File("dim.hdf5", "r+") as shard:
        shard["observation"][...] = change(shard["observation"][()])
        if not keeps_states:
            del shard["physics_state"]
    command = "offline", "--data=dim.hdf5", f"--run={walker}/decoder", *SHORT, *QUICK, "--iterations=1", "--out=run"
    status, _, errors = richcld(*command)
    assert (status, "differ from the dataset's" in errors) == (0, is_unlike)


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


def cloned(richcld, observations, actions, *flags):
    np.savez("data.npz", observations=observations, actions=actions)
    assert (
        richcld("offline", "--data=data.npz", "--algorithm=bc", "--iterations=1", "--width=64", "--out=run", *flags)[0]
        == 0
    )
    return jax.vmap(load_policy("run"), (None, 0))(KEY, observations[:, 1])


def test_one_wild_action_is_refused_or_clipped(richcld, refusal):
    states, _ = drift()
    actions = np.tanh(-states[:, :-1])
    actions[3, 7, 1] = 1000
    np.savez("data.npz", observations=states, actions=actions)
    for command in (["offline", "--algorithm=bc"], ["train"]):
        assert "step 7 of episode 3 has an action of 1e+03" in refusal(*command, "--data=data.npz")
    np.testing.assert_allclose(cloned(richcld, states, actions, "--action_bounds=-1,1"), actions[:, 1], atol=0.15)


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("columns", [0, slice(None)], ids=["signed", "multi-discrete"])
def test_whole_actions_come_back_whole(richcld, columns, dtype):
    states, _ = drift()
    actions = np.where(states[:, :-1, columns] > 0, 3, -1).astype(dtype)
    chosen = cloned(richcld, states, actions)
    assert set(np.unique(chosen)) == {-1, 3}
    assert (chosen == actions[:, 1]).mean() > 0.9


def test_data_that_cannot_teach_the_task_is_refused(refusal):
    states, actions = drift()
    np.savez("bare.npz", observations=states, actions=actions)
    for algorithm in ("td3_bc", "fqi"):
        assert "has no rewards" in refusal("offline", "--data=bare.npz", f"--algorithm={algorithm}")
    assert "the task's from -0.2 to 0.2" in refusal("offline", "--data=bare.npz", "--algorithm=bc", "--task=hallway")


def test_td3_bc_does_not_depend_on_the_rewards_zero_or_unit():
    states, actions = drift()
    learner, rewards = TD3BC(update_steps=20, width=8, batch_size=8), -np.abs(states[:, 1:, 0])
    first, second = (
        offline(episodes_from_arrays(states, actions, each), None, OfflineRun(iterations=1), learner)[0].policy
        for each in (rewards, 30 * rewards + 500)
    )
    chex.assert_trees_all_close(first, second, atol=1e-3)
