import json
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from richcld_jax import trees
from richcld_jax.cover import nearest
from richcld_jax.data.reading import read_episodes
from richcld_jax.envs.rollouts import rollouts
from richcld_jax.runs.policies import load_mixture, load_policy
from richcld_jax.runs.trained import load_decoder
from richcld_jax.runs.worlds import Task
from tests.probes import TINY_FLAGS

KEY = jax.random.key(7)
LITERAL = Path(__file__).parents[2] / "experiments/exploration/literal.flags"


@pytest.mark.parametrize("flags", [["--episodes=1200"], [f"--flagfile={LITERAL}"]], ids=["defaults", "literal"])
def test_the_lock_is_solved_and_the_saved_policy_opens_it(richcld, flags):
    status, output, _ = richcld(
        "explore", "--env=lock", "--horizon=6", *flags, "--seed=12", "--out=run", "--noprogress"
    )
    assert status == 0
    assert json.loads(output)["success_rate"] >= 0.95
    world = Task("lock").world(horizon=6, seed=12)
    assert rollouts(world.env, world.params, load_policy("run"), KEY, 200, 6).rewards[:, -1].mean() >= 0.95
    assert 0 <= load_mixture("run").draw(KEY)(KEY, world.reset_env(KEY)[0], 0) < 10
    assert len(read_episodes("run/episodes.npz").lengths) == json.loads(output)["episodes"]


def test_a_maze_run_from_a_frozen_pretrained_decoder_grows_and_saves_its_episodes(richcld, refusal):
    assert richcld("maze", *TINY_FLAGS, "--transitions=2000", "--iterations=2", "--out=decoder")[0] == 0
    short = (
        "explore",
        "--pretrained=decoder",
        "--round_iterations=0",
        "--horizon=5",
        "--round_batches=2",
        "--batch_episodes=5",
        "--greedy_batches=1",
        "--trial_batches=1",
        "--test_episodes=3",
        "--rewards=known",
        "--noprogress",
        "--out=run",
    )
    assert richcld(*short, "--episodes=20")[0] == 0
    first = read_episodes("run/episodes.npz")
    assert "episodes was 20, now 10" in refusal(*short, "--episodes=10")
    assert richcld("explore", "--flagfile=run/flags.txt", "--episodes=35", "--out=run")[0] == 0

    assert "ended within a round of 10" in refusal(*short, "--episodes=40")
    assert "--decoder=" not in Path("run/flags.txt").read_text()

    episodes = read_episodes("run/episodes.npz")
    assert episodes.lengths.tolist() == [5] * 35
    np.testing.assert_array_equal(episodes.frames[: len(first.frames)], first.frames)
    with np.load("run/episodes.npz") as saved:
        rows, columns = np.divmod(episodes.frames.reshape(35, 6, -1).argmax(axis=2), 100)
        np.testing.assert_allclose(np.stack([columns, rows], axis=-1) / 100, saved["positions"], atol=0.0101)
    np.testing.assert_allclose(load_decoder("run")(first.frames), load_decoder("decoder")(first.frames), atol=1e-6)
    assert all(Path("run", name).exists() for name in ("exploration.png", "curves.png"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env=Atlantis"], "env must be"),
        (["--env=CartPole-v1", "--rewards=known"], "known_reward"),
        (["--env=lock", "--horizon=0"], "horizon must be at least 1"),
        (["--layout=open.json"], "'goal'"),
        (["--episodes=20000000", "--observation=blob"], "GB of memory"),
        (["--episodes=2000000000"], "at most"),
        (["--pretrained=nowhere"], "not a run"),
    ],
)
def test_what_cannot_run_is_refused(refusal, flags, cause):
    Path("open.json").write_text('{"walls": []}')
    assert cause in refusal("explore", *flags)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "flags", [["--env=lock", "--horizon=4"], ["--observation=distractors", "--horizon=5"]], ids=["lock", "scene"]
)
def test_after_one_round_the_saved_policy_has_the_trained_decoder(richcld, flags):
    sizes = "--batch_episodes=2", "--episodes=20", "--test_episodes=2", "--capacity=20"
    assert richcld("explore", *flags, *TINY_FLAGS, *sizes, "--out=run")[0] == 0
    policy, decoder, frames = load_policy("run"), load_decoder("run"), read_episodes("run/episodes.npz").frames
    chex.assert_trees_all_equal(trees.take(policy.params, 0), decoder.params)
    assert np.ptp(decoder(frames), axis=0).min() > 0
    assert [policy.ball(frame, 0) for frame in frames[:5]] == list(nearest(policy.centres[0], decoder(frames[:5])))
