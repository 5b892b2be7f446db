"""Random shifts of images (Yarats et al., 2021)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, Shaped


def random_shift(
    key: PRNGKeyArray, images: Shaped[Array, "batch height width channels"], most: int
) -> Shaped[Array, "batch height width channels"]:
    """Moves each image by up to `most` pixels each way, repeating its edge. The same key gives the same shifts.

    >>> images = jnp.arange(9).reshape(1, 3, 3, 1)
    >>> random_shift(jax.random.key(0), images, 1).shape
    (1, 3, 3, 1)
    """
    padded = jnp.pad(images, ((0, 0), (most, most), (most, most), (0, 0)), mode="edge")
    corners = jax.random.randint(key, (len(images), 2), 0, 2 * most + 1)
    return jax.vmap(lambda image, corner: jax.lax.dynamic_slice(image, (*corner, 0), images.shape[1:]))(padded, corners)
