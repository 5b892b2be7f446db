"""Encoding whole episodes with a trained decoder."""

import numpy as np
from jaxtyping import Float

from richcld_jax.data.episodes import Episodes
from richcld_jax.errors import InputError
from richcld_jax.runs.trained import TrainedDecoder

# Images in another unit are 255 times too bright or too dark; no change of scene comes near that.
MOST_CHANGE_OF_RANGE = 50


def encode_episodes(decoder: TrainedDecoder, episodes: Episodes) -> Float[np.ndarray, "observations latent"]:
    """One latent for each stored observation, episode by episode, with frames stacked as they were in training."""
    *sides, channels = decoder.observation_shape
    trained_on, given = (*sides, channels // decoder.stack), episodes.frames.shape[1:]
    if given != trained_on:
        raise InputError(f"the decoder was trained on observations of shape {trained_on}, not {given}")
    if sides:
        sample = episodes.frames[:: max(1, len(episodes.frames) // 256)].astype(np.float32)
        now = np.sqrt(np.mean(np.square(sample)))
        then = np.sqrt(np.mean(np.square(decoder.scaling.mean)) + decoder.scaling.gain**-2)
        if now and not 1 / MOST_CHANGE_OF_RANGE < now / then < MOST_CHANGE_OF_RANGE:
            raise InputError(
                f"these images have a root mean square of {now:.3g}, and those in training {then:.3g}: "
                "pass --pixel_scale with the factor that brings the stored values to the training range"
            )
    return decoder.encode(episodes.frames, episodes.stacks(decoder.stack))
