"""The fixed first part of the scene decoder. It is fitted to a dataset and saved, as any scaling is."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt8

from richcld_jax.data.form import Form
from richcld_jax.data.scaling import Scaling, newest_and_changes
from richcld_jax.errors import InputError
from richcld_jax.networks.decoders import cosines
from richcld_jax.networks.regions import fit_palette, moments, region_masks
from richcld_jax.networks.resizing import shrink
from richcld_jax.networks.scene import CELL, PATCH, PATCHES_A_SIDE, Scene, SceneFeatures

FITTED_STEPS, BACKGROUND_FRAMES = 512, 64
FREQUENCIES = 12
CHANGE_GAIN = 3.0  # a change between frames is fainter than a frame
MOST_DEVIATIONS = 3.0  # the moments of a region that nearly vanishes are wild


class Measured(NamedTuple):
    """What is worked out once for each frame."""

    patches: UInt8[Array, "*frames values"]
    shapes: Float[Array, "*frames moments"]
    waves: Float[Array, "*frames cosines"]


class SceneScaling(Scaling):
    """Turns stacks of frames into `SceneFeatures`. The inherited mean and gain only say what a stack is like."""

    bounds: Float[Array, "2"]  # the values that become 0 and 255
    background: Float[Array, "height width channels"]  # the median frame, at the decoder's resolution
    palette: Float[Array, "colours channels"]
    patches: Scaling
    shapes: Scaling
    shape_changes: Scaling
    waves: Scaling

    @classmethod
    @partial(jax.jit, static_argnums=(0, 1))
    def fit_to(
        cls, scene: Scene, scaling: Scaling, frames: Shaped[Array, "frames ..."], steps: Int[Array, "2 steps"]
    ) -> Self:
        """`steps` are the frames before and after some random transitions, and `scaling` is that of their stacks."""
        if frames.ndim != 4:
            raise InputError(f"Scene takes images, not observations of shape {frames.shape[1:]}")
        sides = tuple(map(scene.seen_side, frames.shape[1:3]))
        small = jax.lax.map(lambda frame: shrink(frames[frame], sides), steps.ravel())
        bounds = jnp.stack([small.min(), small.max()])
        small = _spanning_bytes(small, bounds)
        background = jnp.median(small[:BACKGROUND_FRAMES], axis=0)
        palette = fit_palette(_planes(small[: steps.shape[1]]), _planes(background), scene.colours)
        patches, shapes, waves = jax.lax.map(partial(_measure, background, palette), small)
        shape_scaling = _standardiser(shapes, axis=0)
        before, after = jnp.split(_limited(shape_scaling(shapes)), 2)
        standardisers = _standardiser(patches), shape_scaling, _standardiser(after - before, 0), _standardiser(waves)
        return cls(scaling.mean, scaling.gain, bounds, background, palette, *standardisers, form=scaling.form)

    def __call__(self, stacks: Shaped[Array, "batch height width stack*channels"]) -> SceneFeatures:  # type: ignore[override]
        frames = jnp.moveaxis(stacks.reshape(*stacks.shape[:3], -1, self.palette.shape[1]), 3, 1)
        return self.combine(self.measure_stacks(frames))

    def measure_stacks(self, frames: Shaped[Array, "batch stack height width channels"]) -> Measured:
        def in_turn(frames: Array) -> Measured:  # one frame's masks fit in a CPU's cache
            return jax.lax.map(self.measure, frames)

        rows = jax.lax.platform_dependent(
            frames.reshape(-1, *frames.shape[2:]), cpu=in_turn, default=jax.vmap(self.measure)
        )
        return jax.tree.map(lambda part: part.reshape(*frames.shape[:2], part.shape[1]), rows)

    def mapped(self, unit: float, shift: np.ndarray) -> Self:
        return super().mapped(unit, shift).replace(bounds=(self.bounds + shift.mean()) / unit)

    def measure(self, frame: Shaped[Array, "height width channels"]) -> Measured:
        small = _spanning_bytes(shrink(frame, self.background.shape), self.bounds)
        return _measure(self.background, self.palette, small)

    def combine(self, stacks: Measured) -> SceneFeatures:
        """The features of a batch of stacks of measured frames, oldest first."""
        batch, stack = stacks.patches.shape[:2]
        windows = batch, self.background[::CELL, ::CELL, 0].size, PATCHES_A_SIDE**2, -1
        frames = [stacks.patches[:, -1 - age].astype(float) for age in range(stack)]
        changes = [CHANGE_GAIN * self.patches.gain * (new - old) for new, old in pairwise(frames)]
        patches = jnp.concatenate([part.reshape(windows) for part in (self.patches(frames[0]), *changes)], axis=3)
        shapes = newest_and_changes(_limited(self.shapes(stacks.shapes)))
        shapes = shapes.at[:, 1:].set(_limited(self.shape_changes(shapes[:, 1:])))
        return SceneFeatures(patches, shapes, newest_and_changes(self.waves(stacks.waves)))


def restore_scaling(arrays: dict[str, Any], form: Form) -> Scaling:
    """The scaling whose fields a checkpoint holds."""
    fields: dict[str, Any] = {
        name: Scaling(**part) if isinstance(part, dict) else part for name, part in arrays.items()
    }
    return (SceneScaling if "palette" in fields else Scaling)(**fields, form=form)


def _measure(background: Array, palette: Array, frame: Float[Array, "height width channels"]) -> Measured:
    height, width, _ = frame.shape
    # Stored cell by cell and patch by patch, the pixels are ready for the decoder's products.
    cells = frame.reshape(height // CELL, PATCHES_A_SIDE, PATCH, width // CELL, PATCHES_A_SIDE, -1)
    patches = jnp.rint(cells).astype(jnp.uint8).transpose(0, 3, 1, 4, 2, 5).ravel()
    masks = region_masks(planes := _planes(frame), _planes(background), palette).reshape(-1, height, width)
    down, across = (cosines(side, FREQUENCIES).astype(np.float32) for side in (height, width))
    waves = down @ (planes - _planes(background)).reshape(-1, height, width) @ across.T
    return Measured(patches, moments(masks), jnp.ravel(waves))


def _planes(images: Float[Array, "*batch height width channels"]) -> Float[Array, "*batch channels pixels"]:
    return jnp.moveaxis(images, -1, -3).reshape(*images.shape[:-3], images.shape[-1], -1)


def _spanning_bytes(images: Array, bounds: Float[Array, "2"]) -> Array:
    return jnp.clip((images - bounds[0]) * (255 / jnp.maximum(bounds[1] - bounds[0], 1e-30)), 0, 255)


def _standardiser(rows: Shaped[Array, "rows size"], axis: int | None = None) -> Scaling:
    """With no `axis`, all coordinates share one gain. One that hardly varies is not magnified beyond its rounding."""
    mean = rows.mean(axis=0)
    return Scaling(mean, jax.lax.rsqrt(jnp.square(rows - mean).mean(axis=axis) + 1e-10))


def _limited(standardised: Array) -> Array:
    return MOST_DEVIATIONS * jnp.tanh(standardised / MOST_DEVIATIONS)
