"""The transition store: frames held once on the device, and transitions as indices into them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

from richcld_jax import trees
from richcld_jax.data.scaling import Scaling
from richcld_jax.networks.augmentation import random_shift

HELD_OUT_SHARE = 0.1
SCALING_SAMPLES = 4096
SWEEP_BATCH = 128


class Transitions(struct.PyTreeNode):
    """Transitions (x, a, r, x') in the order of their episodes, split into a training and a held-out part.

    Observation `i` is the stack of the frames `stacks[i]`, oldest first, joined along the last axis. Transition `t`
    leads from observation `before[t]` to observation `after[t]`.
    """

    frames: Shaped[Array, "frames ..."]
    stacks: Int[Array, "observations stack"]
    before: Int[Array, "transitions"]
    after: Int[Array, "transitions"]
    actions: Shaped[Array, "transitions ..."]
    rewards: Float[Array, "transitions"]
    terminals: Bool[Array, "transitions"]  # true endings only: a time limit is not one
    steps_left: Int[Array, "transitions"]  # in the episode, this one included; 0 marks a row that holds nothing
    order: Int[Array, "transitions"]  # the held-out transitions, then the training ones, then the unused rows
    held_out_count: Int[Array, ""]
    count: Int[Array, ""]
    observation_scaling: Scaling
    action_scaling: Scaling
    measured: Any = None  # of each frame, if the scaling has a `measure` that was run ahead
    jitter: float | None = None  # deviation of the noise that training adds to scaled observations
    action_choices: int = struct.field(pytree_node=False, default=0)  # 0 for continuous actions
    shift: int = struct.field(pytree_node=False, default=0)
    batch_sharding: NamedSharding | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def create(
        cls,
        *,
        frames: Shaped[Array, "frames ..."],
        before: Int[Array, "transitions"],
        after: Int[Array, "transitions"],
        actions: Shaped[Array, "transitions ..."],
        rewards: Float[Array, "transitions"],
        terminals: Bool[Array, "transitions"],
        steps_left: Int[Array, "transitions"],
        stacks: Int[Array, "observations stack"] | None = None,
        action_choices: int = 0,
        shift: int = 0,
        held_out_share: float = HELD_OUT_SHARE,
    ) -> Self:
        """A store with its split and scalings worked out. It is not compiled whole, which would copy the frames."""
        stacks = jnp.arange(len(frames))[:, None] if stacks is None else stacks
        order, held_out_count, count, sample = split(steps_left, held_out_share, stacks.shape[1])
        observation_scaling, action_scaling = fit_scalings(frames, stacks, after, actions, sample, action_choices)
        return cls(
            frames=frames,
            stacks=stacks,
            before=before,
            after=after,
            actions=actions,
            rewards=rewards,
            terminals=terminals,
            steps_left=steps_left,
            order=order,
            held_out_count=held_out_count,
            count=count,
            observation_scaling=observation_scaling,
            action_scaling=action_scaling,
            action_choices=action_choices,
            shift=shift,
        )

    @property
    def observation_count(self) -> int:
        return len(self.stacks)

    @property
    def action_size(self) -> int:
        """The width of `action_features`."""
        return self.action_scaling.mean.shape[-1]

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Int[Array, "..."]:
        """Training transitions, drawn uniformly with replacement."""
        return self.order[jax.random.randint(key, shape, self.held_out_count, self.count)]

    def later(
        self, key: PRNGKeyArray, transitions: Int[Array, "batch"], most: int
    ) -> tuple[Int[Array, "batch"], Int[Array, "batch"]]:
        """An observation from 1 to `most` steps after each transition's start, in its episode, and how many steps."""
        gaps = jax.random.randint(key, transitions.shape, 1, jnp.clip(self.steps_left[transitions], 1, most) + 1)
        return self.after[transitions + gaps - 1], gaps

    def held_out(self, size: int) -> tuple[Int[Array, "size"], Bool[Array, "size"]]:
        """Up to `size` held-out transitions, and which entries hold one that no earlier entry does."""
        rows = self.order[:size]
        entries = jnp.arange(len(rows))
        is_repeat = ((rows[:, None] == rows) & (entries[:, None] > entries)).any(axis=1)
        return rows, (entries < self.held_out_count) & ~is_repeat

    def fingerprint(self) -> UInt32[Array, ""]:
        """An odd number that changes with any observation or with its scaling."""

        def checksum(array: Array) -> Array:
            # Through bfloat16, so that most differences of rounding between machines do not count.
            bits = jax.lax.bitcast_convert_type(array.astype(jnp.bfloat16), jnp.uint16).ravel().astype(jnp.uint32)
            places = jnp.arange(bits.size, dtype=jnp.uint32) * jnp.uint32(2654435761)
            return jnp.sum(bits * (places ^ (places >> 15) | 1), dtype=jnp.uint32)

        frames = jax.lax.map(checksum, self.frames, batch_size=SWEEP_BATCH)[self.stacks]
        places = 2 * jnp.arange(frames.size, dtype=jnp.uint32).reshape(frames.shape) + 1
        return (jnp.sum(frames * places) + sum(map(checksum, jax.tree.leaves(self.observation_scaling)))) | 1

    def stored(self, observations: Int[Array, "batch"]) -> Shaped[Array, "batch ..."]:
        """Observations in their own dtype and range."""
        stacked = join(self.frames[self.stacks[observations]])
        return jax.lax.with_sharding_constraint(stacked, self.batch_sharding) if self.batch_sharding else stacked

    def observe(self, observations: Int[Array, "batch"], key: PRNGKeyArray | None = None) -> Float[Array, "batch ..."]:
        """Observations as a decoder takes them. With a key they are shifted; pass the same one for x and x'."""
        if self.measured is not None and not (self.shift and key is not None):
            return self.observation_scaling.combine(trees.take(self.measured, self.stacks[observations]))  # type: ignore[attr-defined]
        stacked = self.stored(observations)
        if self.shift and key is not None:
            stacked = random_shift(key, stacked, self.shift)
        scaled = self.observation_scaling(stacked)
        if self.jitter is None or key is None:
            return scaled
        # Unlike the shift, the noise of x must say nothing about that of x'.
        return scaled + self.jitter * jax.random.normal(jax.random.fold_in(key, observations[0]), scaled.shape)

    def action_features(self, transitions: Int[Array, "batch"]) -> Float[Array, "batch actions"]:
        """Actions as standardised vectors, one-hot if they are discrete."""
        return self.action_scaling(vectors(self.actions[transitions], self.action_choices))

    def sweep(self, function: Callable[[Any], Any], observations: Int[Array, "count"] | None = None) -> Any:
        """`function` of the given observations, or of all, a batch at a time so that memory stays bounded."""
        observations = jnp.arange(self.observation_count) if observations is None else observations
        batches = jnp.pad(observations, (0, -len(observations) % SWEEP_BATCH)).reshape(-1, SWEEP_BATCH)
        results = jax.lax.map(lambda batch: function(self.observe(batch)), batches)
        return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:])[: len(observations)], results)


