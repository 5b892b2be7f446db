"""The family of Theorem 3.2: Q* is Lipschitz in the latent state, and yet every decoder must be tried."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax.errors import InputError


@struct.dataclass
class TreesState(environment.EnvState):
    tree: Int[Array, ""]
    node: Int[Array, ""]  # from the left, in its layer


@struct.dataclass(kw_only=True)
class TreesParams(environment.EnvParams):
    shift: int = 1


@dataclass(frozen=True)
class Trees(environment.Environment):
    """An episode starts at the root of one of `size` binary trees, and pays 1 at the leaf with that tree's number.

    The observation is the node, and the tree's number plus an unknown shift.
    """

    size: int = 8

    def __post_init__(self) -> None:
        if self.size < 2 or self.size & (self.size - 1):
            raise InputError(f"size must be a power of 2, not {self.size}")

    @property
    def horizon(self) -> int:
        return self.size.bit_length()

    @property
    def default_params(self) -> TreesParams:
        return TreesParams(max_steps_in_episode=self.horizon)

    def optimal_q(self, shift: Int[Array, ""], observation: Array, step: Int[Array, ""]) -> Float[Array, "2"]:
        """Q* if the shift were this one: 1 for an action after which the paying leaf is still below."""
        seen, node = observation.astype(int)
        leaf, below = (seen - shift) % self.size, self.horizon - 1 - step
        on_course = jnp.where(below > 0, 2 * node + jnp.arange(2) == leaf >> jnp.maximum(below - 1, 0), node == leaf)
        return on_course.astype(float)

    def reset_env(self, key: PRNGKeyArray, params: TreesParams) -> tuple[Array, TreesState]:
        zero = jnp.zeros((), int)
        state = TreesState(time=zero, tree=jax.random.randint(key, (), 0, self.size), node=zero)
        return self.observe(key, state, None, params), state

    def step_env(
        self, key: PRNGKeyArray, state: TreesState, action: Int[Array, ""], params: TreesParams
    ) -> tuple[Array, TreesState, Array, Array, dict[str, Any]]:
        at_leaf = state.time == self.horizon - 1
        reward = (at_leaf & (state.node == state.tree)).astype(float)
        state = state.replace(time=state.time + 1, node=jnp.where(at_leaf, state.node, 2 * state.node + action))
        return self.observe(key, state, action, params), state, reward, self.is_terminated(state, params), {}

    def observe(self, key: PRNGKeyArray, state: TreesState, action: Any, params: TreesParams) -> Int[Array, "2"]:
        return jnp.stack([(state.tree + params.shift) % self.size, state.node])

    def is_terminated(self, state: TreesState, params: TreesParams) -> Bool[Array, ""]:
        return jnp.asarray(state.time >= self.horizon)

    @property
    def num_actions(self) -> int:
        return 2

    def action_space(self, params: TreesParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, params: TreesParams | None = None) -> spaces.Box:
        return spaces.Box(0, self.size - 1, (2,), jnp.dtype("int32"))

    def state_space(self, params: TreesParams) -> spaces.Dict:
        numbers = spaces.Discrete(self.size)
        return spaces.Dict({"tree": numbers, "node": numbers, "time": spaces.Discrete(self.horizon + 1)})
