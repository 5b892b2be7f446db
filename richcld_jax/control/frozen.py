"""Offline RL on a frozen decoder: FQI in the form of the other learners, and the policy that any of them gives."""

from types import SimpleNamespace
from typing import Self, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int, PRNGKeyArray, Shaped

from richcld_jax.control.cloning import Actor, latent_size
from richcld_jax.control.fqi import FQI, HeadPolicy
from richcld_jax.control.policy import BallPolicy, latent_of
from richcld_jax.control.world import check_action_count
from richcld_jax.cover import grid
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Identity
from richcld_jax.networks.decoders import Params
from richcld_jax.objectives.base import Info
from richcld_jax.options import option

OnLatents: TypeAlias = Actor | BallPolicy | HeadPolicy
FEW_ACTIONS = 128


class FrozenPolicy(struct.PyTreeNode):
    """`policy(key, observation, step)` is an action. Stacked frames are joined along the last axis, oldest first."""

    params: Params
    scaling: Scaling
    on_latents: OnLatents
    decoder: nn.Module = struct.field(pytree_node=False)
    actions: Shaped[Array, "choices ..."] | None = None  # what the choices of `on_latents` stand for, if not themselves

    def __call__(self, key: PRNGKeyArray, observation: ArrayLike, step: ArrayLike = 0) -> Shaped[Array, "..."]:
        action = self.on_latents(key, latent_of(self, self.params, observation)[0], step)
        return action if self.actions is None else jnp.asarray(self.actions)[action]


class Plan(struct.PyTreeNode):
    policy: BallPolicy | HeadPolicy
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]


class LatentFQI(FQI):
    """FQI on a store whose frames are latents. Its one `step` makes the whole plan."""

    action_points: int = option(
        0, "Points along each side of the grid of actions; 0 takes 5, or fewer if wide.", least=0
    )
    actions: Shaped[Array, "actions ..."] | None = None

    def suited(self, data: Transitions, low: ArrayLike, high: ArrayLike) -> tuple[Self, Transitions]:
        if data.action_choices:
            return self.replace(actions=jnp.arange(data.action_choices)), data
        width = data.action_size
        points = self.action_points or next((each for each in (5, 4, 3) if each**width <= FEW_ACTIONS), 2)
        check_action_count("the grid", points**width)
        return self.replace(actions=grid(jnp.broadcast_to(low, width), high, points)), data

    def init(self, key: PRNGKeyArray, data: Transitions) -> Plan:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: self.step(None, data, key)[0]))

    def step(self, state: Plan | None, data: Transitions, key: PRNGKeyArray) -> tuple[Plan, Info]:
        assert self.actions is not None
        # Standardising the latents would bend the distances that the balls rely on.
        as_they_are = SimpleNamespace(module=Identity(), params={}, scaling=Scaling.identity((latent_size(data),)))
        return Plan(self.plan(key, as_they_are, data, self.actions), jnp.ones((), int), jnp.array(True)), {}

    def policy(self, state: Plan, data: Transitions) -> BallPolicy | HeadPolicy:
        return state.policy
