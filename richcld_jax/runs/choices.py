"""The decoder, stacking and shifts that suit a dataset, where the user has not chosen."""

import numpy as np

from richcld_jax.data.episodes import Episodes

SAMPLES = 256
CELLS = 16
# A scene is simple if a typical frame differs from the usual picture in less than this share of its area.
SIMPLE_SHARE = 0.12


def suitable_decoder(episodes: Episodes) -> tuple[str, str]:
    """The name of a built-in decoder, and the reason for it."""
    shape = episodes.frames.shape[1:]
    if len(shape) == 1:
        return "mlp", "the observations are vectors"
    if min(shape[:2]) < 2 * CELLS:
        return "small", "the images are small"
    share = changing_share(episodes.frames[np.linspace(0, len(episodes.frames) - 1, SAMPLES).astype(int)])
    return "small" if share < SIMPLE_SHARE else "conv", f"{share:.0%} of a typical frame differs from the background"


def changing_share(frames: np.ndarray) -> float:
    """The median share of a frame's cells that stand out both from the median frame and from the pixel noise."""
    count, height, width, channels = frames.shape
    down, across = height // CELLS, width // CELLS
    cropped = frames[:, : down * CELLS, : across * CELLS].astype(np.float32)
    offsets = (cropped - np.median(cropped, axis=0)).reshape(count, CELLS, down, CELLS, across, channels)
    energy = np.square(offsets.mean(axis=(2, 4))).mean(axis=-1).reshape(count, -1)
    # What noise alone would leave in a cell's mean, judged from the spread within the typical cell.
    noise = np.median(offsets.var(axis=(2, 4), ddof=1).mean(axis=-1)) / (down * across)
    return float(np.median((energy > np.maximum(0.05 * energy.max(axis=1, keepdims=True), 9 * noise)).mean(axis=1)))
