"""A small tabular problem as a gymnax environment, with its exact solution."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces

STATES, ACTIONS = 4, 2


class Tabular(environment.Environment):
    """Starts in state 0. The observation is the one-hot state; the parameters are the transitions and rewards."""

    def reset_env(self, key, params):
        return jax.nn.one_hot(0, STATES), jnp.array(0)

    def step_env(self, key, state, action, params):
        transitions, rewards = params
        reached = jax.random.choice(key, STATES, p=transitions[state, action])
        return jax.nn.one_hot(reached, STATES), reached, rewards[state, action], jnp.array(False), {}

    def action_space(self, params):
        return spaces.Discrete(ACTIONS)


def random_problem(seed, horizon):
    random = np.random.default_rng(seed)
    return random.dirichlet(np.ones(STATES), (STATES, ACTIONS)), random.random((STATES, ACTIONS)) / horizon


def value_iteration(transitions, rewards, horizon):
    q_values = [rewards]
    for _ in range(horizon - 1):
        q_values.insert(0, rewards + transitions @ q_values[0].max(axis=1))
    return np.array(q_values)


def occupancy(transitions, policy):
    """d_h(s, a) for a policy given as probabilities by step, state and action."""
    states, steps = np.eye(STATES)[0], []
    for choices in policy:
        steps.append(states[:, None] * choices)
        states = np.einsum("sa,sat->t", steps[-1], transitions)
    return np.array(steps)
