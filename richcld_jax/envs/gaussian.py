"""The paper's Example 2.2: Lipschitz dynamics with Gaussian noise, behind a rich emission."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.stats import ortho_group

from richcld_jax.errors import InputError

REACH = 2.0
MOST_NODES = 10**6


@struct.dataclass
class GaussianState(environment.EnvState):
    latent: Float[Array, "dimension"]


@struct.dataclass(kw_only=True)
class GaussianParams(environment.EnvParams):
    max_steps_in_episode: int = 4
    goal: float = 3.0  # every coordinate of the best state
    prize: float = 1.0  # the return of a whole episode there
    gain: float = 1.0  # how far an action moves the state


@dataclass(frozen=True)
class Gaussian(environment.Environment):
    """s' = s / 2 + sin(s) / 4 + gain * a + N(0, I) from s = 0, with a bell of reward around the goal.

    The observation is asinh of a rotation of the state joined to fresh noise, so the state can be read back exactly.

    >>> env = Gaussian(dimension=2, observation_size=8)
    >>> observation, state = env.reset(jax.random.key(0), env.default_params)
    >>> bool(jnp.allclose(env.unmix(observation)[:2], state.latent, atol=1e-5))
    True
    """

    dimension: int = 1
    observation_size: int = 8

    def __post_init__(self) -> None:
        if not 0 < self.dimension < self.observation_size:
            raise InputError(f"dimension must be from 1 to observation_size - 1, not {self.dimension}")

    @property
    def default_params(self) -> GaussianParams:
        return GaussianParams()

    @property
    def rotation(self) -> Float[np.ndarray, "size size"]:
        return ortho_group.rvs(self.observation_size, random_state=0).astype(np.float32)

    def drift(self, latent: Array, action: Array, params: GaussianParams) -> Float[Array, "dimension"]:
        """The example's f: the mean of the next state."""
        return latent / 2 + jnp.sin(latent) / 4 + params.gain * jnp.clip(action, -REACH, REACH)

    def reward(self, latent: Array, params: GaussianParams) -> Float[Array, ""]:
        return params.prize * jnp.exp(-jnp.square(latent - params.goal).sum() / 2) / params.max_steps_in_episode

    def backup(
        self, function: Callable[[Array], Array], latent: Array, action: Array, params: GaussianParams, nodes: int = 41
    ) -> Float[Array, "..."]:
        """E[function(s') | s, a], by Gauss-Hermite quadrature with `nodes` points along each axis."""
        if nodes**self.dimension > MOST_NODES:
            raise InputError(f"{nodes} nodes along {self.dimension} axes are more than the {MOST_NODES:,} allowed")
        offsets, weights = np.polynomial.hermite_e.hermegauss(nodes)
        chosen = np.array(list(product(range(nodes), repeat=self.dimension)))
        values = jax.vmap(function)(self.drift(latent, action, params) + offsets[chosen])
        return jnp.tensordot((weights / weights.sum())[chosen].prod(axis=1), values, 1, precision="highest")

    def emit(self, key: PRNGKeyArray, latent: Array) -> Float[Array, "size"]:
        noise = jax.random.normal(key, (self.observation_size - self.dimension,))
        return jnp.arcsinh(jnp.matmul(jnp.concatenate([latent, noise]), self.rotation, precision="highest"))

    def unmix(self, observations: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        """The state, which is the true decoder, and then the noise."""
        return jnp.matmul(jnp.sinh(observations), self.rotation.T, precision="highest")

    def reset_env(self, key: PRNGKeyArray, params: GaussianParams) -> tuple[Array, GaussianState]:
        state = GaussianState(time=jnp.zeros((), int), latent=jnp.zeros(self.dimension))
        return self.observe(key, state, None, params), state

    def step_env(
        self, key: PRNGKeyArray, state: GaussianState, action: Float[Array, "dimension"], params: GaussianParams
    ) -> tuple[Array, GaussianState, Array, Array, dict[str, Any]]:
        noise_key, emission_key = jax.random.split(key)
        latent = self.drift(state.latent, action, params) + jax.random.normal(noise_key, (self.dimension,))
        reached = GaussianState(time=state.time + 1, latent=latent)
        reward, ended = self.reward(state.latent, params), self.is_terminated(reached, params)
        return self.observe(emission_key, reached, action, params), reached, reward, ended, {}

    def observe(self, key: PRNGKeyArray, state: GaussianState, action: Any, params: GaussianParams) -> Array:
        return self.emit(key, state.latent)

    def known_reward(self, observation: Array, action: Array, params: GaussianParams) -> Float[Array, ""]:
        return self.reward(self.unmix(observation)[: self.dimension], params)

    def is_terminated(self, state: GaussianState, params: GaussianParams) -> Bool[Array, ""]:
        return jnp.asarray(state.time >= params.max_steps_in_episode)

    @property
    def num_actions(self) -> int:
        return self.dimension

    def action_space(self, params: GaussianParams | None = None) -> spaces.Box:
        return spaces.Box(-REACH, REACH, (self.dimension,))

    def observation_space(self, params: GaussianParams | None = None) -> spaces.Box:
        return spaces.Box(-jnp.inf, jnp.inf, (self.observation_size,))

    def state_space(self, params: GaussianParams) -> spaces.Dict:
        latent = spaces.Box(-jnp.inf, jnp.inf, (self.dimension,))
        return spaces.Dict({"latent": latent, "time": spaces.Discrete(params.max_steps_in_episode + 1)})
