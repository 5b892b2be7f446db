"""Runs stored by a release must open in every later one. Never regenerate `format_1`: add a migration instead."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from richcld_jax.data.labels import read_labels
from richcld_jax.data.reading import read_episodes
from richcld_jax.runs.policies import load_mixture, load_policy
from richcld_jax.runs.trained import load_decoder

STORED = Path(__file__).with_name("format_1")


@pytest.mark.parametrize("decoder", ["small", "mlp", "mixer", "conv"])
def test_a_stored_decoder_gives_the_latents_that_it_gave(richcld, decoder):
    assert richcld("encode", f"--run={STORED / decoder}", f"--data={STORED / 'data.npz'}", "--out=z.npy")[0] == 0
    np.testing.assert_allclose(np.load("z.npy"), np.load(STORED / decoder / "latents.npy"), atol=1e-4)


def test_a_stored_run_continues(richcld):
    shutil.copytree(STORED / "small", "run")
    flags = "--flagfile=run/flags.txt", f"--data={STORED / 'data.npz'}", "--iterations=2", "--out=run"
    status, output, errors = richcld("train", *flags)
    assert status == 0
    assert "after iteration 1" in errors
    assert json.loads(output)["iterations"] == 2


def test_a_stored_policy_acts_as_it_did():
    with np.load(STORED / "lock/episodes.npz") as episodes:
        observations = episodes["observations"][:, 1]
    chosen = jax.vmap(load_policy(STORED / "lock"), (None, 0, None))(jax.random.key(0), observations, 1)
    np.testing.assert_array_equal(chosen, np.load(STORED / "lock/chosen.npy"))
    assert len(load_mixture(STORED / "lock").members.best) == 10
    assert load_decoder(STORED / "lock")(observations).shape == (200, 4)


def test_a_stored_run_continues_though_its_decoder_has_gained_a_setting(richcld, refusal):
    shutil.copytree(STORED / "conv", "run")
    flags = "--flagfile=run/flags.txt", f"--data={STORED / 'data.npz'}", "--out=run"
    assert "mixed_precision was False, now True" in refusal("train", *flags, "--mixed_precision")
    status, _, errors = richcld("train", *flags)
    assert (status, "Resuming" in errors) == (0, True)


def test_a_stored_exploration_continues(richcld):
    shutil.copytree(STORED / "lock", "run")
    status, output, errors = richcld("explore", "--flagfile=run/flags.txt", "--episodes=220", "--out=run")
    assert (status, "after iteration 10" in errors, json.loads(output)["episodes"]) == (0, True, 220)


def test_a_stored_collection_reads_and_can_be_drawn_again(richcld):
    episodes, positions = read_episodes(STORED / "collected"), read_labels(STORED / "collected")
    np.testing.assert_array_equal(read_episodes(STORED / "collected/states").frames, positions)
    assert richcld("collect", "--task=hallway", f"--states_from={STORED / 'collected'}", "--out=again")[0] == 0
    assert read_episodes("again").digest() == episodes.digest()


def test_a_stored_offline_policy_acts_as_it_did_and_continues(richcld):
    data = STORED / "collected/states"
    chosen = jax.vmap(load_policy(STORED / "td3_bc"), (None, 0))(jax.random.key(0), read_episodes(data).frames)
    np.testing.assert_allclose(chosen, np.load(STORED / "td3_bc/chosen.npy"), atol=1e-5)
    shutil.copytree(STORED / "td3_bc", "run")
    status, _, errors = richcld("offline", "--flagfile=run/flags.txt", f"--data={data}", "--iterations=2", "--out=run")
    assert (status, "after iteration 1" in errors) == (0, True)
