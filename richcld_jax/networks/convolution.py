"""Unpadded 3 x 3 convolutions that are fast inside a compiled loop on every backend.

Inside a loop, XLA's own convolution gradient is about ten times slower on a CPU than matrix products.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from richcld_jax.networks.products import product

DOWN, ACROSS = 1, 2


def convolve(
    images: Float[Array, "batch height width inputs"], kernel: Float[Array, "3 3 inputs outputs"], stride: int
) -> Float[Array, "batch _ _ outputs"]:
    return jax.lax.platform_dependent(
        images,
        kernel,
        cpu=partial(convolve_by_products, stride=stride),
        default=partial(convolve_natively, stride=stride),
    )


def through_layers(layers: list[Callable[[Array], Array]], images: Float[Array, "batch ..."]) -> Array:
    """Applies layers that treat each image alone. A CPU takes two images at a time, which then stay in its cache."""

    def chain(hidden: Array, wrap: Callable = lambda layer: layer) -> Array:
        for layer in layers:
            hidden = wrap(layer)(hidden)
        return hidden

    def in_pairs(images: Array) -> Array:
        pairs = images.reshape(-1, 2 if images.shape[0] % 2 == 0 else 1, *images.shape[1:])
        # Making a layer's windows again costs less than keeping them.
        results = jax.lax.map(partial(chain, wrap=partial(jax.checkpoint, prevent_cse=False)), pairs)
        return results.reshape(-1, *results.shape[2:])

    return jax.lax.platform_dependent(images, cpu=in_pairs, default=chain)


def convolve_natively(images: Array, kernel: Array, stride: int) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(images, kernel, (stride, stride), "VALID", dimension_numbers=layout)


def convolve_by_products(images: Array, kernel: Array, stride: int) -> Array:
    outputs = kernel.shape[-1]
    if stride > 1:
        windows = [window for row in _shifts(images, DOWN, stride) for window in _shifts(row, ACROSS, stride)]
        return product(jnp.concatenate(windows, axis=-1), kernel.reshape(-1, outputs))
    # Windows of one row, times all three rows of the kernel: nothing is more than three times the size of an image.
    windows = _shifts(images, ACROSS)
    return _add_rows(product(jnp.concatenate(windows, axis=-1), jnp.moveaxis(kernel, 0, 2).reshape(-1, 3 * outputs)))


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
