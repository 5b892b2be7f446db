"""Algorithm 1, solved exactly for finite classes of decoders and discriminators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float

from richcld_jax.errors import InputError
from richcld_jax.theory.lipschitz import Pairs, lipschitz_regression

OfObservations: TypeAlias = Callable[[Any], Any]
MOST_REGRESSIONS = 100_000


@dataclass(frozen=True)
class Comparison:
    losses: Float[np.ndarray, "decoders discriminators"]  # of the best Lipschitz head

    def worst_gaps(self, debias: bool = True) -> Float[np.ndarray, "decoders"]:
        """The objective of Eq. 3. Without de-biasing, the noise in a discriminator counts against every decoder."""
        return (self.losses - debias * self.losses.min(axis=0)).max(axis=1)

    def best(self, debias: bool = True) -> int:
        """The number of the decoder that Algorithm 1 returns.

        >>> losses = np.array([[0.30, 0.10], [0.29, 0.20]])  # the first discriminator is noise
        >>> Comparison(losses).best(), Comparison(losses).best(debias=False)
        (0, 1)
        """
        return int(self.worst_gaps(debias).argmin())


def exact_bcrl(
    decoders: Sequence[OfObservations], discriminators: Sequence[OfObservations], before: Any, actions: Any, after: Any
) -> Comparison:
    """Fits every discriminator's f(x') on every decoder's phi(x) and a. Each function takes a batch of observations.

    Decoders must share a bounded latent space: one that spreads its latents further makes its heads freer to overfit.
    """
    if not 0 < len(decoders) * len(discriminators) <= MOST_REGRESSIONS:
        raise InputError(f"decoders times discriminators must be from 1 to {MOST_REGRESSIONS:,} to enumerate them")
    inputs = [pairs_of(decoder, before, actions) for decoder in decoders]
    targets = [np.asarray(discriminator(after)) for discriminator in discriminators]
    return Comparison(np.array([[lipschitz_regression(pairs, each).loss for each in targets] for pairs in inputs]))


def pairs_of(decoder: OfObservations, observations: Any, actions: Any) -> Pairs:
    return Pairs(*(np.asarray(array, float).reshape(len(actions), -1) for array in (decoder(observations), actions)))
