"""The episodes that CRIEE has played, in arrays of a fixed size, and what learning and planning read from them."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from richcld_jax.control.optdp import BallTransitions, Table
from richcld_jax.control.world import World
from richcld_jax.cover import ball_counts, pair_balls
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions, vectors
from richcld_jax.envs.rollouts import steps_left

DRAWS, HELD_OUT_DRAWS = 2**15, 2**11
# Single moves, and few: a whole episode might be the only one that has reached the frontier.
HELD_OUT_SHARE = 0.05


class Replay(struct.PyTreeNode):
    observations: Shaped[Array, "episodes steps+1 ..."]  # as `World.record` keeps them
    positions: Float[Array, "episodes steps+1 2"] | None
    balls: Int[Array, "episodes steps+1"]  # of each observation, under the newest decoder and cover
    actions: Int[Array, "episodes steps"]
    rewards: Float[Array, "episodes steps"]
    terminals: Bool[Array, "episodes steps"]
    played: Bool[Array, "episodes steps"]
    learned: Bool[Array, "episodes steps"]  # in D, from which decoders and backups are learned
    counted: Bool[Array, "episodes steps"]  # in D_1, from which bonuses are counted
    per_step: bool = struct.field(pytree_node=False)  # whether each step is a layer, or all share one
    shape: tuple[int, int] = struct.field(pytree_node=False)  # how many balls of states, and of actions

    @property
    def returns(self) -> Float[Array, "episodes"]:
        return self.rewards.sum(axis=1)

    def write(self, start: Int[Array, ""], episodes: Self) -> Self:
        """The replay with `episodes` from row `start` on. Those past its end are dropped."""
        rows = start + jnp.arange(len(episodes.actions))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), self, episodes)

    def frames(self, world: World) -> Shaped[Array, "frames ..."]:
        return self.observations.reshape(-1, *self.observations.shape[2:]) if world.frames is None else world.frames

    def visited(self, world: World) -> Int[Array, "episodes steps+1"]:
        """The number of each observation in `frames`."""
        return jnp.arange(self.balls.size).reshape(self.balls.shape) if world.frames is None else self.observations

    def transitions(self, world: World, scaling: Scaling) -> Transitions:
        """A store with nothing to sample until it has an `order` from `draw_orders`."""
        frames, visited, choices = self.frames(world), self.visited(world), len(world.actions) * world.discrete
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

    def draw_orders(self, key: PRNGKeyArray, balance: float) -> Int[Array, "layers draws"]:
        """Each layer's held-out and training transitions, drawn by the count of their move to the power -`balance`.

        Rare moves between balls are the frontier, and the places where a ball holds states that do not belong together.
        """
        (states, _), (episodes, horizon) = self.shape, self.actions.shape
        moves = (self.balls[:, :-1] * states + self.balls[:, 1:]).ravel()
        is_held_out = jax.random.bernoulli(jax.random.key(0), HELD_OUT_SHARE, moves.shape)

        def of_layer(key: PRNGKeyArray, layer: Array) -> Array:
            used = (self.learned & (jnp.arange(horizon) == layer) if self.per_step else self.learned).ravel()
            weights = jnp.where(used, jnp.power(ball_counts(moves, states**2, used)[moves], -balance), 0)

            def draw(key: PRNGKeyArray, among: Array, count: int) -> Array:
                # The first few episodes may have no row on one side of the split.
                chances = jnp.where(jnp.any(weights * among), weights * among, weights)
                return jax.random.choice(key, episodes * horizon, (count,), p=chances)

            first, second = jax.random.split(key)
            return jnp.concatenate(
                [draw(first, is_held_out, HELD_OUT_DRAWS), draw(second, ~is_held_out, DRAWS - HELD_OUT_DRAWS)]
            )

        layers = horizon if self.per_step else 1
        return jax.lax.map(lambda each: of_layer(*each), (jax.random.split(key, layers), jnp.arange(layers)))

    def model(self, used: Bool[Array, "episodes steps"]) -> BallTransitions:
        columns = {
            "pairs": pair_balls(self.balls[:, :-1], self.actions, self.shape[1]),
            "next_states": self.balls[:, 1:],
            "rewards": self.rewards,
            "terminals": self.terminals,
            "used": used,
        }
        return BallTransitions(**jax.tree.map(self._by_layer, columns), shape=self.shape)

    def reward_table(self, world: World, source: str) -> Table:
        """R of each ball, scaled so that the returns seen so far, and 0, span 1: the paper assumes them in [0, 1]."""
        if source == "known":
            # R is Lipschitz, so one observation stands for its ball.
            def table(balls: Array, observations: Array, used: Array) -> Array:
                members = jnp.zeros(self.shape[0], int).at[balls].max(observations * used)
                for_actions = jax.vmap(world.env.known_reward, (None, 0, None))
                return jax.lax.map(
                    lambda frame: for_actions(self.frames(world)[frame], world.actions, world.params), members
                )

            columns = self.balls[:, :-1], self.visited(world)[:, :-1], self.played
            rewards = jax.vmap(table)(*jax.tree.map(self._by_layer, columns))
        else:
            rewards = self.model(self.learned).mean_rewards() * (source == "learned")
        span = jnp.maximum(jnp.ptp(jnp.append(self.returns, 0)), jnp.abs(rewards).max())
        return rewards / jnp.where(span > 0, span, 1)

    def _by_layer(self, array: Shaped[Array, "episodes steps"]) -> Shaped[Array, "layers transitions"]:
        return array.T if self.per_step else array.reshape(1, -1)
