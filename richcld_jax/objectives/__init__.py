"""Ways to train a decoder."""

from richcld_jax.objectives.base import Objective, State
from richcld_jax.objectives.bcrl import BCRL

__all__ = ["BCRL", "Objective", "State"]
