"""A trained decoder as a plain function, and loading it from a run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import unflatten_dict
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float

from richcld_jax.blocks import map_host_batches
from richcld_jax.data.descriptors import WaveScaling
from richcld_jax.data.form import Form
from richcld_jax.data.scaling import Scaling
from richcld_jax.data.scene import SceneScaling, restore_scaling
from richcld_jax.data.store import SWEEP_BATCH, join
from richcld_jax.errors import InputError, one_line
from richcld_jax.networks.decoders import Params, decode
from richcld_jax.networks.front_end import split_front_end, waves_of
from richcld_jax.runs import checkpoints
from richcld_jax.runs.catalogue import build_decoder
from richcld_jax.runs.folder import read_record


@dataclass(frozen=True, eq=False)
class TrainedDecoder:
    """phi: observations like those that it was trained on go in, and latents come out, under `jit`, `vmap` or `grad`.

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
        stacking = f", with {self.stack} frames joined along the last axis," if self.stack > 1 else ""
        stored, shape = self.scaling.accept(observations, f"the decoder{stacking}"), self.observation_shape
        latents = decode(self.module, self.params, self.scaling(stored.reshape(-1, *shape)))
        return latents.reshape(*stored.shape[: -len(shape)], latents.shape[-1])

    def encode(self, frames: np.ndarray, stacks: np.ndarray | None = None) -> Float[np.ndarray, "observations latent"]:
        """The latents of any number of stored frames on the host, or of the given stacks of them, a batch at a time."""
        stacks = np.arange(len(frames))[:, None] if stacks is None else stacks
        return map_host_batches(lambda batch: _encode_stacks(*self._parts, frames[batch]), stacks, SWEEP_BATCH)

    @cached_property
    def _parts(self) -> tuple[nn.Module, Params, Scaling]:
        return self.module, jax.device_put(self.params), jax.device_put(self.scaling)

    def untrained(self, seed: int = 0) -> Self:
        """The decoder with the weights that a run of this seed starts from."""
        key = jax.random.split(jax.random.fold_in(jax.random.key(np.uint32(seed)), 0))[0]
        return replace(self, params=_random_params(self.module, self.scaling, key))

    def export(
        self, dtype: DTypeLike = np.uint8, platforms: Sequence[str] = ("cpu", "cuda", "tpu")
    ) -> jax.export.Exported:
        """The decoder as a StableHLO program for batches of any size, which runs without this package."""
        shape = (*sides, self.observation_shape[2]) if (sides := self.scaling.form.sides) else self.observation_shape
        observations = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *shape), dtype)
        return jax.export.export(jax.jit(self), platforms=platforms)(observations)


@partial(jax.jit, static_argnums=0)
def _encode_stacks(module: nn.Module, params: Params, scaling: Scaling, stacked: Array) -> Array:
    """Joining a stack's frames costs far more than joining what a fixed front end makes of them."""
    (small, rest), (batch, stack) = split_front_end(module), stacked.shape[:2]
    if isinstance(scaling, SceneScaling):
        return decode(module, params, scaling.combine(scaling.measure_stacks(stacked)))
    if small is None or stack == 1:
        return decode(module, params, scaling(join(stacked)))
    waves = waves_of(small, stacked.reshape(-1, *stacked.shape[2:]))
    return decode(
        rest, params, WaveScaling.like(scaling, small, stack)(join(waves.reshape(batch, stack, *waves.shape[1:])))
    )


@partial(jax.jit, static_argnums=0)
def _random_params(module: nn.Module, scaling: Scaling, key: Array) -> Params:
    return module.init(key, scaling(scaling.mean[None])).get("params", {})


def load_decoder(run: str | os.PathLike, module: nn.Module | str | None = None) -> TrainedDecoder:
    """The decoder in a run's newest checkpoint.

    A run imports nothing of its own accord: pass a decoder of your own as `module`, or its `module:Class`.
    """
    settings, network, product = load_product(Path(run), module)
    return TrainedDecoder(network, product.get("params", {}), product["scaling"], settings.get("stack", 1))


def load_product(run: Path, module: nn.Module | str | None) -> tuple[dict[str, Any], nn.Module, dict[str, Any]]:
    """A run's settings, its decoder's module, and the arrays that it saved for its users, with their scalings whole."""
    record, arrays = read_record(run), checkpoints.load(run)
    if arrays is None or "network" not in record["settings"]:
        raise InputError(f"{run} has no checkpoint of a decoder")
    try:
        if not isinstance(module, nn.Module):
            module = build_decoder(record["settings"]["network"], (module or "").split(","))
        form, product = (
            Form.from_record(record.get("form", {})),
            unflatten_dict(checkpoints.part(arrays, "product"), sep="/"),
        )
        for part in (product, product.get("greedy"), product.get("mixture")):
            if part:
                part["scaling"] = restore_scaling(part["scaling"], form)
    except InputError as error:
        raise InputError(f"{run}: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{run}: its record does not fit its checkpoint ({one_line(error)})") from error
    return record["settings"], module, product
