"""The transition store: frames held once on the device, and transitions as indices into them."""

from collections.abc import Callable
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from richcld_jax.data.scaling import Scaling
from richcld_jax.networks.augmentation import random_shift

HELD_OUT_SHARE = 0.05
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
    ) -> Self:
        """A store with its split and scalings worked out. It is not compiled whole, which would copy the frames."""
        stacks = jnp.arange(len(frames))[:, None] if stacks is None else stacks
        order, held_out_count, count = split(steps_left)
        observation_scaling, action_scaling = fit_scalings(frames, stacks, after, actions, order, count, action_choices)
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
        """Up to `size` distinct held-out transitions, and which entries hold one."""
        rows = self.order[:size]
        return rows, jnp.arange(len(rows)) < self.held_out_count

    def stored(self, observations: Int[Array, "batch"]) -> Shaped[Array, "batch ..."]:
        """Observations in their own dtype and range."""
        stacked = join(self.frames[self.stacks[observations]])
        return jax.lax.with_sharding_constraint(stacked, self.batch_sharding) if self.batch_sharding else stacked

    def observe(self, observations: Int[Array, "batch"], key: PRNGKeyArray | None = None) -> Float[Array, "batch ..."]:
        """Observations as a decoder takes them. With a key they are shifted; pass the same one for x and x'."""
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

    def sweep(
        self, function: Callable[[Array], Array], observations: Int[Array, "count"] | None = None
    ) -> Shaped[Array, "count ..."]:
        """`function` of the given observations, or of all, a batch at a time so that memory stays bounded."""
        observations = jnp.arange(self.observation_count) if observations is None else observations
        batches = jnp.pad(observations, (0, -len(observations) % SWEEP_BATCH)).reshape(-1, SWEEP_BATCH)
        results = jax.lax.map(lambda batch: function(self.observe(batch)), batches)
        return results.reshape(-1, *results.shape[2:])[: len(observations)]


@jax.jit
def split(steps_left: Int[Array, "transitions"]) -> tuple[Int[Array, "transitions"], Int[Array, ""], Int[Array, ""]]:
    """A fixed shuffle of the used rows, how many at its front are held out, and how many there are."""
    used = steps_left > 0
    shuffled = jax.random.permutation(jax.random.key(0), len(used))
    (kept,) = jnp.nonzero(used[shuffled], size=len(used))
    count = used.sum()
    return shuffled[kept], jnp.minimum(jnp.ceil(HELD_OUT_SHARE * count).astype(int), count - 1), count


@partial(jax.jit, static_argnames="action_choices")
def fit_scalings(
    frames: Array, stacks: Array, after: Array, actions: Array, order: Array, count: Array, action_choices: int
) -> tuple[Scaling, Scaling]:
    """The scalings of observations and of actions, from the front of the shuffled transitions."""
    sample = order[jnp.arange(min(SCALING_SAMPLES, len(order))) % count]
    return (
        Scaling.fit(lambda row: join(frames[stacks[after[row]][None]])[0], sample),
        Scaling.fit(lambda row: vectors(actions[row][None], action_choices)[0], sample),
    )


def join(stacked: Shaped[Array, "batch stack *frame"]) -> Shaped[Array, "batch ..."]:
    """Each stack's frames side by side along their last axis."""
    return jnp.moveaxis(stacked, 1, -2).reshape(len(stacked), *stacked.shape[2:-1], -1)


def vectors(actions: Shaped[Array, "batch ..."], choices: int) -> Float[Array, "batch actions"]:
    return jax.nn.one_hot(actions, choices) if choices else actions.reshape(len(actions), -1)
