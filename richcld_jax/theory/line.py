"""Example 2.2 on the line: its exact optimal values, and classes of value functions around them."""

from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from richcld_jax.envs.gaussian import Gaussian, GaussianParams
from richcld_jax.theory.golf import ValueClass

STATES = np.linspace(-12, 12, 481)
# The first of each is the truth. Decoders are angles between the state and a coordinate of the noise.
GOALS, PRIZES = (3.0, -3.0, 2.0, -2.0, 1.0, -1.0, 0.0, 4.0), (1.0, 1.25, 1.5, 2.0)
GAINS, ANGLES = (1.0, -1.0, 1.5, -1.5), np.arange(8) * np.pi / 9


@partial(jax.jit, static_argnames=("env", "horizon"))
def optimal_q(
    env: Gaussian, params: GaussianParams, actions: Float[Array, "actions 1"], horizon: int
) -> Float[Array, "horizon actions states"]:
    """Q* at `STATES` when only these actions may be taken, by backward induction with quadrature."""

    def step(values: Array, _: None) -> tuple[Array, Array]:
        def q(action: Array, state: Array) -> Array:
            later = env.backup(lambda reached: _between(values, reached[0]), state, action, params)
            return env.reward(state, params) + later

        q_values = jax.vmap(jax.vmap(q, (None, 0)), (0, None))(actions, jnp.asarray(STATES)[:, None])
        return q_values.max(axis=0), q_values

    return jax.lax.scan(step, jnp.zeros(len(STATES)), length=horizon, reverse=True)[1]


def optimal_return(env: Gaussian, params: GaussianParams) -> float:
    """The best return over all actions, to within a grid of 201."""
    space = env.action_space(params)
    q_values = optimal_q(env, params, jnp.linspace(space.low, space.high, 201)[:, None], params.max_steps_in_episode)
    return float(_between(q_values[0].max(axis=0), jnp.zeros(())))


def hypotheses(env: Gaussian, actions: Float[Array, "actions 1"]) -> ValueClass:
    """Q* of 128 guesses at the goal, prize and gain, each on 8 guesses at the decoder. Member 0 is the truth."""
    guesses, horizon = np.array(list(product(GOALS, PRIZES, GAINS))), env.default_params.max_steps_in_episode

    def solve(guess: Any) -> Array:
        return optimal_q(env, GaussianParams(goal=guess[0], prize=guess[1], gain=guess[2]), actions, horizon)

    tables = jax.lax.map(solve, guesses).swapaxes(2, 3)

    def q(member: tuple[Array, Array], observation: Array, step: Array) -> Array:
        (guess, angle), (state, noise) = member, env.unmix(observation)[:2]
        return _between(tables, jnp.cos(angle) * state + jnp.sin(angle) * noise, guess, step)

    return ValueClass((jnp.arange(len(guesses)).repeat(len(ANGLES)), jnp.tile(ANGLES, len(guesses))), q)


def _between(table: Array, state: Array, *leading: Array) -> Array:
    """Linear interpolation along the axis of `STATES`, which follows the `leading` indices."""
    place = jnp.clip((state - STATES[0]) / (STATES[1] - STATES[0]), 0, len(STATES) - 1.001)
    left = place.astype(int)
    return table[*leading, left] + (place - left) * (table[*leading, left + 1] - table[*leading, left])
