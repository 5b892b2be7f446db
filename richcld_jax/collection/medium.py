"""A medium policy for any simulator, which TD3 learns from its states and leaves half trained."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import jax
import numpy as np
from gymnasium import spaces
from jaxtyping import Array

from richcld_jax.control.cloning import Actor, with_unit_actions
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.data.store import Transitions
from richcld_jax.envs.simulators import Simulator
from richcld_jax.errors import InputError, RichCLDError
from richcld_jax.evaluation.playing import Act, Played, as_episodes, mean_return, play

log = logging.getLogger(__name__)

TD3 = TD3BC(cloning=0.0, update_steps=1000, batch_size=128, width=128, learning_rate=1e-3, target_rate=0.02)
UNIFORM_ROUNDS, REMEMBERED_ROUNDS, ROUNDS_WITH_TARGET, ROUNDS_WITHOUT, CHECKED_ROUNDS = 2, 50, 300, 40, 4
NOISE, MORE_NOISE, MOST_NOISE, MARGIN = 0.3, 1.2, 10.0, 0.2


@dataclass(frozen=True)
class NoisyPolicy:
    """Gaussian noise on an actor's outputs, or on zeros. They run from -1 to 1; the largest is a discrete action."""

    space: spaces.Space
    actor: Actor | None
    noise: float

    def acting(self, seed: Sequence[int], outputs: list[np.ndarray] | None = None) -> Act:
        """`outputs` receives those of every step."""
        random, space = np.random.default_rng([*seed, 1]), self.space

        def act(newest: dict[str, np.ndarray], step: int) -> np.ndarray:
            states = newest["state"].astype(np.float32)
            noise = self.noise * random.normal(size=(len(states), spaces.flatdim(space)))
            unit = np.clip(noise + (np.asarray(_outputs(self.actor, states)) if self.actor else 0), -1, 1)
            if outputs is not None:
                outputs.append(unit.astype(np.float32))
            if isinstance(space, spaces.Box):
                return (space.low.ravel() + (unit + 1) / 2 * (space.high - space.low).ravel()).astype(np.float32)
            return unit.argmax(axis=1) + space.start  # type: ignore[attr-defined]

        return act

    def play(self, simulators: Sequence[Simulator], steps: int, seed: Sequence[int], rounds: int = 1) -> list[Played]:
        """Episodes that hold `steps` steps for each simulator and round, with the outputs as their actions."""
        played: list[Played] = []
        for number in count():
            if sum(len(episode["actions"]) for episode in played) >= rounds * steps * len(simulators):
                break
            outputs: list[np.ndarray] = []
            batch = play(simulators, self.acting((*seed, number), outputs), (*seed, number), steps)
            for episode, own in zip(batch, np.stack(outputs, axis=1), strict=True):
                played.append(episode | {"actions": own[: len(episode["actions"])]})
        return played


def check_trainable(simulator: Simulator) -> None:
    space = simulator.action_space
    if simulator.observes_frames:
        raise InputError(f"a medium policy learns from states, and {simulator.task} has only images: --policy=random")
    if not (isinstance(space, spaces.Discrete) or (isinstance(space, spaces.Box) and space.is_bounded())):
        raise InputError(f"a medium policy needs discrete or bounded actions, not {space}: use --policy=random")


def medium_policy(
    simulators: Sequence[Simulator],
    steps: int,
    target: float | None,
    seed: int,
    record: Callable[[dict[str, float]], None],
    insist: bool = True,
) -> NoisyPolicy:
    """The first noisy policy whose mean return is within a fifth of `target`; a target of 0 takes the first of all.

    With no target, or one that is out of reach and that it need not `insist` on, it is the round's policy whose return
    is nearest to halfway from random play's to the best.
    """
    space, key = simulators[0].action_space, jax.random.key(np.uint32(seed))
    rounds = [NoisyPolicy(space, None, 1.0).play(simulators, steps, (seed, 0), UNIFORM_ROUNDS)]
    floor, size = mean_return(rounds[0]), REMEMBERED_ROUNDS * steps * len(simulators)
    first = store(rounds, size)
    state, update = jax.jit(TD3BC.init)(TD3, key, first), jax.jit(TD3BC.step)
    tried = []
    for number in range(1, 1 + (ROUNDS_WITHOUT if target is None else ROUNDS_WITH_TARGET)):
        data = store(rounds, size).replace(observation_scaling=first.observation_scaling)
        state, _ = update(TD3, state, data, jax.random.fold_in(key, number))
        policy = NoisyPolicy(space, TD3.policy(state, data), NOISE)
        rounds = [policy.play(simulators, steps, (seed, number)), *rounds[: REMEMBERED_ROUNDS - 1]]
        tried.append((earned := mean_return(rounds[0]), policy))
        record({"iteration": number, "mean_return": earned})
        if target == 0:
            return policy
        if target is not None and earned >= target and (near := tuned(policy, simulators, steps, target, seed)):
            return near
    if target is not None and insist:
        raise RichCLDError(f"no policy came near a return of {target:g}: lower --target_return")
    best = max(earned for earned, _ in tried)
    log.info("Random play returns %.1f and the best policy %.1f: taking one halfway between.", floor, best)
    return min(tried, key=lambda each: abs(each[0] - (floor + best) / 2))[1]


def tuned(
    policy: NoisyPolicy, simulators: Sequence[Simulator], steps: int, target: float, seed: int
) -> NoisyPolicy | None:
    """The policy with as much noise as brings it near the target, unless more episodes show that it falls short."""
    while policy.noise < MOST_NOISE:
        earned = mean_return(policy.play(simulators, steps, (seed, 0, 0), CHECKED_ROUNDS))
        log.info("With noise %.2f, the policy's mean return is %.0f.", policy.noise, earned)
        if earned <= target + MARGIN * abs(target):
            # Half the margin is left for the luck of these episodes.
            return policy if earned >= target - MARGIN / 2 * abs(target) else None
        policy = NoisyPolicy(policy.space, policy.actor, policy.noise * MORE_NOISE)
    raise RichCLDError(f"even random actions return more than {target:g}: raise --target_return")


@jax.jit
def _outputs(actor: Actor, states: Array) -> Array:
    return actor(jax.random.key(0), states)


def store(rounds: Sequence[list[Played]], size: int) -> Transitions:
    """The first `size` transitions of the rounds, repeated if they are fewer: a store of one size compiles once."""
    episodes = as_episodes([episode for played in rounds for episode in played], "state")
    rows = {name: np.resize(column, (size, *column.shape[1:])) for name, column in episodes.columns().items()}
    frames = episodes.frames[np.concatenate([rows.pop("before"), rows.pop("after")])].astype(np.float32)
    rows["steps_left"] = np.minimum(rows["steps_left"], size - np.arange(size))
    arrays = jax.device_put({"frames": frames, "before": np.arange(size), "after": size + np.arange(size), **rows})
    return with_unit_actions(Transitions.create(**arrays), -1, 1)
