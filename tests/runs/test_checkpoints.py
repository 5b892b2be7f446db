import resource
import shutil

import chex
import numpy as np
import pytest

from richcld_jax.errors import DivergedError, InputError, RichCLDError
from richcld_jax.runs import checkpoints
from richcld_jax.runs.folder import read_record
from richcld_jax.runs.host import Host
from richcld_jax.runs.train import TrainRun, train
from tests.probes import TINY, drift_episodes

ARRAYS = {"weights": np.random.default_rng(0).random(20_000, np.float32)}
EPISODES, QUIET = drift_episodes(), Host(progress=False)


def run(out, iterations, objective=TINY):
    return train(EPISODES, TrainRun(iterations, stack=1), objective, out=out, host=QUIET)[0]


def flip_a_bit(checkpoint, place):
    file = max(checkpoint.rglob("d/*"), key=lambda path: path.stat().st_size)
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 0x40
    file.write_bytes(content)


@pytest.mark.parametrize("place", [0.1, 0.5, 0.9])
def test_a_flipped_bit_is_never_loaded(tmp_path, place, caplog):
    checkpoints.save(tmp_path, 1, {"weights": np.ones(3)})
    checkpoints.save(tmp_path, 2, ARRAYS)
    flip_a_bit(tmp_path / "checkpoint/2", place)
    assert checkpoints.load(tmp_path)["weights"].tolist() == [1, 1, 1]
    assert "Using the checkpoint of iteration 1" in caplog.text
    shutil.rmtree(tmp_path / "checkpoint/1")
    with pytest.raises(InputError, match="damaged"):
        checkpoints.load(tmp_path)


def test_a_run_goes_on_from_the_checkpoint_before_a_damaged_one(tmp_path):
    run(tmp_path, 1)
    whole = run(tmp_path, 2)
    flip_a_bit(tmp_path / "checkpoint/2", 0.5)
    chex.assert_trees_all_equal(run(tmp_path, 2).decoder.params, whole.decoder.params)
    assert {path.name for path in (tmp_path / "checkpoint").iterdir()} == {"1", "2", "2.damaged"}


def test_two_checkpoints_are_kept_and_whatever_the_user_put_beside_them(tmp_path):
    mine = {"1.backup", "001", "best"}
    for name in mine:
        (tmp_path / "checkpoint" / name).mkdir(parents=True)
    for iteration in range(1, 4):
        checkpoints.save(tmp_path, iteration, {"weights": np.ones(3)})
    assert {path.name for path in (tmp_path / "checkpoint").iterdir()} == mine | {"2", "3"}


def test_a_full_disk_is_named_and_the_last_checkpoint_stays(tmp_path):
    checkpoints.save(tmp_path, 1, {"weights": np.ones(3)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(RichCLDError, match="was not written: File too large"):
            checkpoints.save(tmp_path, 2, {"weights": np.random.default_rng(0).random(2 * 10**6)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints.load(tmp_path)["weights"].tolist() == [1, 1, 1]


def test_a_budget_can_fall_to_what_is_spent(tmp_path):
    run(tmp_path, 2)
    record = tmp_path / "run.json"
    record.write_text(record.read_text().replace('"budget": 2', '"budget": 4000'))  # as if it had been stopped
    with pytest.raises(InputError, match="2 are spent"):
        run(tmp_path, 1)
    assert run(tmp_path, 3).metrics["iterations"] == read_record(tmp_path)["budget"] == 3


def test_a_run_that_failed_at_once_gives_way_to_the_corrected_one(tmp_path):
    with pytest.raises(DivergedError):
        run(tmp_path, 2, TINY.replace(learning_rate=1e30))
    chex.assert_trees_all_equal(run(tmp_path, 2).decoder.params, run(None, 2).decoder.params)
