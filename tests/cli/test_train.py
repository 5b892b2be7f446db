import json
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import saving
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.networks import Small
from richcld_jax.objectives import Random
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.train import TrainRun, train
from richcld_jax.runs.trained import load_decoder
from tests.probes import TINY_FLAGS, drift

EPISODES = saving.make(lengths=(9, 3, 12), shape=(16, 18, 3))


def saved(name, writer, episodes):
    Path(name).mkdir()
    return f"--data={writer(Path(name), episodes)}"


def test_train_then_encode_with_stacks_and_shifts(richcld, refusal):
    data = saved("plain", saving.plain_folder, EPISODES)
    command = "train", *TINY_FLAGS, "--decoder=conv", "--conv_channels=4", "--iterations=2", "--out=run"
    status, output, errors = richcld(*command, data)
    assert status == 0
    assert "3 episodes and 24 transitions" in errors
    assert "--stack=3 and --shift=4" in errors
    assert json.loads(output).keys() >= {"backup_error", "constant_error", "gap", "effective_rank"}
    assert Path("run/neighbours.png").exists()

    shutil.move("run", "moved run")
    assert richcld("encode", "--run=moved run", saved("shards", saving.vd4rl_84, EPISODES), "--out=out/z.npy")[0] == 0
    latents, frames = np.load("out/z.npy"), EPISODES[1]["observations"]
    assert latents.shape == (27, 4)
    by_hand = np.stack(
        [np.concatenate(frames[stack], axis=-1) for stack in ([0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3])]
    )
    np.testing.assert_allclose(latents[10:14], jax.jit(load_decoder("moved run"))(by_hand), atol=1e-4)

    shutil.move("moved run", "run")
    assert "Resuming" in richcld(*command, "--data=shards")[2]
    assert "data was 24 transitions" in refusal(*command, saved("fewer", saving.plain_folder, EPISODES[:2]))

    encode = "encode", "--run=run", "--out=z.npy"
    dim = [episode | {"observations": episode["observations"] / 255.3} for episode in EPISODES]
    assert "--pixel_scale" in refusal(*encode, saved("dim", saving.plain_folder, dim))
    assert richcld(*encode, "--data=dim", "--pixel_scale=255.3")[0] == 0
    np.testing.assert_array_equal(np.load("z.npy"), latents)
    assert "trained on observations of shape" in refusal(*encode, saved("other", saving.plain_folder, saving.make()))
    assert ".npy" in refusal("encode", "--run=run", data, "--out=plain/episode_0.npz")
    np.save("mine.npy", np.arange(3))
    assert "--overwrite" in refusal("encode", "--run=run", data, "--out=mine.npy")
    assert np.load("mine.npy").tolist() == [0, 1, 2]
    assert "not a run" in refusal("encode", "--run=plain", data, "--out=z.npy")

    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps(record | {"format": 99}))
    assert "format 99" in refusal(*encode, data)
    Path("run/run.json").write_text('{"format": 1}')
    assert "has no settings" in refusal(*encode, data)
    Path("run/run.json").write_text(json.dumps(record))
    max(Path("run/checkpoint").rglob("d/*"), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert "damaged" in refusal(*encode, data)


def test_a_users_own_decoder_trains_and_loads_only_if_it_is_named(richcld, refusal, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("my_networks.py").write_text(
        "import flax.linen as nn\n"
        "class Linear(nn.Module):\n"
        "    size: int = 3\n"
        "    @nn.compact\n"
        "    def __call__(self, x):\n"
        "        return nn.Dense(self.size)(x)\n"
    )
    observations, actions = drift()
    np.savez("data.npz", observations=observations, actions=(actions[..., 0] > 0).astype(int))
    flags = [flag for flag in TINY_FLAGS if "latent_size" not in flag]
    assert (
        richcld("train", "--data=data.npz", "--decoder=my_networks:Linear", *flags, "--iterations=1", "--out=run")[0]
        == 0
    )
    del sys.modules["my_networks"]
    encode = "encode", "--run=run", "--data=data.npz", "--out=z.npy"
    assert "pass --decoder=my_networks:Linear" in refusal(*encode)
    assert "my_networks" not in sys.modules
    assert richcld(*encode, "--decoder=my_networks:Linear")[0] == 0
    np.testing.assert_allclose(
        load_decoder("run", "my_networks:Linear")(observations).reshape(-1, 3), np.load("z.npy"), atol=1e-5
    )


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--decoder=conv", "images"),
        ("--decoder=small", "takes images"),
        ("--decoder=scene", "takes images"),
        ("--colours=3", "--decoder=scene"),
        ("--shift=2", "vectors"),
    ],
)
def test_settings_that_do_not_suit_the_data_are_refused_before_anything_is_written(refusal, flag, cause):
    np.savez("data.npz", **dict(zip(("observations", "actions"), drift(), strict=True)))
    assert cause in refusal("train", "--data=data.npz", "--out=run", flag)
    assert not Path("run").exists()


def test_a_decoder_trained_on_a_condensed_store_takes_whole_stacks():
    episodes = episodes_from_arrays(*([each[key] for each in EPISODES] for key in ("observations", "actions")))
    [result] = train(episodes, TrainRun(stack=2), Random(decoder=Small(4, 8, frequencies=2)))
    by_hand = result.decoder(np.concatenate([episodes.frames[:9], episodes.frames[1:10]], axis=-1))
    np.testing.assert_allclose(encode_episodes(result.decoder, episodes)[1:10], by_hand, atol=1e-4)
