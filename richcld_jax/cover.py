"""Eta-covers of latents and of actions, the counts of their balls (Eq. 7), and the exploration bonus."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from richcld_jax import trees
from richcld_jax.blocks import map_blocks

BLOCK, GROUP = 2048, 32
CPU_SCORES, ACCELERATOR_SCORES = 2**21, 2**24
COARSENING = 1.15
LARGEST_BONUS = 2.0


class Cover(struct.PyTreeNode):
    """Centres such that every point is within `eta` of one. Slots from `size` on repeat the first centre."""

    centres: Float[Array, "capacity width"]
    size: Int[Array, ""]
    eta: Float[Array, ""]
    coarsened: Bool[Array, ""]  # the capacity was too small for the eta asked for, so `eta` is larger


def grid_cover(low: ArrayLike, high: ArrayLike, eta: float) -> Cover:
    """A regular cover of a box. Its size is exponential in the width, so it suits actions and narrow latents.

    >>> grid_cover([0.0], [1.0], eta=0.25).centres.tolist()
    [[0.25], [0.75]]
    """
    low, high = np.ravel(low), np.ravel(high)
    cells = np.maximum(1, np.ceil((high - low) * math.sqrt(len(low)) / (2 * eta))).astype(int)
    margin = (high - low) / (2 * cells)
    centres = grid(low + margin, high - margin, cells)
    return Cover(centres, jnp.array(len(centres)), jnp.array(eta), jnp.array(False))


def grid(low: ArrayLike, high: ArrayLike, points: ArrayLike) -> Float[Array, "points width"]:
    """Evenly spaced points along each side of a box, its corners included."""
    sides = map(np.linspace, *np.broadcast_arrays(np.ravel(low), np.ravel(high), points))
    return jnp.asarray(np.stack(np.meshgrid(*sides, indexing="ij"), axis=-1).reshape(-1, np.size(low)), jnp.float32)


def step_length(before: Float[Array, "steps width"], after: Float[Array, "steps width"]) -> Float[Array, ""]:
    """How far one step moves a latent, as a root mean square: the unit in which eta is given."""
    return jnp.sqrt(jnp.square(after - before).sum(axis=1).mean())


def data_cover(
    points: Float[Array, "points width"], eta: ArrayLike, capacity: int, used: Bool[Array, "points"] | None = None
) -> Cover:
    """A cover of the `used` points by some of them, more than eta apart. Its size follows their own dimension.

    If `capacity` centres are too few, eta grows until they are enough: no point is ever left out.

    >>> cover = data_cover(jnp.array([[0.0], [0.1], [1.0]]), eta=0.2, capacity=4)
    >>> int(cover.size), nearest(cover.centres, jnp.array([[0.1], [0.9]])).tolist()
    (2, [0, 1])
    """
    first = points[0 if used is None else jnp.argmax(used)]
    points = points if used is None else jnp.where(used[:, None], points, first)
    # Each block is an even sample of the whole, so a capacity that is too small shows in the first few.
    blocks = _in_blocks(points, first, BLOCK)
    blocks = blocks.reshape(-1, len(blocks), len(first)).swapaxes(0, 1)

    def extend(cover: Cover, block: Array) -> tuple[Cover, Array]:
        """Adds the block's farthest point until all are covered; also gives the largest distance left."""

        def add(carry: tuple[Cover, Array]) -> tuple[Cover, Array]:
            cover, distances = carry
            farthest = block[jnp.argmax(distances)]
            cover = cover.replace(centres=cover.centres.at[cover.size].set(farthest), size=cover.size + 1)
            return cover, jnp.minimum(distances, jnp.linalg.norm(block - farthest, axis=1))

        def has_work(carry: tuple[Cover, Array]) -> Array:
            return (carry[1].max() > cover.eta) & (carry[0].size < capacity)

        distances = jnp.linalg.norm(block - cover.centres[nearest(cover.centres, block)], axis=1)
        cover, distances = jax.lax.while_loop(has_work, add, (cover, distances))
        return cover, distances.max()

    def advance(carry: tuple[Cover, Array]) -> tuple[Cover, Array]:
        cover, done = carry
        cover, left = extend(cover, blocks[done])
        # `left` helps only where growing by a factor would take too long, as from an eta of 0.
        coarser = empty.replace(eta=jnp.maximum(COARSENING * cover.eta, left / 2), coarsened=jnp.array(True))
        return trees.select(left > cover.eta, (coarser, jnp.array(0)), (cover, done + 1))

    empty = Cover(jnp.tile(first, (capacity, 1)), jnp.array(1), jnp.asarray(eta, points.dtype), jnp.array(False))
    return jax.lax.while_loop(lambda carry: carry[1] < len(blocks), advance, (empty, jnp.array(0)))[0]


