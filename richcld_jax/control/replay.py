"""The episodes that CRIEE has played, in arrays of a fixed size."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from richcld_jax.control.world import World
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import HELD_OUT_SHARE, Transitions, vectors
from richcld_jax.envs.rollouts import steps_left

DRAWS, HELD_OUT_DRAWS = 2**15, 2**11


class Replay(struct.PyTreeNode):
    observations: Shaped[Array, "episodes steps+1 ..."]  # as `World.record` keeps them
    positions: Float[Array, "episodes steps+1 2"] | None
    balls: Int[Array, "episodes steps+1"]  # of each observation, under the newest policy
    actions: Int[Array, "episodes steps"]
    rewards: Float[Array, "episodes steps"]
    terminals: Bool[Array, "episodes steps"]
    played: Bool[Array, "episodes steps"]
    learned: Bool[Array, "episodes steps"]  # in D, from which decoders and backups are learned
    counted: Bool[Array, "episodes steps"]  # in D_1, from which bonuses are counted

    def write(self, start: Int[Array, ""], episodes: Self) -> Self:
        """The replay with `episodes` from row `start` on. Those past its end are dropped."""
        rows = start + jnp.arange(len(episodes.actions))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), self, episodes)

    def visited(self, world: World) -> Int[Array, "episodes steps+1"]:
        """The number of each observation in the store that `transitions` gives."""
        return jnp.arange(self.balls.size).reshape(self.balls.shape) if world.frames is None else self.observations

    def frames(self, world: World) -> Shaped[Array, "frames ..."]:
        return self.observations.reshape(-1, *self.observations.shape[2:]) if world.frames is None else world.frames

    def transitions(self, world: World, scaling: Scaling) -> Transitions:
        """A store with nothing to sample yet: give it an `order` from `draw_order`."""
        frames = self.frames(world)
        visited, choices = self.visited(world), len(world.actions) * world.discrete
        return Transitions(
            frames=frames,
            stacks=jnp.arange(len(frames))[:, None],
            before=visited[:, :-1].ravel(),
            after=visited[:, 1:].ravel(),
            actions=world.actions[self.actions.ravel()],
            rewards=self.rewards.ravel(),
            terminals=self.terminals.ravel(),
            steps_left=steps_left(self.played).ravel(),
            order=jnp.zeros(DRAWS, int),
            held_out_count=jnp.array(HELD_OUT_DRAWS),
            count=jnp.array(DRAWS),
            observation_scaling=scaling,
            action_scaling=Scaling.fit(lambda action: action, vectors(world.actions, choices)),
            action_choices=choices,
        )


def draw_order(weights: Float[Array, "transitions"], key: PRNGKeyArray) -> Int[Array, "draws"]:
    """Transitions drawn in proportion to `weights`. The same rows are held out in every round."""
    is_held_out = jax.random.bernoulli(jax.random.key(0), HELD_OUT_SHARE, weights.shape)

    def draw(key: PRNGKeyArray, among: Array, count: int) -> Array:
        # The first few episodes may have no row on one side of the split.
        chances = jnp.where(jnp.any(weights * among), weights * among, weights)
        return jax.random.choice(key, len(weights), (count,), p=chances)

    held_out_key, training_key = jax.random.split(key)
    parts = draw(held_out_key, is_held_out, HELD_OUT_DRAWS), draw(training_key, ~is_held_out, DRAWS - HELD_OUT_DRAWS)
    return jnp.concatenate(parts)
