import chex
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces

from richcld_jax import trees
from richcld_jax.control.ball_discriminators import BallDiscriminator, NextStep
from richcld_jax.control.criee import CRIEE
from richcld_jax.control.world import World
from richcld_jax.envs import Lock
from richcld_jax.errors import InputError
from richcld_jax.networks import Head
from richcld_jax.objectives import BCRL
from tests.control.tabular import Tabular
from tests.probes import TINY, Identity

KEY = jax.random.key(0)
SMALL = CRIEE(
    objective=TINY,
    horizon=4,
    episodes=40,
    batch_episodes=8,
    round_batches=2,
    greedy_batches=0,
    trial_batches=0,
    capacity=20,
    test_episodes=4,
)


def test_a_round_is_one_program_that_stays_on_the_device_and_within_the_budget():
    criee, world = jax.device_put((SMALL, World.create(Lock(4))))
    state, step = jax.jit(CRIEE.init)(criee, KEY, world), jax.jit(chex.assert_max_traces(CRIEE.step, n=1))
    keys, infos = list(jax.random.split(KEY, 3)), []
    with jax.transfer_guard("disallow"):
        for key in keys:
            state, info = step(criee, state, world, key)
            infos.append(info)
    assert [info["episodes"] for info in infos] == [16, 32, 40]
    assert "callback" not in step.lower(criee, state, world, KEY).as_text()
    chex.assert_trees_all_equal(trees.take(state.mixture, 2), state.policy)


def test_the_papers_roll_in_fills_both_datasets_at_every_step():
    criee = SMALL.replace(roll_in=True, reuse_episodes=False, batch_episodes=800)
    world = World.create(Lock(4))
    policy = jax.jit(CRIEE.init)(criee, KEY, world).policy
    always_zero = policy.replace(best=jnp.zeros_like(policy.best).at[..., 0].set(128))
    replay = jax.device_get(jax.jit(CRIEE.play)(criee, always_zero, world, KEY, 0))
    assert replay.learned.sum(axis=1).tolist() == [1] * 800
    assert replay.learned.sum(axis=0).tolist() == [200] * 4
    assert replay.counted.sum(axis=0).tolist() == [100] * 4
    first, second = replay.counted[:, 2], replay.learned[:, 2] & ~replay.counted[:, 2]
    assert replay.actions[first].any(axis=0).tolist() == [False, False, True, False]
    assert replay.actions[second].any(axis=0).tolist() == [False, True, True, False]


def test_the_discriminators_of_equation_24_by_hand():
    frozen = NextStep(
        {}, jnp.array([[0.0], [1.0]]), jnp.array([[0.0, 0.0], [1.0, 0.5]]), jnp.array([[0.0], [2.0]]), horizon=2
    )
    head = Head(jnp.array([[0.6, 0.8]]), jnp.zeros(1), jnp.ones((1, 1)), jnp.zeros(1), "orthogonal")
    weights = jnp.zeros((3, 2, 2, 1)).at[:, 1, :, 0].set(jnp.array([[0.2, 5.0], [1.5, 9.0], [0.1, -0.3]]))
    discriminator = BallDiscriminator({}, head, jnp.zeros(2), jnp.eye(2), Identity(), weights, frozen)
    # x = 1 is in the second ball, where the weights clip to (0.2, 1), (1.5, 2) and (0.1, -0.3), and g is 0.6 and 2.2.
    expected = [(0.2 - 0.6 + 1 - 2.2) / 2, max((1 + 1.5) / 5 + 0.1, (0.5 + 2) / 5 - 0.3)]
    np.testing.assert_allclose(discriminator.project()(jnp.ones((1, 1)))[0], expected, atol=1e-5)
    gradient = jax.grad(lambda each: each(jnp.ones((1, 1))).sum())(discriminator)
    assert gradient.weights[:, 1].any()
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradient.frozen))


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_the_plan_does_not_depend_on_the_unit_of_reward(scale):
    # Action 1 moves right for nothing, action 0 goes back for a little, and only the last state pays well.
    transitions = jnp.stack([jnp.eye(4)[jnp.zeros(4, int)], jnp.eye(4)[jnp.array([1, 2, 3, 3])]], axis=1)
    rewards = scale * jnp.array([[0.05, 0], [0, 0], [0, 0], [0, 1]])
    criee = SMALL.replace(objective=BCRL(decoder=Identity()), round_iterations=0, episodes=64, state_bonus_scale=2.0)
    world = World.create(Tabular(), (transitions, rewards))

    @jax.jit
    def run(world):
        return jax.lax.scan(
            lambda state, key: criee.step(state, world, key), criee.init(KEY, world), jax.random.split(KEY, 4)
        )

    assert run(world)[1]["mean_return"][-1] == pytest.approx(scale)


@pytest.mark.parametrize(
    "name", ["Pendulum-v1", "MountainCarContinuous-v0", "Catch-bsuite", "Breakout-MinAtar", "FourRooms-misc"]
)
def test_gymnax_environments_with_any_box_or_discrete_space_trace(name):
    world = World.create(*gymnax.make(name))
    state = jax.eval_shape(SMALL.init, KEY, world)
    chex.assert_trees_all_equal_shapes_and_dtypes(jax.eval_shape(SMALL.step, state, world, KEY)[0], state)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Box(-1, 1, (8,)), "390,625 actions"),
        (spaces.Box(-jnp.inf, 1, (1,)), "unbounded"),
        (spaces.Tuple([]), "box or discrete"),
    ],
)
def test_actions_that_no_small_grid_covers_are_refused(space, cause):
    class Odd(Tabular):
        def action_space(self, params):
            return space

    with pytest.raises(InputError, match=cause):
        World.create(Odd())


def test_a_lucky_trial_is_measured_again():
    criee = SMALL.replace(episodes=96, round_batches=4, greedy_batches=2, trial_batches=1, round_iterations=0)
    world, step = World.create(Lock(4)), jax.jit(CRIEE.step)
    state, _ = step(criee, jax.jit(CRIEE.init)(criee, KEY, world), world, KEY)
    lucky = state.greedy.replace(trial_return=jax.numpy.float32(100), trials=jax.numpy.array(1))
    state, _ = step(criee, state.replace(greedy=lucky), world, jax.random.key(1))
    assert state.greedy.trials == 2
    assert state.greedy.trial_return == pytest.approx((100 + state.replay.returns[48:56].mean()) / 2)
