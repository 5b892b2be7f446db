"""Encoding whole episodes with a trained decoder."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from richcld_jax.data.episodes import Episodes
from richcld_jax.errors import InputError
from richcld_jax.runs.trained import TrainedDecoder

CHECKED_FRAMES = 256


def encode_episodes(
    decoder: TrainedDecoder, episodes: Episodes, rows: Int[np.ndarray, "chosen"] | None = None
) -> Float[np.ndarray, "observations latent"]:
    """One latent for each stored observation, or for some `rows`, with frames stacked as they were in training."""
    *sides, channels = decoder.observation_shape
    ours, theirs = decoder.scaling.form, episodes.form
    trained_on, given = (*sides, channels // decoder.stack), episodes.frames.shape[1:]
    if given != trained_on or theirs.sides not in ((), ours.sides, ours.drawn_sides):
        could_shrink = sides and (theirs.sides or given[:2]) in (ours.sides, tuple(sides)) and given[:2] != tuple(sides)
        hint = f": read them with image_size={max(sides)}" if could_shrink else ""
        given = given if could_shrink else (*theirs.sides, *given[len(theirs.sides) :])
        raise InputError(f"the decoder was trained on observations of shape {trained_on}, not {given}{hint}")

    stacks = episodes.stacks(decoder.stack)
    frames = episodes.frames
    if ours.offset or theirs.offset:
        frames = (frames - ours.offsets(frames.shape[-1])).astype(np.float32)
    sample = np.concatenate(frames[stacks[:: max(1, len(stacks) // CHECKED_FRAMES)].T], axis=-1)
    # The reader works out a unit from each dataset's own values, so the two may differ for the same kind of image.
    is_worked_out = theirs.unit in (1, 255) and theirs.are_floats == ours.are_floats
    units = (ours.unit / theirs.unit, 1.0) if is_worked_out else (1.0,)
    faults = [decoder.scaling.range_fault(np.float32(unit) * sample) for unit in units]
    if all(faults):
        hint = ": pass --pixel_scale with the factor that brings them to it, if there is one" if sides else ""
        raise InputError(f"the decoder takes observations in the range that it was trained on, but {faults[0]}{hint}")
    if (unit := units[faults.index("")]) != 1:
        decoder = replace(decoder, scaling=decoder.scaling.mapped(unit, np.zeros(1)))
    return decoder.encode(frames, stacks if rows is None else stacks[rows])
