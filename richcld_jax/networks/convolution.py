"""Unpadded 3 x 3 convolutions that are fast inside a compiled loop on every backend.

Inside a loop, XLA's own convolution gradient is about ten times slower on a CPU than matrix products.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.networks.matmul import matmul

Images: TypeAlias = Float[Array, "batch height width channels"]
Convolve: TypeAlias = Callable[[Images, Float[Array, "3 3 inputs outputs"], int], Images]
Layer: TypeAlias = Callable[[Convolve, Images], Array]
"""Takes the backend's convolution of images, a kernel and a stride, and treats each image alone."""

DOWN, ACROSS = 1, 2


def through_layers(layers: Sequence[Layer], images: Images) -> Array:
    """Applies the layers in turn. A CPU takes two images at a time, which then stay in its cache."""

    def natively(hidden: Array) -> Array:
        return reduce(lambda hidden, layer: layer(convolve_natively, hidden), layers, hidden)

    def by_products(hidden: Array) -> Array:
        for layer in layers:
            # Making a layer's windows again costs less than keeping them.
            hidden = jax.checkpoint(partial(layer, convolve_by_products), prevent_cse=False)(hidden)
        return hidden

    def in_pairs(images: Array) -> Array:
        results = jax.lax.map(by_products, images.reshape(-1, 2 if images.shape[0] % 2 == 0 else 1, *images.shape[1:]))
        return results.reshape(-1, *results.shape[2:])

    return jax.lax.platform_dependent(images, cpu=in_pairs, default=natively)


def convolve_natively(images: Array, kernel: Array, stride: int) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(images, kernel, (stride, stride), "VALID", dimension_numbers=layout)


def convolve_by_products(images: Array, kernel: Array, stride: int) -> Array:
    outputs = kernel.shape[-1]
    if stride > 1:
        windows = [window for row in _shifts(images, DOWN, stride) for window in _shifts(row, ACROSS, stride)]
        return matmul(jnp.concatenate(windows, axis=-1), kernel.reshape(-1, outputs))
    # Windows of one row, times all three rows of the kernel: nothing is more than three times the size of an image.
    windows = _shifts(images, ACROSS)
    return _add_rows(matmul(jnp.concatenate(windows, axis=-1), jnp.moveaxis(kernel, 0, 2).reshape(-1, 3 * outputs)))


def _shifts(images: Array, axis: int, stride: int = 1) -> list[Array]:
    return [jax.lax.slice_in_dim(images, start, images.shape[axis] - 2 + start, stride, axis) for start in range(3)]


@jax.custom_vjp
def _add_rows(parts: Float[Array, "batch height width 3*outputs"]) -> Float[Array, "batch height-2 width outputs"]:
    top, middle, bottom = (jnp.split(rows, 3, axis=-1)[row] for row, rows in enumerate(_shifts(parts, DOWN)))
    return top + middle + bottom


def _spread_rows(_: None, gradient: Array) -> tuple[Array]:
    padded = jax.lax.optimization_barrier(jnp.pad(gradient, ((0, 0), (2, 2), (0, 0), (0, 0))))
    return (jnp.concatenate(_shifts(padded, DOWN)[::-1], axis=-1),)


_add_rows.defvjp(lambda parts: (_add_rows(parts), None), _spread_rows)
