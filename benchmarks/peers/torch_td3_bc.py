"""TD3-BC in PyTorch, with the twin critics as batched products, fused optimisers and, on a GPU, a CUDA graph."""

import copy

import torch
from torch import Tensor, nn

from benchmarks.peers.torch_device import DEVICE, capture, finish, fused_adam, tensor
from richcld_jax import trees
from richcld_jax.control.cloning import Training
from richcld_jax.control.td3_bc import ACTOR_DELAY, TD3BC
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Perceptron


class Perceptrons(nn.Module):
    def __init__(self, *members: Perceptron) -> None:
        super().__init__()
        stack = trees.stack(members)
        self.weights = nn.ParameterList(map(tensor, stack.weights))
        self.biases = nn.ParameterList(tensor(bias[:, None]) for bias in stack.biases)

    def forward(self, *inputs: Tensor, only_first: bool = False) -> Tensor:
        """`only_first` runs one member, with no gradient to its weights."""
        hidden = torch.cat(inputs, 1).expand(1 if only_first else len(self.biases[0]), -1, -1)
        for layer, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            weights, bias = (weights.detach()[:1], bias.detach()[:1]) if only_first else (weights, bias)
            hidden = torch.baddbmm(bias, hidden.relu_() if layer else hidden, weights)
        return hidden


class TorchTD3BC:
    def __init__(self, config: TD3BC, state: Training, data: Transitions) -> None:
        self.config, self.latents = config, tensor(data.observation_scaling(data.frames))
        self.before, self.after, self.steps_left = tensor(data.before), tensor(data.after), tensor(data.steps_left)
        self.actions, self.rewards = tensor(data.action_scaling(data.actions)), tensor(data.rewards)
        self.goes_on, self.ahead = tensor(~data.terminals), torch.arange(config.return_steps, device=DEVICE)
        self.actor, self.twins = Perceptrons(state.actor.params), Perceptrons(*state.own.twins.params)
        self.slow_actor, self.slow_twins = copy.deepcopy((self.actor, self.twins))
        self.optimisers = [fused_adam(each.parameters(), config.learning_rate) for each in (self.actor, self.twins)]
        self.step = capture(self.update) if DEVICE.type == "cuda" else self.update

    def iteration(self) -> None:
        for _ in range(self.config.update_steps // ACTOR_DELAY):
            self.step()
        finish()

    @torch.no_grad()
    def targets(self, batch: Tensor, noise: Tensor) -> Tensor:
        config, steps = self.config, self.steps_left[batch].clamp(max=self.config.return_steps)
        rewards = self.rewards[(batch[:, None] + self.ahead).clamp(max=len(self.rewards) - 1)]
        rewards = (rewards * config.discount**self.ahead * (self.ahead < steps[:, None])).sum(1)
        last = batch + steps - 1
        reached = self.latents.index_select(0, self.after[last])
        noise = (config.target_noise * noise).clamp_(-config.noise_clip, config.noise_clip)
        values = self.slow_twins(reached, (self.slow_actor(reached)[0].tanh() + noise).clamp_(-1, 1)).amin(0)[:, 0]
        return rewards + self.goes_on[last] * config.discount**steps * values

    def critic_loss(self, batch: Tensor, targets: Tensor) -> Tensor:
        values = self.twins(self.latents.index_select(0, self.before[batch]), self.actions[batch])
        return (values[..., 0] - targets).square().mean(1).sum()

    def actor_loss(self, batch: Tensor) -> Tensor:
        latents = self.latents.index_select(0, self.before[batch])
        actions = self.actor(latents)[0].tanh()
        values = self.twins(latents, actions, only_first=True)
        cloning = (actions - self.actions[batch]).square().mean()
        return self.config.cloning * cloning - self.config.alpha * values.mean() / values.detach().abs().mean()

    def update(self) -> None:
        def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()

        batches = torch.randint(len(self.before), (ACTOR_DELAY, self.config.batch_size), device=DEVICE)
        noise = torch.randn(batches.numel(), self.actions.shape[1], device=DEVICE)
        for batch, targets in zip(batches, self.targets(batches.ravel(), noise).view_as(batches), strict=True):
            descend(self.optimisers[1], self.critic_loss(batch, targets))
        descend(self.optimisers[0], self.actor_loss(batch))
        with torch.no_grad():
            slow = *self.slow_actor.parameters(), *self.slow_twins.parameters()
            torch._foreach_lerp_(slow, (*self.actor.parameters(), *self.twins.parameters()), self.config.target_rate)
