"""Learning a decoder: the paper's two sizes beside PyTorch, each decoder's phases, the baselines, and many seeds."""

from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.problems import HAS_TORCH, random_episodes
from benchmarks.timing import Cases, Row, Work, measure
from richcld_jax import losses
from richcld_jax.data.store import Transitions
from richcld_jax.envs import load_layout, maze_transitions
from richcld_jax.networks import Conv, Mixer, Scene
from richcld_jax.objectives import BCRL, BCRLPlus, State
from richcld_jax.objectives.condensing import AnyObjective, condense
from richcld_jax.runs.catalogue import BUILT_IN

PAPER = BCRL(decoder_steps=200, discriminator_steps=50, head_steps=10, outputs=1, targets="cached", whitening="step")
TABLE_1 = PAPER.replace(decoder=Mixer(), max_discriminators=32)
TABLE_2 = PAPER.replace(decoder=Conv(512), max_discriminators=125, batch_size=256)
# An image's side, the batch and the discriminators. Each phase runs ten steps.
SIZES = {"small": (24, 32, 3), "large": (40, 192, 12)}
KEY = 2


def full_state(objective: BCRL, data: Transitions) -> State:
    """A state whose set of discriminators is full. Their values do not change the time, so they are random."""
    state = jax.jit(objective.init)(jax.random.key(0), data)
    members = state.own.discriminators
    members = members.replace(columns=jax.random.normal(jax.random.key(1), members.columns.shape))
    return state.replace(
        own=state.own.replace(discriminators=members, count=jnp.array(objective.max_discriminators, int))
    )


def torch_peers(method: str, objective: BCRL, state: State, data: Transitions) -> dict[str, Work]:
    if not HAS_TORCH:
        return {}
    from benchmarks.peers.torch_bcrl import PlainBCRL, TunedBCRL

    peers = {"plain": PlainBCRL, "tuned": TunedBCRL}
    return {name: getattr(peer(objective, state, data), method) for name, peer in peers.items()}


def table_1() -> Row:
    data = maze_transitions(jax.random.key(0), load_layout("spiral"))
    problem = TABLE_1, full_state(TABLE_1, data), data
    return measure(BCRL.step, (*problem, jax.random.key(KEY)), torch_peers("iteration", *problem))


def table_2(discriminators: int) -> Row:
    """A step inside the loop. With a full set, beside the peers and our own outside it: XLA drops a loop of one."""
    steps, key = 4 if jax.default_backend() == "cpu" else 50, jax.random.key(KEY)
    objective = TABLE_2.replace(max_discriminators=discriminators, decoder_steps=steps)
    data = random_episodes(2000, (84, 84, 3)).transitions(stack=3, shift=4)
    state, single, peers = full_state(objective, data), jax.jit(objective.replace(decoder_steps=1).fit_decoder), {}
    if discriminators > 1:
        peers = torch_peers("one_decoder_step", objective, state, data)
        peers["ours outside the loop"] = lambda: jax.block_until_ready(single(state, data, key))
    return measure(BCRL.fit_decoder, (objective, state, data, key), peers, steps)


def sized(objective: AnyObjective, size: str) -> tuple[AnyObjective, Transitions]:
    side, batch, _ = SIZES[size]
    data = random_episodes(1000, (side, side, 3)).transitions()
    return condense(objective.replace(batch_size=batch, decoder_steps=10), data)


def phase(name: str, decoder: type, size: str) -> Row:
    objective = BCRL(decoder(), targets="cached", discriminator_steps=10, check_size=256)
    objective, data = sized(objective.replace(max_discriminators=SIZES[size][2]), size)
    state = full_state(objective, data)
    if name == "adversary":
        return measure(BCRL.prepare, (objective, state.own, state.params, data, jax.random.key(KEY)))
    return measure(BCRL.fit_decoder, (objective, state, data, jax.random.key(KEY)))


def baseline(cls: type, size: str) -> Row:
    objective, data = sized(cls(), size)
    state = jax.jit(objective.init)(jax.random.key(0), data)
    return measure(type(objective).step, (objective, state, data, jax.random.key(KEY)))


def default_iteration(stack: int) -> Row:
    """One of `richcld train` on 84-pixel frames."""
    objective, data = condense(BCRLPlus(Scene()), random_episodes(20_000, (84, 84, 3)).transitions(stack))
    key = jax.random.key(KEY)
    state, _ = jax.jit(objective.step)(jax.jit(objective.init)(key, data), data, key)
    return measure(BCRLPlus.step, (objective, state, data, key))


def loss_gradient(transitions: int, discriminators: int) -> Row:
    def loss(predictions: jax.Array, targets: jax.Array) -> jax.Array:
        return jax.vmap(losses.decoder_loss, (0, 0, None))(predictions, targets, jnp.ones(discriminators, bool)).mean()

    return measure(jax.value_and_grad(loss), tuple(jnp.ones((2, transitions, discriminators, 32))))


def seeds(count: int) -> Row:
    """An iteration under `vmap`: of Table 1 on an accelerator, and of `richcld maze` on a CPU."""
    objective = BCRL() if jax.default_backend() == "cpu" else TABLE_1
    objective, data = condense(objective, maze_transitions(jax.random.key(0), load_layout("spiral")))
    states = jax.tree.map(lambda leaf: jnp.stack([leaf] * count), full_state(objective, data))
    keys = jax.random.split(jax.random.key(KEY), count)
    return measure(jax.vmap(BCRL.step, (None, 0, None, 0)), (objective, states, data, keys))


CASES: Cases = {
    "training_iteration": table_1,
    "table2_decoder_step": partial(table_2, 125),
    "table2_one_discriminator": partial(table_2, 1),
    **{f"train_iteration_stack_{stack}": partial(default_iteration, stack) for stack in (1, 3)},
    "losses_small": partial(loss_gradient, 100, 3),
    "losses_large": partial(loss_gradient, 10_000, 60),
    **{
        f"{name}_phase_{label}_{size}": partial(phase, name, decoder, size)
        for name in ("adversary", "decoder")
        for label, decoder in BUILT_IN["decoder"].items()
        for size in SIZES
    },
    **{
        f"objective_{name}_{size}": partial(baseline, BUILT_IN["objective"][name], size)
        for name in ("pclast", "contrastive", "inverse")
        for size in SIZES
    },
    **{f"seeds_{count:02}": partial(seeds, count) for count in (1, 2, 4, 8, 16, 32)},
}