def nearest(centres: Float[Array, "centres width"], points: Float[Array, "points width"]) -> Int[Array, "points"]:
    """The ball of each point: its nearest centre, the first among equals. Memory does not grow with the points."""
    # Measuring from a centre keeps the rounding of the products small beside the distances.
    offsets = _in_blocks(centres, centres[0], GROUP) - centres[0]
    groups, members = offsets.shape[:2]
    columns = offsets.reshape(groups * members, -1).T
    weights = jnp.vstack([columns, jnp.square(columns).sum(axis=0) / -2])

    def assign(block: Array) -> Array:
        """Finds the best group and then its best member, so that only one reduction reads all the scores."""
        inputs = jnp.pad(block - centres[0], ((0, 0), (0, 1)), constant_values=1)
        scores = jnp.matmul(inputs, weights, precision="highest").reshape(-1, members)
        group_scores = scores.max(axis=1).reshape(-1, groups)
        best = group_scores.max(axis=1)
        group = _first_reaching(group_scores, best)
        rows = jnp.arange(len(block)) * groups + group
        return group * members + _first_reaching(scores.at[rows].get(mode="promise_in_bounds"), best)

    # A CPU wants a block's scores in its cache, and an accelerator wants few launches.
    most_scores = CPU_SCORES if jax.default_backend() == "cpu" else ACCELERATOR_SCORES
    return map_blocks(assign, points, max(BLOCK, most_scores // max(weights.shape)))


def k_means(
    centres: Float[Array, "centres width"], points: Float[Array, "points width"], steps: int = 5
) -> Float[Array, "centres width"]:
    """The centres after some of Lloyd's steps. One that no point is nearest to starts again from a point.

    >>> k_means(jnp.zeros((2, 1)), jnp.array([[0.0], [1.0], [8.0], [9.0]])).tolist()
    [[8.5], [0.5]]
    """

    def step(_: Array, centres: Array) -> Array:
        balls = nearest(centres, points)
        counts, totals = ball_counts(balls, len(centres))[:, None], jax.ops.segment_sum(points, balls, len(centres))
        return jnp.where(counts > 0, totals / jnp.maximum(counts, 1), points[np.arange(len(centres)) % len(points)])

    return jax.lax.fori_loop(0, steps, step, centres)


def _first_reaching(scores: Float[Array, "rows columns"], best: Float[Array, "rows"]) -> Int[Array, "rows"]:
    """The argmax, given the max: a plain reduction is several times faster on a CPU. A row of NaNs gives 0."""
    is_less = scores < best[:, None]
    return jnp.where(is_less, jnp.inf, jnp.arange(scores.shape[1], dtype=float)).min(axis=1).astype(int)


def _in_blocks(points: Array, filler: Array, size: int) -> Float[Array, "blocks size width"]:
    size = min(size, len(points))
    return jnp.concatenate([points, jnp.tile(filler, (-len(points) % size, 1))]).reshape(-1, size, points.shape[1])


def pair_balls(states: Int[Array, "*batch"], actions: Int[Array, "*batch"], action_count: int) -> Int[Array, "*batch"]:
    """The number of each ball of the product cover of latents and actions."""
    return states * action_count + actions


def ball_counts(
    balls: Int[Array, "transitions"], ball_count: int, used: Bool[Array, "transitions"] | None = None
) -> Int[Array, "balls"]:
    """Eq. 7: how many of the `used` transitions start in each ball.

    >>> ball_counts(jnp.array([2, 0, 2]), 3).tolist()
    [1, 0, 2]
    """
    return jax.ops.segment_sum(jnp.ones_like(balls) if used is None else used.astype(int), balls, ball_count)


def bonus(counts: ArrayLike, scale: ArrayLike, regulariser: ArrayLike) -> Float[Array, "..."]:
    """Line 7 of Algorithm 2: min(alpha / sqrt(N + lambda), 2).

    >>> bonus(jnp.array([0, 15]), scale=3.0, regulariser=1.0).tolist()
    [2.0, 0.75]
    """
    return jnp.minimum(scale / jnp.sqrt(jnp.maximum(jnp.add(counts, regulariser), 1e-30)), LARGEST_BONUS)
