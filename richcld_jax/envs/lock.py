"""The combination lock (Misra et al., 2020; Zhang et al., 2022), as a gymnax environment."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from scipy.linalg import hadamard

ACTIONS = 10
DEAD = 2
NOISE = 0.1
DISTRACTING_REWARD = 0.1


@struct.dataclass
class LockState(environment.EnvState):
    chain: Int[Array, ""]  # 0 and 1 are the good states


@struct.dataclass(kw_only=True)
class LockParams(environment.EnvParams):
    combination: Int[Array, "horizon 2"]


@dataclass(frozen=True)
class Lock(environment.Environment):
    """Two good states and a dead one at each step. Uniform play earns the final 1 once in 10^horizon episodes.

    A good state's one right action leads to either good state. Any other leads to the dead state for good, and pays
    0.1 half of the time. The observation is the one-hot state and step, with noise, times a Hadamard matrix.

    >>> lock = Lock(horizon=6)
    >>> lock.reset(jax.random.key(0), lock.default_params)[0].shape
    (16,)
    """

    horizon: int = 6

    @property
    def default_params(self) -> LockParams:
        return self.random_params(jax.random.key(0))

    def random_params(self, key: PRNGKeyArray) -> LockParams:
        combination = jax.random.randint(key, (self.horizon, 2), 0, ACTIONS)
        return LockParams(max_steps_in_episode=self.horizon, combination=combination)

    @property
    def rotation(self) -> Float[np.ndarray, "state_and_step observation"]:
        width = self.horizon + 4
        return hadamard(1 << (width - 1).bit_length(), np.float32)[:width]

    def reset_env(self, key: PRNGKeyArray, params: LockParams) -> tuple[Array, LockState]:
        chain_key, noise_key = jax.random.split(key)
        state = LockState(time=jnp.zeros((), int), chain=jax.random.randint(chain_key, (), 0, 2))
        return self.observe(noise_key, state, None, params), state

    def step_env(
        self, key: PRNGKeyArray, state: LockState, action: Int[Array, ""], params: LockParams
    ) -> tuple[Array, LockState, Array, Array, dict[str, Any]]:
        coin_key, noise_key = jax.random.split(key)
        coin = jax.random.randint(coin_key, (), 0, 2)
        reward = self._reward(state, action, params, coin)
        state = LockState(time=state.time + 1, chain=jnp.where(self._is_right(state, action, params), coin, DEAD))
        return self.observe(noise_key, state, action, params), state, reward, self.is_terminated(state, params), {}

    def observe(self, key: PRNGKeyArray, state: LockState, action: Any, params: LockParams) -> Float[Array, "size"]:
        clean = jnp.concatenate([jax.nn.one_hot(state.chain, 3), jax.nn.one_hot(state.time, self.horizon + 1)])
        return (clean + NOISE * jax.random.normal(key, clean.shape)) @ self.rotation

    def known_reward(self, observation: Array, action: Int[Array, ""], params: LockParams) -> Float[Array, ""]:
        """R(x, a): the expected reward in the likeliest state."""
        unrotated = self.rotation @ observation
        return self._reward(LockState(time=unrotated[3:].argmax(), chain=unrotated[:3].argmax()), action, params, 0.5)

    def _is_right(self, state: LockState, action: Array, params: LockParams) -> Bool[Array, ""]:
        return (state.chain != DEAD) & (action == params.combination[state.time, state.chain % 2])

    def _reward(self, state: LockState, action: Array, params: LockParams, coin: Array | float) -> Float[Array, ""]:
        if_wrong = DISTRACTING_REWARD * coin * (state.chain != DEAD)
        return jnp.where(self._is_right(state, action, params), state.time == self.horizon - 1, if_wrong)

    def is_terminated(self, state: LockState, params: LockParams) -> Bool[Array, ""]:
        return jnp.asarray(state.time >= self.horizon)

    @property
    def num_actions(self) -> int:
        return ACTIONS

    def action_space(self, params: LockParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(ACTIONS)

    def observation_space(self, params: LockParams | None = None) -> spaces.Box:
        return spaces.Box(-jnp.inf, jnp.inf, self.rotation.shape[1:])

    def state_space(self, params: LockParams) -> spaces.Dict:
        return spaces.Dict({"chain": spaces.Discrete(3), "time": spaces.Discrete(self.horizon + 1)})
