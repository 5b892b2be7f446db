"""An iteration of BCRL.C in PyTorch, with the same steps as ours: written plainly, and tuned."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

import jax
import torch
from torch import Tensor, nn

from benchmarks.peers.torch_device import DEVICE, capture, finish, fused_adam, tensor
from benchmarks.peers.torch_networks import TorchHeads, torch_decoder
from richcld_jax import trees
from richcld_jax.data.store import Transitions
from richcld_jax.networks import Head
from richcld_jax.objectives import BCRL, State
from richcld_jax.objectives.whitening import RIDGE

SWEEP_BATCH = 4096 if DEVICE.type == "cuda" else 128


class PlainBCRL:
    """Eager, with every discriminator in the set evaluated on every step."""

    def __init__(self, objective: BCRL, state: State, data: Transitions) -> None:
        self.config, self.stacks, self.shift = objective, tensor(data.stacks), data.shift
        self.frames, self.before, self.after = tensor(data.frames), tensor(data.before), tensor(data.after)
        self.mean, self.gain = tensor(data.observation_scaling.mean), tensor(data.observation_scaling.gain)
        self.actions = tensor(data.action_scaling(data.actions))
        self.held_out, self.training = (
            tensor(data.order[: data.held_out_count]),
            tensor(data.order[data.held_out_count :]),
        )

        self.decoder = torch_decoder(objective.decoder, state.decoder.params)
        self.average, self.debiaser = copy.deepcopy(self.decoder).requires_grad_(False), copy.deepcopy(self.decoder)
        self.heads, self.pair = (
            TorchHeads(state.own.heads.params),
            TorchHeads(trees.take(state.own.heads.params, jax.numpy.zeros(2, int))),
        )
        sizes = objective.latent_size(state.params, data), objective.head_width, objective.outputs
        self.readout = TorchHeads(trees.stack([Head.create(jax.random.key(0), *sizes)]))
        self.discriminator = nn.Sequential(copy.deepcopy(self.decoder), self.readout)
        self.centre, self.whitening = (
            torch.zeros(objective.outputs, device=DEVICE),
            torch.eye(objective.outputs, device=DEVICE),
        )
        self.reference = copy.deepcopy(self.discriminator).requires_grad_(False)
        self.members = [self.frozen_discriminator()] * objective.max_discriminators

        self.decoder_optimiser = self.adam(self.decoder.parameters(), objective.learning_rate, objective.weight_decay)
        self.heads_optimiser = self.adam(self.heads.parameters(), objective.head_learning_rate)
        self.pair_optimiser = self.adam(self.pair.parameters(), objective.head_learning_rate)
        players = [
            {"params": self.discriminator.parameters()},
            {"params": self.debiaser.parameters(), "lr": objective.debiasing_learning_rate},
        ]
        self.adversary_optimiser = self.adam(players, objective.adversary_learning_rate)
        self.steps: tuple[Callable[[], object], ...] = self.adversary_step, self.decoder_step

    def adam(self, parameters: Iterable[Any], learning_rate: float, weight_decay: float = 0.0) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay)

    def iteration(self) -> None:
        adversary_step, decoder_step = self.steps
        self.start_adversary()
        self.whiten()
        for steps_left in range(self.config.discriminator_steps, 0, -1):
            self.set_pace(min(1, 2 * steps_left / self.config.discriminator_steps))
            adversary_step()
        self.whiten()
        self.judge()
        slot = int(torch.randint(len(self.members), ()))
        self.admit(slot)
        for stack, pair in zip(self.heads.parameters(), self.pair.parameters(), strict=True):
            stack.data[slot] = pair.data[0]
        for _ in range(self.config.decoder_steps):
            decoder_step()
        finish()

    def one_decoder_step(self) -> None:
        self.steps[1]()
        finish()

    def set_pace(self, pace: float) -> None:
        groups = [*self.pair_optimiser.param_groups, *self.adversary_optimiser.param_groups]
        rates = self.config.head_learning_rate, self.config.adversary_learning_rate, self.config.debiasing_learning_rate
        for group, rate in zip(groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(pace * rate)
            else:
                group["lr"] = pace * rate

    def sample(self, size: int) -> Tensor:
        return self.training[torch.randint(len(self.training), (size,), device=DEVICE)]

    def observe(self, observations: Tensor) -> Tensor:
        frames = self.frames.index_select(0, self.stacks[observations].ravel())
        images = frames.unflatten(0, (len(observations), -1)).movedim(1, -2).flatten(-2)
        if self.shift:
            count, side, _, channels = images.shape
            moves = torch.randint(-self.shift, self.shift + 1, (2, count, 1), device=DEVICE)
            rows, columns = (torch.arange(side, device=DEVICE) + moves).clamp_(0, side - 1)
            rows = rows + side * torch.arange(count, device=DEVICE)[:, None]
            pixels = (side * rows[:, :, None] + columns[:, None]).ravel()
            images = images.reshape(-1, channels).index_select(0, pixels).view_as(images)
        return (images - self.mean).mul_(self.gain)

    @torch.no_grad()
    def sweep(self, function: Callable[[Tensor], Tensor], observations: Tensor) -> Tensor:
        return torch.cat([function(self.observe(batch)) for batch in observations.split(SWEEP_BATCH)])

    def discriminate(self, images: Tensor) -> Tensor:
        return (self.discriminator(images)[0] - self.centre) @ self.whitening

    def frozen_discriminator(self) -> Callable[[Tensor], Tensor]:
        network, centre, whitening = copy.deepcopy((self.discriminator, self.centre, self.whitening))
        return lambda images: (network(images)[0] - centre) @ whitening

    def admit(self, slot: int) -> None:
        self.members[slot] = self.frozen_discriminator()

    @torch.no_grad()
    def targets(self, observations: Tensor) -> Tensor:
        images = self.observe(observations)
        return torch.stack([member(images) for member in self.members])

    @torch.no_grad()
    def start_adversary(self) -> None:
        own, debiaser, current = (
            list(net.parameters()) for net in (self.discriminator[0], self.debiaser, self.average)
        )
        torch._foreach_copy_((*own, *debiaser), (*current, *current))
        for weights in (weights for weights in own if weights.ndim == 2):
            weights.lerp_(torch.randn_like(weights) * weights.shape[1] ** -0.5, self.config.novelty)
        for pair, stack in zip(self.pair.parameters(), self.heads.parameters(), strict=True):
            pair.copy_(stack[:1])
        torch._foreach_copy_(tuple(self.reference.parameters()), tuple(self.discriminator.parameters()))
        states = [*self.adversary_optimiser.state.values(), *self.pair_optimiser.state.values()]
        if states:
            torch._foreach_zero_([value for state in states for value in state.values()])

    def whiten(self) -> None:
        batch = self.sample(self.config.check_size)
        ends = self.sweep(
            lambda images: self.discriminator(images)[0], torch.cat([self.before[batch], self.after[batch]])
        )
        before, after = ends.chunk(2)
        variances, directions = torch.linalg.eigh((after - before).T @ (after - before) / len(after))
        gains = self.config.amplitude * (len(variances) * (variances + RIDGE * variances.mean())).rsqrt()
        self.centre.copy_(after.mean(0))
        self.whitening.copy_(directions * gains @ directions.T)

    @torch.no_grad()
    def judge(self) -> Tensor:
        batch = self.held_out[: self.config.check_size]
        both = self.sweep(
            lambda images: torch.stack([self.average(images), self.debiaser(images)], 1), self.before[batch]
        )
        errors = self.errors(
            self.pair, both.transpose(0, 1), self.actions[batch], self.sweep(self.discriminate, self.after[batch])
        )
        return torch.stack(torch.std_mean(errors[0] - errors[1]))

    def errors(self, heads: TorchHeads, latents: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        inputs = torch.cat([latents, actions.expand(*latents.shape[:-1], -1)], -1)
        return (heads(inputs) - targets).square().sum(-1)

    def update(self, heads: TorchHeads, optimiser: torch.optim.Optimizer) -> None:
        optimiser.step()
        optimiser.zero_grad()
        heads.project()

    def adversary_step(self) -> None:
        batch = self.sample(self.config.batch_size)
        before, after, actions = self.observe(self.before[batch]), self.observe(self.after[batch]), self.actions[batch]
        both = torch.stack([self.average(before), self.debiaser(before)])
        variance, mean = torch.var_mean((self.reference(after)[0] - self.centre) @ self.whitening, 0, correction=0)
        outputs = self.discriminate(after)
        targets = (outputs - outputs.mean(0)) * (variance.sum() / outputs.var(0, correction=0).sum()).sqrt() + mean
        for _ in range(self.config.head_steps):
            self.errors(self.pair, both.detach(), actions, targets.detach()).mean(1).sum().backward()
            self.update(self.pair, self.pair_optimiser)
        costs = (
            self.errors(self.pair, both, actions, targets) + self.config.latent_penalty * both.square().sum(-1)
        ).mean(1)
        (costs[1] - costs[0]).backward(inputs=[*self.discriminator.parameters(), *self.debiaser.parameters()])
        self.update(self.readout, self.adversary_optimiser)

    def decoder_step(self, batch: Tensor | None = None) -> Tensor:
        batch = self.sample(self.config.batch_size) if batch is None else batch
        latents = self.decoder(self.observe(self.before[batch]))
        actions, targets = self.actions[batch], self.targets(self.after[batch])
        for _ in range(self.config.head_steps - 1):
            self.errors(self.heads, latents.detach(), actions, targets).mean().backward()
            self.update(self.heads, self.heads_optimiser)
        loss = (
            self.errors(self.heads, latents, actions, targets).mean()
            + self.config.latent_penalty * latents.square().sum(1).mean()
        )
        loss.backward()
        self.update(self.heads, self.heads_optimiser)
        self.decoder_optimiser.step()
        self.decoder_optimiser.zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self.average.parameters()), list(self.decoder.parameters()), 1 - self.config.averaging
            )
        return loss.detach()


class TunedBCRL(PlainBCRL):
    """With cached targets, fused optimisers and, on a GPU, each whole step replayed as a CUDA graph."""

    def __init__(self, objective: BCRL, state: State, data: Transitions) -> None:
        super().__init__(objective, state, data)
        self.columns = tensor(state.own.discriminators.columns)
        if DEVICE.type == "cuda":
            # A graph reads a step size that changes from a tensor.
            for group in (*self.pair_optimiser.param_groups, *self.adversary_optimiser.param_groups):
                group["lr"] = torch.tensor(group["lr"], device=DEVICE)
            self.steps = tuple(map(capture, self.steps))

    def adam(self, parameters: Iterable[Any], learning_rate: float, weight_decay: float = 0.0) -> torch.optim.Optimizer:
        return fused_adam(parameters, learning_rate, weight_decay)

    def admit(self, slot: int) -> None:
        self.columns[:, slot] = self.sweep(self.discriminate, torch.arange(len(self.columns), device=DEVICE))

    def targets(self, observations: Tensor) -> Tensor:
        return self.columns.index_select(0, observations).transpose(0, 1).contiguous()
