import jax
import numpy as np
import pytest

from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.envs import BlobCamera, PixelCamera, load_layout, uniform_views
from richcld_jax.runs.choices import suitable_decoder


def picked(frames):
    return suitable_decoder(episodes_from_arrays(np.asarray(frames), np.ones((len(frames) - 1, 2))))[0]


@pytest.mark.parametrize(
    "camera",
    [
        PixelCamera(),
        BlobCamera(),
        BlobCamera(size=84, radius=0.06, colour=(20, 200, 90)),
        BlobCamera(size=32, noise=30.0),
    ],
)
def test_one_object_on_a_still_background_gets_the_small_decoder(camera):
    assert picked(uniform_views(jax.random.key(0), load_layout("rooms"), camera, 256)[1]) == "small"


def test_a_moving_camera_gets_convolutions_and_vectors_an_mlp():
    floor = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    assert picked([np.roll(floor, step, axis=1) for step in range(100)]) == "conv"
    assert picked(np.zeros((10, 3))) == "mlp"
