import json
from pathlib import Path

import numpy as np
import pytest

from richcld_jax.runs.policies import load_policy
from richcld_jax.runs.trained import load_decoder
from tests.probes import drift

QUICK = "--decoder_steps=3", "--batch_size=8", "--latent_size=3", "--noprogress"


def test_a_sum_with_pclast_is_repeated_by_its_flags_and_loads(richcld, refusal):
    states, actions = drift()
    np.savez("data.npz", observations=states, actions=actions)
    flags = "--objective=contrastive + 0.5*pclast", "--pclast.map_size=5", "--data=data.npz", "--iterations=1"
    assert richcld("train", *flags, *QUICK, "--out=run")[0] == 0
    assert richcld("train", "--flagfile=run/flags.txt", "--out=again")[0] == 0
    assert load_decoder("run")(states[0]).shape == (26, 5)
    np.testing.assert_array_equal(load_decoder("run")(states[0]), load_decoder("again")(states[0]))
    assert "different run" in refusal("train", "--flagfile=run/flags.txt", "--pclast.most_gap=7", "--out=run")


def test_criee_takes_another_objective_and_an_environment_by_its_path(richcld):
    flags = "--env=richcld_jax.envs.gaussian:Gaussian", "--objective=pclast", "--episodes=20", "--capacity=8"
    rounds = "--round_batches=1", "--greedy_batches=0", "--trial_batches=0", "--nomixture"
    status, output, _ = richcld("explore", *flags, *rounds, *QUICK, "--out=run")
    assert status == 0
    assert 0 < json.loads(output)["mean_return"] < 1
    assert load_policy("run").centres.shape == (1, 8, 32)


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        ("bcrl+", "must be one of"),
        ("half*inverse", "WEIGHT*NAME"),
        ("bcrl+-1*inverse", "at least 0"),
        ("nan*inverse", "finite"),
        ("inverse+inverse", "both named"),
    ],
)
def test_a_bad_sum_is_refused(refusal, objective, cause):
    assert cause in refusal("maze", f"--objective={objective}")
    assert not Path("runs").exists()
