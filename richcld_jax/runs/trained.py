"""A trained decoder as a plain function, and loading it from a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float

from richcld_jax.data.scaling import Scaling
from richcld_jax.data.store import SWEEP_BATCH, join
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.front_end import split_front_end, waves_of, waves_scaling
from richcld_jax.runs import checkpoints
from richcld_jax.runs.catalogue import build_decoder
from richcld_jax.runs.folder import read_record


@dataclass(frozen=True, eq=False)
class TrainedDecoder:
    """phi: observations in their stored range go in, latents come out. It works under `jit`, `vmap` and `grad`.

    Images are height, width, channels. With `stack` above 1, frames are joined along the last axis, oldest first.
    """

    module: nn.Module
    params: Params
    scaling: Scaling
    stack: int = 1

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.scaling.mean.shape

    def __call__(self, observations: ArrayLike) -> Float[Array, "*batch latent"]:
        observations, shape = jnp.asarray(observations), self.observation_shape
        if shape[2:] == (1,) and observations.shape[-3:] != shape and observations.shape[-2:] == shape[:2]:
            observations = observations[..., None]
        if observations.shape[-len(shape) :] != shape:
            stacking = f" ({self.stack} frames joined along the last axis)" if self.stack > 1 else ""
            raise InputError(f"the decoder takes observations of shape {shape}{stacking}, not {observations.shape}")
        latents = decode(self.module, self.params, self.scaling(observations.reshape(-1, *shape)))
        return latents.reshape(*observations.shape[: -len(shape)], latents.shape[-1])

    def encode(self, frames: np.ndarray, stacks: np.ndarray | None = None) -> Float[np.ndarray, "observations latent"]:
        """The latents of any number of frames on the host, or of the given stacks of them, a batch at a time."""
        stacks = np.arange(len(frames))[:, None] if stacks is None else stacks
        padded = np.pad(stacks, ((0, -len(stacks) % SWEEP_BATCH), (0, 0))).reshape(-1, SWEEP_BATCH, stacks.shape[1])
        return np.concatenate([np.asarray(self._encode_stacks(frames[batch])) for batch in padded])[: len(stacks)]

    @cached_property
    def _encode_stacks(self) -> Any:
        small, rest = split_front_end(self.module)
        if small is None or self.stack == 1:
            return jax.jit(lambda stacked: self(join(stacked)))
        # Joining a stack's waves costs far less than joining its frames.
        on_waves = TrainedDecoder(rest, self.params, waves_scaling(small, self.scaling))

        def encode(stacked: Array) -> Array:
            waves = waves_of(small, stacked.reshape(-1, *stacked.shape[2:]))
            return on_waves(join(waves.reshape(*stacked.shape[:2], *waves.shape[1:])))

        return jax.jit(encode)

    def export(
        self, dtype: DTypeLike = np.uint8, platforms: Sequence[str] = ("cpu", "cuda", "tpu")
    ) -> jax.export.Exported:
        """The decoder as a StableHLO program for batches of any size, which runs without this package."""
        observations = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *self.observation_shape), dtype)
        return jax.export.export(jax.jit(self), platforms=platforms)(observations)


def load_decoder(run: str | os.PathLike, module: nn.Module | None = None) -> TrainedDecoder:
    """The decoder in a run's newest checkpoint. Pass `module` for one of your own that cannot be imported by name."""
    settings, module, product = load_product(Path(run), module)
    return TrainedDecoder(module, product.get("params", {}), Scaling(**product["scaling"]), settings.get("stack", 1))


def load_product(run: Path, module: nn.Module | None) -> tuple[dict[str, Any], nn.Module, dict[str, Any]]:
    """A run's settings, its decoder's module, and the arrays that it saved for its users."""
    settings, arrays = read_record(run)["settings"], checkpoints.load(run)
    if arrays is None:
        raise InputError(f"{run} has no checkpoint yet")
    try:
        module = build_decoder(settings["network"]) if module is None else module
    except InputError as error:
        raise InputError(f"{run}: {error}; from Python, pass the decoder as `module`") from error
    return settings, module, unflatten_dict(checkpoints.part(arrays, "product"), sep="/")
