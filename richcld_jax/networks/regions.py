"""The coloured regions of a frame, and their image moments (Hu, 1962). Pixel values here run from 0 to 255."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

TOLERANCE = 20.0  # colours this near each other are much the same
LEAST_AREA = 0.3  # in pixels; the moments of a smaller region fade to zero
PALETTE_PIXELS, PALETTE_STEPS, PALETTE_STARTS = 4096, 20, 8
POWERS = (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)


def fit_palette(
    frames: Float[Array, "frames channels pixels"], background: Float[Array, "channels pixels"], colours: int
) -> Float[Array, "colours channels"]:
    """K-means of the pixels that stand out from the background. Spread starts give a small thing a colour."""
    pixel_key, start_key = jax.random.split(jax.random.key(0))
    contrast = jnp.square(frames - background).sum(axis=1).ravel() + 1e-6
    frame, pixel = jnp.divmod(
        jax.random.choice(pixel_key, len(contrast), (PALETTE_PIXELS,), p=contrast), frames.shape[2]
    )
    points = frames[frame, :, pixel]

    def distances(palette: Array) -> Float[Array, "points colours"]:
        return jnp.square(points[:, None] - palette).sum(axis=2)

    def add(number: Array, palette: Array, key: PRNGKeyArray) -> Array:
        chances = distances(palette).min(axis=1) + 1e-6
        return palette.at[number].set(jax.random.choice(jax.random.fold_in(key, number), points, p=chances))

    def move(_: Array, palette: Array) -> Array:
        members = jax.nn.one_hot(distances(palette).argmin(axis=1), colours).T
        return (members @ points + palette) / (members.sum(axis=1, keepdims=True) + 1)

    def fit(start: Array) -> tuple[Array, Array]:
        spread = partial(add, key=jax.random.fold_in(start_key, start))
        palette = jax.lax.fori_loop(1, colours, spread, jnp.tile(points[start], (colours, 1)))
        palette = jax.lax.fori_loop(0, PALETTE_STEPS, move, palette)
        return palette, distances(palette).min(axis=1).sum()

    palettes, errors = jax.lax.map(fit, jnp.arange(PALETTE_STARTS))
    return palettes[errors.argmin()]


def region_masks(
    frame: Float[Array, "channels pixels"],
    background: Float[Array, "channels pixels"],
    palette: Float[Array, "colours channels"],
) -> Float[Array, "colours pixels"]:
    """How far each pixel belongs to each colour. One that is like the background there belongs to none."""
    colours = jnp.concatenate([jnp.broadcast_to(palette[..., None], (len(palette), *frame.shape)), background[None]])
    distances = sum(jnp.square(plane - colours[:, channel]) for channel, plane in enumerate(frame)) / TOLERANCE**2
    return jax.nn.softmax(-distances / 2, axis=0)[:-1] * (distances[-1] / (distances[-1] + 1))  # type: ignore[index]


def moments(masks: Float[Array, "regions height width"]) -> Float[Array, "regions*10"]:
    """Each region's area, its centroid in [-1, 1], and its central moments of the second and third order.

    The second give the line along which it lies, and the third which way along that line it points.

    >>> bar = jnp.zeros((1, 3, 3)).at[0, 2].set(1e4)
    >>> [round(float(each), 2) for each in jnp.abs(moments(bar)[1:6])]
    [0.0, 1.0, 0.67, 0.0, 0.0]
    """
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in masks.shape[1:]), indexing="ij")
    powers = np.stack([(across**i * down**j).ravel() for i, j in POWERS])
    # Central moments are small differences of these sums.
    sums = jnp.matmul(powers, masks.reshape(len(masks), -1).T, precision="highest")
    _, x, y, xx, xy, yy, xxx, xxy, xyy, yyy = sums / (sums[0] + LEAST_AREA)
    second = xx - x * x, xy - x * y, yy - y * y
    third = (
        xxx - 3 * x * xx + 2 * x**3,
        xxy - 2 * x * xy - y * xx + 2 * x * x * y,
        xyy - 2 * y * xy - x * yy + 2 * y * y * x,
        yyy - 3 * y * yy + 2 * y**3,
    )
    return jnp.concatenate([sums[0], x, y, *second, *third])


def centroids(shapes: Float[Array, "*batch regions*10"]) -> Float[Array, "*batch regions*2"]:
    """The part of `moments` that says where each region is."""
    regions = shapes.shape[-1] // len(POWERS)
    return shapes[..., regions : 3 * regions]
