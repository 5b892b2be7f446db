"""An unpadded 3 x 3 convolution that is fast inside a compiled loop on every backend."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def convolve(
    images: Float[Array, "batch height width inputs"], kernel: Float[Array, "3 3 inputs outputs"], stride: int
) -> Float[Array, "batch _ _ outputs"]:
    # Inside a compiled loop, XLA's own convolution gradient is about ten times slower on a CPU than matrix products.
    return jax.lax.platform_dependent(
        images,
        kernel,
        cpu=partial(convolve_by_patches, stride=stride),
        default=partial(convolve_natively, stride=stride),
    )


def convolve_natively(images: Array, kernel: Array, stride: int) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(images, kernel, (stride, stride), "VALID", dimension_numbers=layout)


def convolve_by_patches(images: Array, kernel: Array, stride: int) -> Array:
    return _with_unit_stride(images, kernel) if stride == 1 else _image_by_image(images, kernel, stride)


def _image_by_image(images: Array, kernel: Array, stride: int = 1) -> Array:
    """One image's patches stay in the cache, and making them again costs less than keeping them."""
    return jax.lax.map(jax.checkpoint(lambda image: _patches(image, stride) @ _as_matrix(kernel)), images)


def _patches(image: Float[Array, "height width channels"], stride: int = 1) -> Float[Array, "_ _ 9*channels"]:
    height, width, channels = image.shape
    corners = ((y, x) for y in range(3) for x in range(3))
    windows = [
        jax.lax.slice(image, (y, x, 0), (height - 2 + y, width - 2 + x, channels), (stride, stride, 1))
        for y, x in corners
    ]
    return jnp.concatenate(windows, axis=-1)


def _as_matrix(kernel: Array) -> Array:
    return kernel.reshape(-1, kernel.shape[-1])


@jax.custom_vjp
def _with_unit_stride(images: Array, kernel: Array) -> Array:
    return _image_by_image(images, kernel)


def _pull_back(saved: tuple[Array, Array], gradients: Array) -> tuple[Array, Array]:
    """Both gradients are products with the patches of the outputs' gradient, so these are made once."""
    images, kernel = saved
    flipped = _as_matrix(kernel[::-1, ::-1].swapaxes(2, 3))

    def add(total: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        image, gradient = inputs
        patches = _as_matrix(_patches(jnp.pad(gradient, ((2, 2), (2, 2), (0, 0)))))
        return total + _as_matrix(image).T @ patches, (patches @ flipped).reshape(image.shape)

    total, to_images = jax.lax.scan(add, jnp.zeros(flipped.T.shape, jnp.float32), (images, gradients))
    return to_images, total.reshape(len(total), 3, 3, -1).transpose(1, 2, 0, 3)[::-1, ::-1].astype(kernel.dtype)


_with_unit_stride.defvjp(lambda images, kernel: (_image_by_image(images, kernel), (images, kernel)), _pull_back)
