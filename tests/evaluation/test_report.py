"""The report's warnings and the probes, from a Gymnasium task to a probed latent and on small scenes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from richcld_jax.cli.main import main
from richcld_jax.data.reading import episodes_from_arrays, read_episodes
from richcld_jax.evaluation.evidence import Evidence
from richcld_jax.evaluation.report import action_warning, judge
from richcld_jax.networks import Scene
from richcld_jax.objectives import BCRLPlus, Random
from richcld_jax.runs.host import Host
from richcld_jax.runs.train import TrainRun, train
from tests.scenes import discs

QUIET = Host(progress=False)


@pytest.fixture(scope="module")
def pendulum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pendulum")
    flags = "--task=gymnasium:Pendulum-v1", "--policy=random", "--frames=3000", "--episode_steps=50", "--image_size=36"
    assert main(["collect", *flags, "--noprogress", f"--out={folder}"]) == 0
    return folder


def warnings(episodes, objective, **run):
    return " ".join(train(episodes, TrainRun(**run), objective, host=QUIET)[0].metrics["warnings"])


def test_with_no_flags_the_pendulums_whole_state_is_kept_and_nothing_is_amiss(pendulum, richcld, refusal):
    status, output, errors = richcld("train", f"--data={pendulum}", "--iterations=8", "--out=run")
    assert (status, json.loads(output)["warnings"]) == (0, [])
    assert "Picked --stack=3: on held-out episodes" in errors
    assert Path("run/neighbours.png").exists()

    probe = "probe", "--run=run", f"--data={pendulum}"
    scores = json.loads(richcld(*probe)[1])
    assert min(scores["columns"]["mlp"]) > 0.95
    assert scores["linear_r2"] > scores["untrained_linear_r2"]

    np.save("noise.npy", np.random.default_rng(0).normal(size=(60, 51)))
    assert json.loads(richcld(*probe, "--labels=noise.npy", "--test_episodes=10")[1])["linear_r2"] < 0.02
    np.save("short.npy", np.arange(3000))
    assert "a row for each of the 3,060 observations" in refusal(*probe, "--labels=short.npy")
    assert "no key 'qvel'" in refusal(*probe, "--labels=qvel")


def test_one_frame_of_the_pendulum_and_an_untrained_decoder_are_reported(pendulum):
    said = warnings(read_episodes(pendulum), Random(Scene()), stack=1)
    assert "history would help" in said
    assert "no better than an untrained" in said


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.random.default_rng(0).permutation, "explain nothing"),
        (lambda actions: np.roll(actions, 1, axis=0), "misaligned by one"),
        (lambda actions: np.roll(actions, -1, axis=0), "misaligned by one"),
    ],
    ids=["shuffled", "late", "early"],
)
def test_actions_that_do_not_belong_to_their_steps_are_reported(spoil, cause):
    episodes = episodes_from_arrays(*discs()[:2])
    assert cause in action_warning(Evidence.gather(replace(episodes, actions=spoil(episodes.actions))))


def test_pure_noise_is_reported():
    noise = np.random.default_rng(0).integers(0, 256, (60, 51, 36, 36, 3), np.uint8)
    said = warnings(episodes_from_arrays(noise, discs()[1]), BCRLPlus(Scene()), iterations=2)
    assert "nothing in the next observation can be predicted" in said
    assert "actions explain nothing" in said


@pytest.mark.parametrize(("seen", "is_blind"), [([0, 1, 2, 3], False), ([0, 1], True), ([2, 3], True)])
def test_a_latent_that_is_blind_to_one_object_is_reported(seen, is_blind):
    frames, actions, states = discs()
    evidence = Evidence.gather(episodes_from_arrays(frames, actions))
    latents = np.concatenate(states)[evidence.observations][:, seen]
    said = judge(evidence, 1, latents, np.random.default_rng(0).normal(size=latents.shape))["warnings"]
    assert ["is missing from the latent" in warning for warning in said] == [True] * is_blind


def test_too_little_data_is_said_to_be():
    assert "too few" in warnings(episodes_from_arrays(*discs(episodes=2, steps=10)[:2]), Random(Scene()))