@jax.jit
def split(steps_left: Int[Array, "transitions"], share: float, stack: int) -> tuple[Array, Array, Array, Array]:
    """The `order`, `held_out_count` and `count` of a dataset, and a sample of all of its transitions.

    Whole episodes are held out, or stretches of those that are longer than the share. The transitions that have a frame
    in common with such a stretch are not used at all, unless that would leave nothing to train on.
    """
    rows, used = jnp.arange(len(steps_left)), steps_left > 0
    wanted = jnp.ceil(share * used.sum()).astype(int)
    starts = jax.lax.cummax(jnp.where(jnp.roll(steps_left, 1) <= 1, rows, 0))
    stretch = jnp.where(steps_left[starts] > wanted, jnp.maximum(wanted // 2, 1), len(rows))
    firsts = rows - (rows - starts) % stretch

    shuffled = jax.random.permutation(jax.random.key(0), len(rows))
    sizes = jax.ops.segment_sum(used.astype(int), firsts, len(rows))[shuffled]
    is_taken = (sizes.cumsum() - sizes < wanted) & (sizes.cumsum() < used.sum())
    held_out = used & jnp.zeros(len(rows), bool).at[shuffled].set(is_taken)[firsts]

    passed = jnp.append(0, held_out.cumsum())
    is_near = passed[rows + jnp.minimum(stack + 1, steps_left)] > passed[jnp.maximum(rows - stack, starts)]
    training = jnp.where((used & ~is_near).any(), used & ~is_near, used & ~held_out)

    def places(among: Array) -> Array:
        return jnp.where(among[shuffled], among[shuffled].cumsum(), 0)

    def arranged(places: Array) -> Array:
        return jnp.zeros(len(rows) + 1, int).at[places].set(shuffled)[1:]

    order = arranged(places(held_out) + places(training) + held_out.sum() * training[shuffled])
    sample = arranged(places(used))[jnp.arange(min(SCALING_SAMPLES, len(rows))) % used.sum()]
    return order, held_out.sum(), held_out.sum() + training.sum(), sample


@partial(jax.jit, static_argnames="action_choices")
def fit_scalings(
    frames: Array, stacks: Array, after: Array, actions: Array, sample: Array, action_choices: int
) -> tuple[Scaling, Scaling]:
    """The scalings of observations and of actions, from a sample of the transitions."""
    return (
        Scaling.fit(lambda row: join(frames[stacks[after[row]][None]])[0], sample),
        Scaling.fit(lambda row: vectors(actions[row][None], action_choices)[0], sample),
    )


def join(stacked: Shaped[Array, "batch stack *frame"]) -> Shaped[Array, "batch ..."]:
    """Each stack's frames side by side along their last axis."""
    return jnp.moveaxis(stacked, 1, -2).reshape(len(stacked), *stacked.shape[2:-1], -1)


def vectors(actions: Shaped[Array, "batch ..."], choices: int) -> Float[Array, "batch actions"]:
    return jax.nn.one_hot(actions, choices) if choices else actions.reshape(len(actions), -1)
