"""CRIEE, the paper's Algorithm 2. One `step` is a whole round: play, learn the decoder, cover, count and plan."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.control.ball_discriminators import BallBCRL, NextStep
from richcld_jax.control.evaluation import evaluate
from richcld_jax.control.optdp import QValues, Table, optdp
from richcld_jax.control.planning import Planning
from richcld_jax.control.policy import BallPolicy, best_actions
from richcld_jax.control.replay import Replay
from richcld_jax.control.world import World
from richcld_jax.cover import Cover, bonus
from richcld_jax.data.form import Form
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions, vectors
from richcld_jax.envs.rollouts import rollout
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.objectives import BCRL, Objective, State
from richcld_jax.objectives.base import Info
from richcld_jax.objectives.condensing import blank_scaling, condense, scaled_for
from richcld_jax.options import option

MOST_STEPS = 10**9
UNTRIED = float(jnp.finfo(jnp.float32).min)


class Greedy(struct.PyTreeNode):
    policy: BallPolicy
    values: Float[Array, "states"]  # at the first step
    trial_return: Float[Array, ""]  # the mean over its trials
    trials: Int[Array, ""]  # batches in which it was on trial


class Exploration(struct.PyTreeNode):
    """CRIEE's state. What belongs to a decoder has a first axis of layers: one for each step, or one for all."""

    replay: Replay
    learners: State
    rewards: Table
    policy: BallPolicy  # optimistic, for the next round
    greedy: Greedy
    mixture: BallPolicy | None  # every round's optimistic policy, stacked
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]


