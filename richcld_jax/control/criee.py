"""CRIEE, the paper's Algorithm 2. One `step` is a whole round: play, learn the decoder, cover, count and plan."""

from dataclasses import fields
from functools import partial

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.control.ball_discriminators import MEMBERS, BallBCRL, NextStep
from richcld_jax.control.optdp import BallTransitions, QValues, Table, cautious_dp, optdp
from richcld_jax.control.policy import BallPolicy, best_actions
from richcld_jax.control.replay import Replay, draw_order
from richcld_jax.control.settings import Planning
from richcld_jax.control.world import World
from richcld_jax.cover import Cover, ball_counts, bonus, data_cover, nearest, pair_balls, step_length
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions, vectors
from richcld_jax.envs import Lock, Maze
from richcld_jax.envs.rollouts import Episode, rollout, rollouts
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.objectives import BCRL, Objective, State
from richcld_jax.objectives.base import Info
from richcld_jax.options import option

STEP_SAMPLES = 1024
UNTRIED = float(jnp.finfo(jnp.float32).min)


class Greedy(struct.PyTreeNode):
    policy: BallPolicy
    values: Float[Array, "states"]  # at the first step
    trial_return: Float[Array, ""]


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
        if not self.trial_batches <= self.greedy_batches < self.round_batches:
            raise InputError("trial_batches must be at most greedy_batches, which must be below round_batches")

    @property
    def round_episodes(self) -> int:
        return self.round_batches * self.batch_episodes

    @property
    def rounds(self) -> int:
        return -(-self.episodes // self.round_episodes)

    @property
    def layers(self) -> int:
        return self.horizon if self.per_step else 1

    def init(self, key: PRNGKeyArray, world: World) -> Exploration:
        if self.rewards == "known" and not hasattr(world.env, "known_reward"):
            raise InputError(
                f"known rewards need a method known_reward(observation, action, params) on {world.env.name}"
            )
        frame = jax.eval_shape(world.reset_env, key)[0]
        params, scaling = self.pretrained or (None, Scaling.identity(frame.shape))
        sample = self.objective.decoder.init_with_output
        latent, blank = jax.eval_shape(sample, key, jnp.zeros((1, *frame.shape)))
        rewards = jnp.zeros((self.layers, self.capacity, len(world.actions)))
        policy = BallPolicy(
            params=trees.zeros(blank.get("params", {}), self.layers),
            scaling=scaling,
            centres=jnp.zeros((self.layers, self.capacity, latent.shape[-1])),
            best=jnp.tile(
                best_actions(rewards[:1, :1]), (self.horizon, self.capacity, 1)
            ),  # all tie, so it plays uniformly
            actions=world.actions,
            decoder=self.objective.decoder,
        )
        replay = trees.zeros(jax.eval_shape(lambda: trees.take(self.play(policy, world, key, 0), 0)), self.episodes)
        data = replay.transitions(world, scaling)

        def init_layer(key: PRNGKeyArray, layer: Array) -> State:
            return self.layer_objective(policy, rewards, layer, data, world).init(key, data, params)

        learners = jax.vmap(init_layer)(jax.random.split(key, self.layers), jnp.arange(self.layers))
        policy = policy.replace(params=learners.params)
        greedy = Greedy(policy, jnp.zeros(self.capacity), jnp.float32(UNTRIED))
        mixture = trees.zeros(policy, self.rounds) if self.mixture else None
        return Exploration(replay, learners, rewards, policy, greedy, mixture, jnp.array(0), jnp.array(False))

    def step(self, state: Exploration, world: World, key: PRNGKeyArray) -> tuple[Exploration, Info]:
        play_key, draw_key, learn_key, test_key = jax.random.split(key, 4)
        replay, greedy = self.gather(state, world, play_key)
        greedy = trees.select(greedy.trial_return >= state.greedy.trial_return, greedy, state.greedy)

        data = replay.transitions(world, state.policy.scaling)
        if data.frames.ndim == 2:
            data = data.replace(jitter=self.jitter)
        if self.pretrained is None:
            data = data.replace(observation_scaling=self.scaling(state, data))
        orders = jax.vmap(draw_order)(self.weights(replay), jax.random.split(draw_key, self.layers))
        learners, info = self.learn(state, data, orders, world, learn_key)

        covers, balls = self.discretise(learners.params, replay, data, orders, world)
        replay = replay.replace(balls=balls)
        best = best_actions(self.optimistic_values(replay, world))
        policy = state.policy.replace(
            params=learners.params, scaling=data.observation_scaling, centres=covers.centres, best=best
        )
        info |= {
            "episodes": replay.played[:, 0].sum(),
            "balls": covers.size.max(),
            "eta": covers.eta.mean(),
            "coarsened": covers.coarsened.sum(),
            **outcomes(self.test(greedy.policy, world, test_key), world),
        }
        return state.replace(
            replay=replay,
            learners=learners,
            rewards=self.reward_table(self.model(replay, replay.learned, world), replay, world),
            policy=policy,
            greedy=greedy,
            mixture=trees.put(state.mixture, state.iteration, policy) if self.mixture else None,
            iteration=state.iteration + 1,
        ), info

    def gather(self, state: Exploration, world: World, key: PRNGKeyArray) -> tuple[Replay, Greedy]:
        """Plays a round in batches, planning again on the same balls between them, and gives its greedy policy.

        One plan for a whole round would spend every episode on the same few untried actions. Once returns differ, the
        later batches play greedily, which exposes the faults of the balls, and the last ones put one plan on trial.
        """
        returns = state.replay.rewards.sum(axis=1)
        may_exploit = jnp.any(state.replay.played[:, 0] & (returns != returns[0])) & (self.rewards != "none")
        first_greedy, first_trial = self.round_batches - self.greedy_batches, self.round_batches - self.trial_batches

        def play_batch(carry: tuple[Replay, QValues], inputs: tuple[Array, PRNGKeyArray]) -> tuple[tuple, Array]:
            (replay, q_values), (number, key) = carry, inputs
            policy, start = state.policy, (state.iteration * self.round_batches + number) * self.batch_episodes
            if self.round_batches > 1:
                stage = may_exploit * ((number >= first_greedy).astype(int) + (number > first_trial))
                plans = self.optimistic_values, self.cautious_values, lambda *_: q_values
                q_values = jax.lax.switch(stage, [partial(plan, replay, world) for plan in plans])
                policy = policy.replace(best=best_actions(q_values))
            played = self.play(policy, world, key, start)
            return (replay.write(start, played), q_values), played.rewards.sum(axis=1).mean()

        batches = jnp.arange(self.round_batches), jax.random.split(key, self.round_batches)
        no_plan = jnp.zeros((self.horizon, *state.rewards.shape[1:]))
        (replay, q_values), mean_returns = jax.lax.scan(play_batch, (state.replay, no_plan), batches)

        # A round that the budget cuts short holds no trial: episodes past the budget must decide nothing.
        on_trial = (
            may_exploit & (self.trial_batches > 0) & ((state.iteration + 1) * self.round_episodes <= self.episodes)
        )
        q_values = jax.lax.cond(on_trial, lambda: q_values, lambda: self.cautious_values(replay, world))
        score = jnp.where(on_trial, mean_returns[first_trial:].sum() / max(self.trial_batches, 1), UNTRIED)
        return replay, Greedy(state.policy.replace(best=best_actions(q_values)), q_values[0].max(axis=1), score)

    def optimistic_values(self, replay: Replay, world: World) -> QValues:
        """Lines 7 and 8."""
        model, counts = self.model(replay, replay.learned, world), self.model(replay, replay.counted, world).counts()
        # Some action is untried almost everywhere, so only the count of the state leads out to the frontier.
        bonuses = bonus(counts.mean(axis=2, keepdims=True), self.state_bonus_scale, self.bonus_regulariser)
        bonuses += bonus(counts, self.bonus_scale, self.bonus_regulariser)
        rewards = self.reward_table(model, replay, world)
        return optdp(model, rewards, bonuses, self.horizon, discount=self.discount, capped=self.capped)

    def cautious_values(self, replay: Replay, world: World) -> QValues:
        model = self.model(replay, replay.learned, world)
        rewards = self.reward_table(model, replay, world)
        return cautious_dp(model, rewards, self.horizon, discount=self.discount, caution=self.caution)

    def play(self, policy: BallPolicy, world: World, key: PRNGKeyArray, start: Array | int) -> Replay:
        """Line 5. Episodes take turns at each step h and dataset: uniform at h alone (D_1), or at h - 1 too (D_2)."""

        def play_one(key: PRNGKeyArray, number: Array) -> Replay:
            # A prime stride spreads a short round over the horizon.
            switch, second = (number // 2 % self.horizon) * 7919 % self.horizon, number % 2

            def act(key: PRNGKeyArray, observation: Array, step: Array) -> Array:
                uniform = self.roll_in & (step >= switch - second) & (step <= switch)
                chosen = policy.choose(key, policy.ball(observation, step), step)
                return jnp.where(uniform, jax.random.randint(key, (), 0, len(world.actions)), chosen)

            episode, steps = rollout(world, None, act, key, self.horizon), jnp.arange(self.horizon + 1)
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
            )

        return jax.vmap(play_one)(jax.random.split(key, self.batch_episodes), start + jnp.arange(self.batch_episodes))

    def scaling(self, state: Exploration, data: Transitions) -> Scaling:
        """Fitted to the first round, and then kept so that the decoder's inputs do not drift."""
        first_round = data.after[: self.round_episodes * self.horizon]
        fit = partial(Scaling.fit, lambda frame: data.frames[frame], first_round)
        return jax.lax.cond(state.iteration == 0, fit, lambda: state.policy.scaling)

    def weights(self, replay: Replay) -> Float[Array, "layers transitions"]:
        """How often each decoder samples each transition. Rare moves between balls count for more.

        They are the frontier, and the places where one ball holds states that do not belong together.
        """
        moves, learned = (replay.balls[:, :-1] * self.capacity + replay.balls[:, 1:]).ravel(), replay.learned.ravel()
        steps = jnp.tile(jnp.arange(self.horizon), self.episodes)

        def of_layer(layer: Array) -> Array:
            used = learned & (steps == layer) if self.per_step else learned
            return jnp.where(used, jnp.power(ball_counts(moves, self.capacity**2, used)[moves], -self.balance), 0)

        return jax.vmap(of_layer)(jnp.arange(self.layers))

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

        learners, info = jax.lax.map(lambda each: learn_layer(*each), (state.learners, orders, jnp.arange(self.layers)))
        return learners, jax.tree.map(lambda figures: figures[:, -1].mean(), info)

    def layer_objective(
        self, policy: BallPolicy, rewards: Table, layer: Array, data: Transitions, world: World
    ) -> Objective:
        objective = self.objective if world.frames is not None else self.objective.for_growing_data()
        if not self.ball_discriminators:
            return objective
        if not isinstance(objective, BCRL):
            raise InputError("ball_discriminators needs the objective bcrl")
        frozen = trees.take((policy.params, policy.centres, rewards), jnp.minimum(layer + 1, self.layers - 1))
        next_step = NextStep(*frozen, data.action_scaling(vectors(world.actions, data.action_choices)), self.horizon)
        settings = {field.name: getattr(objective, field.name) for field in fields(BCRL)}
        return BallBCRL(**settings | {"outputs": 2 * (objective.outputs or MEMBERS)}, next_step=next_step)

    def discretise(
        self, params: Params, replay: Replay, data: Transitions, orders: Array, world: World
    ) -> tuple[Cover, Int[Array, "episodes steps+1"]]:
        """Each layer's cover, and the ball of every observation."""
        visited = replay.visited(world)
        seen = jnp.pad(replay.learned, ((0, 0), (0, 1))) | jnp.pad(replay.learned, ((0, 0), (1, 0)))

        def cover_layer(params: Params, order: Array, observations: Array | None, used: Array) -> tuple[Cover, Array]:
            encode = partial(data.sweep, partial(decode, self.objective.decoder, params))
            latents, sample = encode(observations), order[-STEP_SAMPLES:]
            length = step_length(*jnp.split(encode(jnp.concatenate([data.before[sample], data.after[sample]])), 2))
            cover = data_cover(latents, self.eta * length, self.capacity, used)
            return cover, nearest(cover.centres, latents)

        if self.per_step:
            covers, balls = jax.lax.map(lambda each: cover_layer(*each), (params, orders, visited.T[:-1], seen.T[:-1]))
            return covers, jnp.pad(balls.T, ((0, 0), (0, 1)))
        used = jnp.zeros(data.observation_count, bool).at[visited].max(seen)
        cover, balls = cover_layer(trees.take(params, 0), orders[0], None, used)
        return trees.stack([cover]), balls[visited]

    def by_layer(self, array: Array) -> Array:
        """From (episodes, steps) to (layers, transitions)."""
        return array.T if self.per_step else array.reshape(1, -1)

    def model(self, replay: Replay, used: Bool[Array, "episodes steps"], world: World) -> BallTransitions:
        pairs = pair_balls(replay.balls[:, :-1], replay.actions, len(world.actions))
        columns = pairs, replay.balls[:, 1:], replay.rewards, replay.terminals, used
        return BallTransitions(*map(self.by_layer, columns), shape=(self.capacity, len(world.actions)))

    def reward_table(self, model: BallTransitions, replay: Replay, world: World) -> Table:
        """R of each ball, scaled so that the returns seen so far, and 0, span 1: the paper assumes returns in [0, 1]."""
        if self.rewards == "known":
            # R is Lipschitz, so one observation stands for its ball.
            def table(balls: Array, observations: Array, used: Array) -> Array:
                members = jnp.zeros(self.capacity, int).at[balls].max(observations * used)
                for_actions = jax.vmap(world.env.known_reward, (None, 0, None))
                return jax.lax.map(
                    lambda frame: for_actions(replay.frames(world)[frame], world.actions, world.params), members
                )

            rewards = jax.vmap(table)(
                *map(self.by_layer, (replay.balls[:, :-1], replay.visited(world)[:, :-1], replay.played))
            )
        else:
            rewards = model.mean_rewards() * (self.rewards == "learned")
        span = jnp.maximum(jnp.ptp(jnp.append(replay.rewards.sum(axis=1), 0)), jnp.abs(rewards).max())
        return rewards / jnp.where(span > 0, span, 1)

    def test(self, policy: BallPolicy, world: World, key: PRNGKeyArray) -> Episode:
        return rollouts(world.env, world.params, policy, key, self.test_episodes, self.horizon)


def outcomes(episodes: Episode, world: World) -> Info:
    """The mean return, and how often the maze or lock was solved, or another environment came to a true ending."""
    if isinstance(world.env, Maze | Lock):
        rate = {"success_rate": (episodes.rewards.max(axis=1) == 1).mean()}
    else:
        rate = {"termination_rate": episodes.terminals.any(axis=1).mean()}
    return {"mean_return": episodes.rewards.sum(axis=1).mean(), **rate}
