"""One iteration of BCRL.C at the sizes of the paper's Table 1."""

import importlib.util
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from benchmarks.timing import Row, measure
from richcld_jax.data.store import Transitions
from richcld_jax.envs import load_layout, maze_transitions
from richcld_jax.networks import Mixer
from richcld_jax.objectives import BCRL, State

TABLE_1 = BCRL(
    decoder=Mixer(), decoder_steps=200, discriminator_steps=50, head_steps=10, max_discriminators=32, outputs=1
)


def full_state(objective: BCRL, data: Transitions) -> State:
    """A state whose set of discriminators is full. Their values do not change the time, so they are random."""
    state = jax.jit(objective.init)(jax.random.key(0), data)
    members = state.own.discriminators
    members = members.replace(columns=jax.random.normal(jax.random.key(1), members.columns.shape))
    return state.replace(
        own=state.own.replace(discriminators=members, count=jnp.array(objective.max_discriminators, int))
    )


def training_iteration() -> Iterator[Row]:
    data = maze_transitions(jax.random.key(0), load_layout("spiral"))
    state, peers = full_state(TABLE_1, data), {}
    if importlib.util.find_spec("torch"):
        from benchmarks.peers.torch_bcrl import PlainBCRL, TunedBCRL

        peers = {"plain": PlainBCRL(TABLE_1, state, data).iteration, "tuned": TunedBCRL(TABLE_1, state, data).iteration}
    yield measure("training_iteration", BCRL.step, (TABLE_1, state, data, jax.random.key(2)), peers)
