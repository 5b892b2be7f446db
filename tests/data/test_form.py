"""Whatever a run loads gives, on the user's own arrays, what training saw."""

import jax
import numpy as np
import pytest

from richcld_jax.control.cloning import BC
from richcld_jax.data.conventions import Reading
from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.errors import InputError
from richcld_jax.networks import MLP, Scene
from richcld_jax.objectives import Random, condense
from richcld_jax.runs.encode import encode_episodes
from richcld_jax.runs.host import Host
from richcld_jax.runs.offline import OfflineRun, offline
from richcld_jax.runs.policies import load_policy
from richcld_jax.runs.train import TrainRun, train
from richcld_jax.runs.trained import load_decoder
from tests.scenes import discs

KEY, QUIET = jax.random.key(0), Host(progress=False)
FRAMES, ACTIONS, STATES = discs(episodes=4, steps=10, side=24)
SAVED = {
    "bytes": FRAMES,
    "unit floats": (FRAMES / 255).astype(np.float32),
    "dark floats": (245 - FRAMES.clip(max=245)) / 255,
    "dark bytes": 245 - FRAMES.clip(max=245),
    "signed floats": FRAMES / -127.5 + 1,
    "channels first": np.moveaxis(FRAMES / 255, -1, 2),
    "large": FRAMES.repeat(2, axis=2).repeat(3, axis=3),
    "far vectors": 0.05 * STATES + 5.4e6,
    "far images": FRAMES[..., :1] / 2550 + 1e6,
}


def trained(observations, out, decoder=None):
    episodes = episodes_from_arrays(observations, ACTIONS, reading=Reading(image_size=24))
    objective = Random(decoder or MLP(4, 8))
    train(episodes, TrainRun(stack=1), objective, out=out, host=QUIET)
    objective, data = condense(objective, episodes.transitions())
    return episodes, objective.encoder(load_decoder(out).params, data)(np.arange(44))


@pytest.mark.parametrize(
    ("name", "network"), [*((name, None) for name in SAVED), ("unit floats", Scene(4)), ("large", Scene(4))]
)
def test_decoders_policies_and_exports_see_what_training_saw(name, network, tmp_path):
    own = SAVED[name]
    episodes, seen = trained(own, tmp_path / "decoder", network)
    decoder = load_decoder(tmp_path / "decoder")
    assert np.std(seen, axis=0).mean() > 0.1
    np.testing.assert_allclose(encode_episodes(decoder, episodes), seen, atol=2e-3)
    np.testing.assert_allclose(decoder(own).reshape(44, 4), seen, atol=2e-3)
    if name.startswith("far"):
        with pytest.raises(InputError, match="too far from zero for float32"):
            jax.jit(decoder)(own)
    elif name != "channels first":
        batch = own[0].astype(np.uint8 if own.dtype == np.uint8 else np.float32)
        np.testing.assert_allclose(decoder.export(batch.dtype).call(batch), seen[:11], atol=2e-3)

    offline(episodes, decoder, OfflineRun(iterations=1), BC(update_steps=2, width=8), out=tmp_path / "bc", host=QUIET)
    policy = load_policy(tmp_path / "bc")
    np.testing.assert_allclose(policy(KEY, own[0, 3]), policy.on_latents(KEY, seen[3]), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("unit floats", FRAMES / 127.5 - 1),
        ("unit floats", FRAMES / 1),
        ("dark floats", SAVED["dark floats"] * 2 - 1),
        ("dark bytes", SAVED["dark floats"] * 2 - 1),
        ("bytes", FRAMES / 255.3),
        ("signed floats", FRAMES),
        ("signed floats", 1 - FRAMES / 255.3),
        ("far vectors", 0.05 * STATES),
    ],
)
def test_another_range_is_refused(name, other, tmp_path):
    trained(SAVED[name], tmp_path)
    with pytest.raises(InputError, match="range that it was trained on"):
        load_decoder(tmp_path)(other[0, 0])
    if not (name == "unit floats" and other.max() > 2):  # the reader brings that to the same bytes
        with pytest.raises(InputError, match="range that it was trained on"):
            encode_episodes(load_decoder(tmp_path), episodes_from_arrays(other, ACTIONS))


def test_bytes_serve_a_decoder_that_was_trained_on_their_fractions(tmp_path):
    _, seen = trained(SAVED["unit floats"], tmp_path)
    decoder = load_decoder(tmp_path)
    np.testing.assert_allclose(decoder(FRAMES[0]), seen[:11], atol=2e-3)
    blurred = episodes_from_arrays(SAVED["unit floats"] * 0.9999, ACTIONS)
    np.testing.assert_allclose(encode_episodes(decoder, blurred), seen, atol=0.02)
    with pytest.raises(InputError, match=r"shape \(24, 24, 3\), not \(3, 24, 24\)"):
        decoder(np.moveaxis(FRAMES[0, 0], -1, 0))
