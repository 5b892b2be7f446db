"""A maze's walls, start and goal: the geometry, and the JSON file that describes it."""

import difflib
import json
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from richcld_jax.errors import InputError, one_line

SHIPPED = Path(__file__).with_name("layouts")
LAYOUTS = tuple(sorted(path.stem for path in SHIPPED.glob("*.json")))
REMARKS = ("name", "description", "comment", "source")
MOST_WALLS = 1000
MOST_BYTES = 1_000_000
# The agent stops this far short of a wall: well above float32 rounding, and far below a pixel.
SKIN = 1e-5


class Layout(struct.PyTreeNode):
    """Walls in the unit square. Each is the rectangle within `half_thickness` of a segment x0, y0, x1, y1."""

    walls: Float[Array, "walls 4"]
    half_thickness: float = 0.009
    start: Float[Array, "2"] | None = None
    goal: Float[Array, "2"] | None = None
    goal_radius: float = 0.08

    def _in_wall_frames(self, point: Float[Array, "2"]) -> tuple[Float[Array, "walls 2"], Float[Array, "walls 2"]]:
        """The point along and across each wall, from its middle, and each wall's half-sizes that way."""
        span = self.walls[:, 2:] - self.walls[:, :2]
        length = jnp.hypot(*span.T)
        cos, sin = jnp.where(length > 0, span.T / jnp.maximum(length, SKIN**2), jnp.array([[1.0], [0.0]]))
        x, y = (point - self.walls[:, :2] - span / 2).T
        half_sizes = jnp.stack([length / 2, 0 * length], axis=1) + self.half_thickness + SKIN
        return jnp.stack([cos * x + sin * y, cos * y - sin * x], axis=1), half_sizes

    def is_free(self, point: Float[Array, "2"]) -> Bool[Array, ""]:
        """Whether a point lies outside every wall."""
        local, half_sizes = self._in_wall_frames(point)
        return jnp.all(jnp.any(jnp.abs(local) > half_sizes - SKIN / 2, axis=1))

    def at_goal(self, points: Float[Array, "*batch 2"]) -> Bool[Array, "*batch"]:
        return jnp.linalg.norm(points - jnp.asarray(self.goal), axis=-1) <= self.goal_radius

    def move(self, point: Float[Array, "2"], step: Float[Array, "2"]) -> Float[Array, "2"]:
        """Where a straight step ends: at its first contact with a wall or the border, if it has one.

        >>> wall = Layout(walls=jnp.array([[0.5, 0.0, 0.5, 1.0]]), half_thickness=0.1)
        >>> [round(x, 3) for x in wall.move(jnp.array([0.3, 0.5]), jnp.array([0.2, 0.2])).tolist()]
        [0.4, 0.6]
        """
        local, half_sizes = self._in_wall_frames(point)
        enters, leaves = _crossing(local, self._in_wall_frames(point + step)[0] - local, half_sizes)
        # An agent that rests on a wall is blocked only if more of the wall lies ahead of it than behind.
        blocked = (enters <= leaves) & (enters + leaves > 0)
        _, at_border = _crossing(point - 0.5, step, 0.5)
        share = jnp.minimum(jnp.min(enters, where=blocked, initial=1.0), at_border)
        return jnp.clip(point + jnp.maximum(share, 0) * step, 0, 1)

    def sample_free(self, key: PRNGKeyArray) -> Float[Array, "2"]:
        """A point drawn uniformly from the space between the walls."""

        def draw(attempt: tuple[Array, Array]) -> tuple[Array, Array]:
            return attempt[0] + 1, jax.random.uniform(jax.random.fold_in(key, attempt[0]), (2,))

        def rejected(attempt: tuple[Array, Array]) -> Array:
            return (attempt[0] == 0) | ~self.is_free(attempt[1])

        return jax.lax.while_loop(rejected, draw, (jnp.array(0), jnp.zeros(2)))[1]


def _crossing(point: Array, step: Array, half_sizes: Array | float) -> tuple[Array, Array]:
    """The shares of `step` at which a line enters and leaves boxes centred on the origin."""
    step = jnp.where(step == 0, SKIN**3, step)
    first, second = (-half_sizes - point) / step, (half_sizes - point) / step
    return jnp.minimum(first, second).max(axis=-1), jnp.maximum(first, second).min(axis=-1)


def load_layout(source: str | os.PathLike) -> Layout:
    """A shipped layout by its name, or any layout by the path of its JSON file.

    >>> load_layout("spiral").walls.shape
    (6, 4)
    """
    path = SHIPPED / f"{source}.json" if source in LAYOUTS else Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"layout {str(source)!r} is neither a file nor one of {', '.join(LAYOUTS)}")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"a layout file may hold at most {MOST_BYTES:,} bytes")
        return _parse(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as JSON: {one_line(error)}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) != value:
            raise InputError(f"{key!r} is given twice, with different values")
    return entries


def _parse(entries: Any) -> Layout:
    if not isinstance(entries, dict) or not isinstance(entries.get("walls"), list):
        raise InputError("a layout is an object whose 'walls' is a list of [x0, y0, x1, y1]")
    shapes = {"half_thickness": (), "start": (2,), "goal": (2,), "goal_radius": ()}
    for key in sorted(entries.keys() - {"walls", *shapes, *REMARKS}):
        meant = "".join(f": did you mean {each!r}?" for each in difflib.get_close_matches(key.lower(), shapes, n=1))
        raise InputError(f"unknown key {key!r}{meant or ': a layout has walls, ' + ', '.join([*shapes, *REMARKS])}")
    if len(entries["walls"]) > MOST_WALLS:
        raise InputError(f"a layout may have at most {MOST_WALLS:,} walls, not {len(entries['walls']):,}")
    walls = [_in_unit_range(f"wall {number}", wall, (4,)) for number, wall in enumerate(entries["walls"], 1)]
    given = {key: _in_unit_range(key, entries[key], shape) for key, shape in shapes.items() if key in entries}
    layout = Layout(walls=jnp.asarray(np.reshape(walls, (-1, 4))), **given)

    are_free = jax.jit(jax.vmap(layout.is_free))
    if are_free(np.mgrid[0:1:64j, 0:1:64j].reshape(2, -1).T).mean() < 0.01:
        raise InputError("the walls leave no room to move: lower half_thickness")
    for key in given.keys() & {"start", "goal"}:
        if not are_free(given[key][None]):
            raise InputError(f"{key} {entries[key]} lies inside a wall")
    return layout


def _in_unit_range(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    items = value if shape and isinstance(value, list) else [value]
    if len(items) != np.prod(shape) or not all(type(item) in (int, float) and 0 <= item <= 1 for item in items):
        wanted = f"{shape[0]} numbers" if shape else "a number"
        raise InputError(f"{name} must be {wanted} from 0 to 1, not {json.dumps(value)[:80]}")
    return np.array(value, np.float32)