class CRIEE(Planning):
    """Explores by counting visits to the balls of a latent that it learns as it goes.

    The defaults depart from the paper to need fewer episodes; each departure is a setting.
    """

    objective: Objective = struct.field(default_factory=BCRL)
    pretrained: tuple[Params, Scaling] | None = None
    episodes: int = option(3000, "The budget: how many episodes are played for learning.", least=1)
    batch_episodes: int = option(10, "Episodes played at once, with one plan.", least=1)
    round_batches: int = option(10, "Batches in a round, all with the same decoder and cover.", least=1)
    greedy_batches: int = option(5, "Of those, how many play greedily once returns differ.", least=0)
    trial_batches: int = option(2, "Of those, how many try one greedy plan; the best on trial is kept.", least=0)
    round_iterations: int = option(2, "Iterations of the objective in a round; 0 freezes the decoder.", least=0)
    bonus_scale: float = option(0.03, "The bonus's alpha.", least=0)
    state_bonus_scale: float = option(
        0.1, "The alpha of a second bonus, on the mean count of a state's actions.", least=0
    )
    bonus_regulariser: float = option(1.0, "The bonus's lambda.", least=0)
    capped: bool = option(False, "Plan by the paper's capped rule, in which an empty ball is not the best.")
    roll_in: bool = option(False, "Take uniform actions at one or two steps of each episode, as the paper does.")
    reuse_episodes: bool = option(True, "Learn from every step of an episode, not only the one after its roll-in.")
    balance: float = option(
        1.0, "The decoder samples a transition by the count of its move to minus this power.", least=0
    )
    jitter: float = option(0.0, "Noise added to standardised vector observations in training.", least=0)
    per_step: bool = option(False, "Learn a decoder and a model for each step, as for dynamics that change.")
    ball_discriminators: bool = option(False, "Give BCRL.C the discriminator classes of Eq. 24.")
    rewards: str = option("learned", "Where planning gets rewards from.", choices=("learned", "known", "none"))
    mixture: bool = option(True, "Keep every round's policy, for the uniform mixture.")
    test_episodes: int = option(200, "Fresh episodes that measure the greedy policy each round.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.episodes, self.round_episodes, self.test_episodes) * self.horizon > MOST_STEPS:
            raise InputError(f"episodes times horizon may be at most {MOST_STEPS:,}")
        if not self.trial_batches <= self.greedy_batches < self.round_batches:
            raise InputError("trial_batches must be at most greedy_batches, which must be below round_batches")

    @property
    def round_episodes(self) -> int:
        return self.round_batches * self.batch_episodes

    @property
    def rounds(self) -> int:
        return -(-self.episodes // self.round_episodes)

    def init(self, key: PRNGKeyArray, world: World) -> Exploration:
        if self.rewards == "known" and not hasattr(world.env, "known_reward"):
            raise InputError(f"known rewards need {world.env.name}.known_reward(observation, action, params)")
        frame, layers = jax.eval_shape(world.reset_env, key)[0], self.horizon if self.per_step else 1
        params, scaling = self.pretrained or (None, blank_scaling(self.objective.decoder, frame))
        if scaling.mean.shape != frame.shape:
            raise InputError(
                f"the pretrained decoder takes observations of shape {scaling.mean.shape}, not {frame.shape}"
            )
        scaling = scaling.for_values(Form(), are_floats=frame.dtype.kind == "f")
        latent, variables = jax.eval_shape(
            lambda: self.objective.network.init_with_output(key, scaling(jnp.zeros((1, *frame.shape))))
        )
        if self.pretrained and len({jax.tree.structure(each) for each in (params, variables.get("params", {}))}) > 1:
            raise InputError(f"the pretrained decoder lacks the layers that {type(self.objective).__name__} adds to it")
        rewards = jnp.zeros((layers, self.capacity, len(world.actions)))
        uniform = BallPolicy(
            params=trees.zeros(variables.get("params", {}), layers),
            scaling=scaling,
            centres=jnp.zeros((layers, self.capacity, latent.shape[-1])),
            best=jnp.tile(best_actions(rewards[:1, :1]), (self.horizon, self.capacity, 1)),
            actions=world.actions,
            decoder=self.objective.network,
        )
        replay = trees.zeros(jax.eval_shape(lambda: trees.take(self.play(uniform, world, key, 0), 0)), self.episodes)
        quicker, data = self.condensed(replay.transitions(world, scaling))

        def init_layer(key: PRNGKeyArray, layer: Array) -> State:
            return quicker.layer_objective(uniform, rewards, layer, data, world).init(key, data, params)

        return Exploration(
            replay=replay,
            learners=jax.vmap(init_layer)(jax.random.split(key, layers), jnp.arange(layers)),
            rewards=rewards,
            policy=uniform,
            greedy=Greedy(uniform, jnp.zeros(self.capacity), jnp.float32(UNTRIED), jnp.zeros((), int)),
            mixture=trees.zeros(uniform, self.rounds) if self.mixture else None,
            iteration=jnp.zeros((), int),
            converged=jnp.array(False),
        )

    def step(self, state: Exploration, world: World, key: PRNGKeyArray) -> tuple[Exploration, Info]:
        play_key, draw_key, learn_key, test_key = jax.random.split(key, 4)
        replay, greedy = self.gather(state, world, play_key)

        data, orders = self.store(state, replay, world), replay.draw_orders(draw_key, self.balance)
        quicker, condensed = self.condensed(data)
        learners, info = quicker.learn(state, condensed, orders, world, learn_key)
        covers, balls = quicker.discretise(learners.params, replay, condensed, orders, world)
        replay = replay.replace(balls=balls)
        policy = state.policy.replace(
            params=learners.params,
            scaling=data.observation_scaling,
            centres=covers.centres,
            best=best_actions(self.optimistic_values(replay, world)),
        )
        # Until some plan has been on trial, the best guess is the one that the newest decoder gives.
        greedy = jax.lax.cond(
            greedy.trial_return == UNTRIED,
            lambda: greedy_plan(policy, self.greedy_replay_values(replay, world), UNTRIED, 0),
            lambda: greedy,
        )
        info |= {
            "episodes": replay.played[:, 0].sum(),
            "balls": covers.size.max(),
            "eta": covers.eta.mean(),
            "coarsened": covers.coarsened.sum(),
            **evaluate(greedy.policy, world, test_key, self.test_episodes, self.horizon),
        }
        return state.replace(
            replay=replay,
            learners=learners,
            rewards=replay.reward_table(world, self.rewards),
            policy=policy,
            greedy=greedy,
            mixture=trees.put(state.mixture, state.iteration, policy) if self.mixture else None,
            iteration=state.iteration + 1,
        ), info

    def gather(self, state: Exploration, world: World, key: PRNGKeyArray) -> tuple[Replay, Greedy]:
        """Plays a round in batches, planning again on the same balls between them, and gives the best greedy policy.

        One plan for a whole round would spend every episode on the same few untried actions. Once returns differ, the
        later batches play greedily, which exposes the faults of the balls, and the last ones put one plan on trial.
        The best plan so far plays the batch before those, so that one lucky trial does not keep it in place.
        """
        returns = state.replay.returns
        may_exploit = jnp.any(state.replay.played[:, 0] & (returns != returns[0])) & (self.rewards != "none")
        first_greedy, first_trial = self.round_batches - self.greedy_batches, self.round_batches - self.trial_batches

        kept = state.greedy
        is_retried = (kept.trial_return > UNTRIED) & (first_greedy < first_trial)

        def play_batch(carry: tuple[Replay, QValues], inputs: tuple[Array, PRNGKeyArray]) -> tuple[tuple, Array]:
            (replay, q_values), (number, key) = carry, inputs
            policy, start = state.policy, (state.iteration * self.round_batches + number) * self.batch_episodes
            if self.round_batches > 1:
                stage = may_exploit * ((number >= first_greedy).astype(int) + (number > first_trial))
                plans = self.optimistic_values, self.greedy_replay_values, lambda *_: q_values
                q_values = jax.lax.switch(stage, [partial(plan, replay, world) for plan in plans])
                policy = policy.replace(best=best_actions(q_values))
            actor = trees.choose(is_retried & (number == first_trial - 1), kept.policy, policy)
            played = self.play(policy, world, key, start, actor)
            return (replay.write(start, played), q_values), played.returns.mean()

        batches = jnp.arange(self.round_batches), jax.random.split(key, self.round_batches)
        no_plan = jnp.zeros((self.horizon, *state.replay.shape))
        (replay, q_values), mean_returns = jax.lax.scan(play_batch, (state.replay, no_plan), batches)

        # A round that the budget cuts short holds no trial: episodes past the budget must decide nothing.
        is_whole = (state.iteration + 1) * self.round_episodes <= self.episodes
        on_trial = may_exploit & is_whole & (self.trial_batches > 0)
        trials = jnp.where(kept.trials > 0, kept.trials, self.trial_batches)
        retried = kept.replace(
            trial_return=(trials * kept.trial_return + mean_returns[first_trial - 1]) / (trials + 1), trials=trials + 1
        )
        kept = trees.select(on_trial & is_retried, retried, kept)
        score = mean_returns[first_trial:].sum() / max(self.trial_batches, 1)
        tried = greedy_plan(state.policy, q_values, score, self.trial_batches)
        return replay, trees.choose(on_trial & (score >= kept.trial_return), tried, kept)

    def greedy_replay_values(self, replay: Replay, world: World) -> QValues:
        return self.greedy_values(replay.model(replay.learned), replay.reward_table(world, self.rewards))

    def play(
        self, policy: BallPolicy, world: World, key: PRNGKeyArray, start: Array | int, actor: BallPolicy | None = None
    ) -> Replay:
        """Line 5. Episodes take turns at each step h and dataset: uniform at h alone (D_1), or at h - 1 too (D_2).

        The episodes are recorded in the balls of `policy`, which also acts unless there is another `actor`.
        """
        acting = actor or policy

        def play_one(key: PRNGKeyArray, number: Array) -> Replay:
            switch, second, steps = number // 2 % self.horizon, number % 2, jnp.arange(self.horizon + 1)

            def act(key: PRNGKeyArray, observation: Array, step: Array) -> Array:
                uniform = self.roll_in & (step >= switch - second) & (step <= switch)
                chosen = acting.choose(key, acting.ball(observation, step), step)
                return jnp.where(uniform, jax.random.randint(key, (), 0, len(world.actions)), chosen)

            episode = rollout(world, None, act, key, self.horizon)
            learned = episode.played & (self.reuse_episodes | (steps[:-1] == switch))
            return Replay(
                observations=world.record(episode.observations, episode.states),
                positions=world.positions(episode.states),
                balls=jax.lax.map(lambda each: policy.ball(*each), (episode.observations, steps)),
                actions=episode.actions,
                rewards=episode.rewards,
                terminals=episode.terminals,
                played=episode.played,
                learned=learned,
                counted=learned & (self.reuse_episodes | (second == 0)),
                per_step=self.per_step,
                shape=(self.capacity, len(world.actions)),
            )

        return jax.vmap(play_one)(jax.random.split(key, self.batch_episodes), start + jnp.arange(self.batch_episodes))

    def store(self, state: Exploration, replay: Replay, world: World) -> Transitions:
        """The replay for the objective. Its scaling is fitted to the first round and kept, so inputs do not drift."""
        data = replay.transitions(world, state.policy.scaling)

        def fit() -> Scaling:
            rows = jnp.arange(min(self.round_episodes * self.horizon, len(data.after)))
            plain = Scaling.fit(lambda frame: data.frames[frame], data.after[rows])
            first_round = data.replace(order=rows, held_out_count=0, count=len(rows), observation_scaling=plain)
            return scaled_for(self.objective.decoder, first_round).observation_scaling

        if self.pretrained is None:
            data = data.replace(
                observation_scaling=jax.lax.cond(state.iteration == 0, fit, lambda: state.policy.scaling)
            )
        return data.replace(jitter=self.jitter) if data.frames.ndim == 2 else data

    def condensed(self, data: Transitions) -> tuple[Self, Transitions]:
        objective, data = condense(self.objective, data)
        return self.replace(objective=objective), data

    def learn(
        self, state: Exploration, data: Transitions, orders: Array, world: World, key: PRNGKeyArray
    ) -> tuple[State, Info]:
        """Line 6."""
        if not self.round_iterations:
            return state.learners, {}

        def learn_layer(learner: State, order: Array, layer: Array) -> tuple[State, Info]:
            objective = self.layer_objective(state.policy, state.rewards, layer, data, world)
            keys = jax.random.split(jax.random.fold_in(key, layer), self.round_iterations)
            # New data may call for more learning, whatever the objective concluded before.
            learner = learner.replace(converged=jnp.array(False))
            return jax.lax.scan(
                lambda learner, key: objective.step(learner, data.replace(order=order), key), learner, keys
            )

        learners, info = jax.lax.map(lambda each: learn_layer(*each), (state.learners, orders, jnp.arange(len(orders))))
        return learners, jax.tree.map(lambda figures: figures[:, -1].mean(), info)

    def layer_objective(
        self, policy: BallPolicy, rewards: Table, layer: Array, data: Transitions, world: World
    ) -> Objective:
        objective = self.objective if world.frames is not None else self.objective.for_growing_data()
        if not self.ball_discriminators:
            return objective
        params, centres, rewards = trees.take(
            (policy.params, policy.centres, rewards), jnp.minimum(layer + 1, len(rewards) - 1)
        )
        action_features = data.action_scaling(vectors(world.actions, data.action_choices))
        return BallBCRL.like(objective, NextStep(params, centres, rewards, action_features, self.horizon))

    def discretise(
        self, params: Params, replay: Replay, data: Transitions, orders: Array, world: World
    ) -> tuple[Cover, Int[Array, "episodes steps+1"]]:
        """Each layer's cover, and the ball of every observation."""
        visited = replay.visited(world)
        seen = jnp.pad(replay.learned, ((0, 0), (0, 1))) | jnp.pad(replay.learned, ((0, 0), (1, 0)))

        def cover_layer(
            params: Params, order: Array, used: Array, observations: Array | None = None
        ) -> tuple[Cover, Array]:
            return self.cover(
                partial(decode, self.objective.network, params), data.replace(order=order), used, observations
            )

        if self.per_step:
            covers, balls = jax.lax.map(lambda each: cover_layer(*each), (params, orders, seen.T[:-1], visited.T[:-1]))
            return covers, jnp.pad(balls.T, ((0, 0), (0, 1)))
        used = jnp.zeros(data.observation_count, bool).at[visited].max(seen)
        cover, balls = cover_layer(trees.take(params, 0), orders[0], used)
        return trees.stack([cover]), balls[visited]

    def optimistic_values(self, replay: Replay, world: World) -> QValues:
        """Lines 7 and 8."""
        counts = replay.model(replay.counted).counts()
        # Some action is untried almost everywhere, so only the count of the state leads out to the frontier.
        bonuses = bonus(counts.mean(axis=2, keepdims=True), self.state_bonus_scale, self.bonus_regulariser)
        bonuses += bonus(counts, self.bonus_scale, self.bonus_regulariser)
        model, rewards = replay.model(replay.learned), replay.reward_table(world, self.rewards)
        return optdp(model, rewards, bonuses, self.horizon, discount=self.discount, capped=self.capped)


def greedy_plan(policy: BallPolicy, q_values: QValues, score: ArrayLike, trials: int) -> Greedy:
    """The plan that is greedy for these values, on the balls of `policy`."""
    plan = policy.replace(best=best_actions(q_values))
    return Greedy(plan, q_values[0].max(axis=1), jnp.asarray(score, jnp.float32), jnp.asarray(trials, int))
