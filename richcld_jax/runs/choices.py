"""The decoder, stack and objective that suit some data, where the user has not chosen."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from richcld_jax.data.episodes import Episodes
from richcld_jax.evaluation.evidence import Evidence

log = logging.getLogger(__name__)

SAMPLES = 256
CELLS = 16
# A spot is small and round, so that its position is all there is to it. Both are in cells.
SPOT_RADIUS, SPOT_ELONGATION = 2.0, 0.95
ONE_SPOT = "a frame shows one spot on a still background"


@dataclass(frozen=True)
class Choices:
    """What `train` picks for a dataset. Each is worked out, and logged, only if it is asked for."""

    episodes: Episodes

    @cached_property
    def evidence(self) -> Evidence | None:
        return Evidence.gather(self.episodes)

    @cached_property
    def _decoder(self) -> tuple[str, str]:
        return suitable_decoder(self.episodes.frames.shape[1:], lambda: self.episodes.frames)

    @cached_property
    def decoder(self) -> str:
        log.info("Picked --decoder=%s, since %s.", *self._decoder)
        return self._decoder[0]

    @cached_property
    def stack(self) -> int:
        if self.evidence is None:
            log.info("Picked --stack=1, since too few transitions are held out to measure whether history helps.")
            return 1
        log.info(
            "Picked --stack=%d: on held-out episodes a second frame explains a further %.0f%% of a step's change, "
            "and a third %.0f%%.",
            self.evidence.stack,
            *(100 * gain for gain in self.evidence.history_gains),
        )
        return self.evidence.stack

    @cached_property
    def objective(self) -> str:
        """Where the state is one position, nothing can be dropped, and plain BCRL.C follows its geometry better."""
        if self._decoder[1] == ONE_SPOT and (self.evidence is None or self.evidence.stack == 1):
            log.info("Picked --objective=bcrl, since the whole state is the position of one spot.")
            return "bcrl"
        log.info("Picked --objective=bcrl_plus.")
        return "bcrl_plus"


def suitable_decoder(shape: tuple[int, ...], frames: Callable[[], np.ndarray]) -> tuple[str, str]:
    """The name of a built-in decoder, and the reason for it: the rule of `train` and of `explore`.

    `frames` is called only if their shape does not settle it.
    """
    if len(shape) == 1:
        return "mlp", "the observations are vectors"
    if min(shape[:2]) < CELLS:
        return "mlp", "the observations are small grids"
    if min(shape[:2]) < 2 * CELLS:
        return "small", "the images are small"
    sample = frames()
    radius, elongation = foreground_spread(sample[np.linspace(0, len(sample) - 1, SAMPLES).astype(int)])
    if radius < SPOT_RADIUS and elongation < SPOT_ELONGATION:
        return "small", ONE_SPOT
    return "scene", "more than one spot changes from frame to frame"


def foreground_spread(frames: np.ndarray) -> np.ndarray:
    """The radius and the elongation, in most frames, of what stands out from the median frame and the noise."""
    count, height, width, channels = frames.shape
    down, across = height // CELLS, width // CELLS
    cropped = frames[:, : down * CELLS, : across * CELLS].astype(np.float32)
    offsets = (cropped - np.median(cropped, axis=0)).reshape(count, CELLS, down, CELLS, across, channels)
    energy = np.square(offsets.mean(axis=(2, 4))).mean(axis=-1).reshape(count, -1)
    # What noise alone would leave in a cell's mean, judged from the spread within the typical cell.
    noise = np.median(offsets.var(axis=(2, 4), ddof=1).mean(axis=-1)) / (down * across)
    stands_out = energy > np.maximum(0.02 * energy.max(axis=1, keepdims=True), 12 * noise)
    # Where nothing stands out though something differs, all of the frame is moving.
    stands_out |= ~stands_out.any(axis=1, keepdims=True) & (energy > 0)
    shares = stands_out / np.maximum(stands_out.sum(axis=1, keepdims=True), 1)
    places = np.add.outer(np.arange(CELLS), 1j * np.arange(CELLS)).ravel()
    offsets = places - (shares @ places)[:, None]
    # Squaring a complex offset doubles its angle, so those of a round shape cancel.
    spreads = (shares * np.abs(offsets) ** 2).sum(axis=1), np.abs((shares * offsets**2).sum(axis=1))
    return np.sqrt(np.quantile(spreads, 0.75, axis=1))
