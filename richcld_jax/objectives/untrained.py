"""The decoder as it was drawn, which every objective should beat."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from richcld_jax.data.store import Transitions
from richcld_jax.objectives.base import Info, Objective, State


class Random(Objective):
    """Leaves the decoder alone, and ends after one iteration."""

    def step(self, state: State, data: Transitions, key: PRNGKeyArray) -> tuple[State, Info]:
        return state.replace(iteration=state.iteration + ~state.converged, converged=jnp.array(True)), {}

    def loss(self, *_: object) -> jnp.ndarray:
        return jnp.zeros(())
