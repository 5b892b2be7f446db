"""Ways to train a decoder."""

from richcld_jax.objectives.base import Objective, State
from richcld_jax.objectives.bcrl import BCRL
from richcld_jax.objectives.bcrl_plus import BCRLPlus
from richcld_jax.objectives.condensing import condense
from richcld_jax.objectives.contrastive import Contrastive
from richcld_jax.objectives.inverse import Inverse
from richcld_jax.objectives.pclast import PCLaSt
from richcld_jax.objectives.untrained import Random
from richcld_jax.objectives.weighted import Sum

__all__ = ["BCRL", "BCRLPlus", "Contrastive", "Inverse", "Objective", "PCLaSt", "Random", "State", "Sum", "condense"]
