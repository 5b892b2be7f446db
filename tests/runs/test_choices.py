import jax
import numpy as np
import pytest

from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.envs import BlobCamera, PixelCamera, load_layout, uniform_views
from richcld_jax.runs.catalogue import name_of
from richcld_jax.runs.choices import Choices, suitable_decoder
from richcld_jax.runs.worlds import Task
from tests.scenes import disc_episodes, discs


def picked(frames):
    return suitable_decoder(np.shape(frames)[1:], lambda: np.asarray(frames))[0]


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


def test_a_moving_camera_or_two_objects_get_the_scene_decoder_and_vectors_an_mlp():
    floor = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    assert picked([np.roll(floor, step, axis=1) for step in range(100)]) == "scene"
    assert picked(np.concatenate(discs(episodes=10)[0])) == "scene"
    assert picked(np.random.default_rng(0).integers(0, 256, (100, 64, 64, 3))) == "scene"
    assert picked(np.zeros((10, 3))) == "mlp"


@pytest.mark.parametrize(
    ("task", "decoder"),
    [
        (Task(layout="rooms"), "small"),
        (Task(observation="blob"), "small"),
        (Task(observation="distractors"), "scene"),
        (Task("Catch-bsuite"), "mlp"),
        (Task("CartPole-v1"), "mlp"),
    ],
)
def test_exploration_picks_by_the_same_rule(task, decoder):
    assert name_of(type(task.suggested().objective.decoder)) == decoder


@pytest.mark.parametrize("momentum", [0.0, 0.85])
def test_frames_are_stacked_only_if_one_hides_velocity(momentum):
    assert (Choices(disc_episodes(momentum=momentum)).stack > 1) == (momentum > 0)


def test_a_state_that_holds_its_velocity_is_not_stacked():
    _, actions, states = discs(momentum=0.85)
    assert Choices(episodes_from_arrays(states, actions)).stack == 1
    assert Choices(episodes_from_arrays(states[..., :4], actions)).stack > 1
