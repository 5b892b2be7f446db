"""Episodes of a medium policy in dm_control, which TD3 learns from states and leaves half trained."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from richcld_jax.control.cloning import Actor, with_unit_actions
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.data.episodes import Episodes
from richcld_jax.data.store import Transitions
from richcld_jax.envs.locomotion import Simulators
from richcld_jax.errors import RichCLDError
from richcld_jax.runs.history import Row

log = logging.getLogger(__name__)

Played: TypeAlias = dict[str, np.ndarray]
"""Episodes along the first axis: the keys of plain NPZ, and `physics_states` beside the observations."""

TD3 = TD3BC(cloning=0.0, update_steps=1000, batch_size=128, width=128, learning_rate=1e-3, target_rate=0.02)
AT_ONCE, UNIFORM_ROUNDS, MOST_ROUNDS, REMEMBERED_ROUNDS = 4, 2, 500, 50
NOISE, MORE_NOISE, MARGIN = 0.3, 1.2, 0.2


def medium_episodes(
    task: str, episodes: int, steps: int, target: float, seed: int, record: Callable[[Row], None]
) -> Played:
    """Episodes of the first noisy policy whose mean return is within a fifth of `target`; 0 takes the first of all."""
    simulators, key = Simulators(task, AT_ONCE), jax.random.key(np.uint32(seed))
    rounds = [play(simulators, None, 1.0, steps, (seed, 0, number)) for number in range(UNIFORM_ROUNDS)]
    # A store of one size compiles once: the first rounds stand in for those not yet played.
    first = store(rounds * (REMEMBERED_ROUNDS // UNIFORM_ROUNDS))
    state, update = jax.jit(TD3BC.init)(TD3, key, first), jax.jit(TD3BC.step)
    for number in range(UNIFORM_ROUNDS, MOST_ROUNDS):
        recent = rounds[-REMEMBERED_ROUNDS:]
        data = store([recent[each % len(recent)] for each in range(REMEMBERED_ROUNDS)])
        data = data.replace(observation_scaling=first.observation_scaling)
        state, _ = update(TD3, state, data, jax.random.fold_in(key, number))
        actor = TD3.policy(state, data)
        rounds = [*recent, play(simulators, actor, NOISE, steps, (seed, 0, number))]
        record({"iteration": number + 1 - UNIFORM_ROUNDS, "mean_return": mean_return(rounds[-1])})
        noise = NOISE
        while mean_return(rounds[-1]) >= target:
            batches = range(-(-episodes // AT_ONCE))
            played = joined([play(simulators, actor, noise, steps, (seed, 1, batch)) for batch in batches], episodes)
            log.info("With noise %.2f, the policy's mean return is %.0f.", noise, mean_return(played))
            if mean_return(played) < (1 - MARGIN) * target:
                break
            if not target or mean_return(played) <= (1 + MARGIN) * target:
                return played
            if (noise := noise * MORE_NOISE) > 10:
                raise RichCLDError(f"even random actions return more than {target:g}: raise --target_return")
    raise RichCLDError(f"no policy came near a return of {target:g}: lower --target_return")


def play(simulators: Simulators, actor: Actor | None, noise: float, steps: int, seed: tuple[int, ...]) -> Played:
    """One episode in each simulator, with Gaussian noise on the actor's actions, or on zeros."""
    noises = noise * np.random.default_rng(seed).normal(size=(steps, len(simulators.envs), simulators.action_size))
    observations, states, actions, rewards = [simulators.reset(seed)], [simulators.physics_states()], [], []
    act = partial(_act, actor, jax.random.key(0)) if actor else lambda _: 0
    for offset in noises:
        actions.append(np.clip(np.asarray(act(observations[-1])) + offset, -1, 1).astype(np.float32))
        observation, reward = simulators.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        states.append(simulators.physics_states())
    columns = {"observations": observations, "actions": actions, "rewards": rewards, "physics_states": states}
    return {name: np.stack(column, axis=1) for name, column in columns.items()}


@jax.jit
def _act(actor: Actor, key: PRNGKeyArray, observations: Array) -> Array:
    return actor(key, observations)


def store(rounds: list[Played]) -> Transitions:
    played = joined(rounds)
    (count, steps), rewards = played["rewards"].shape, played["rewards"].ravel()
    frames, actions = (played[name].reshape(-1, played[name].shape[2]) for name in ("observations", "actions"))
    episodes = Episodes(frames, actions, rewards, np.zeros(len(rewards), bool), np.full(count, steps))
    return with_unit_actions(episodes.transitions(), -1, 1)


def joined(batches: list[Played], episodes: int | None = None) -> Played:
    return {name: np.concatenate([batch[name] for batch in batches])[:episodes] for name in batches[0]}


def mean_return(played: Played) -> float:
    return float(played["rewards"].sum(axis=1).mean())
