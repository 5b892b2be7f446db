"""Several runs as one compiled program."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.errors import InputError
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.host import Host


class Algorithm(Protocol):
    """A pytree of settings with a pure `init` and `step`. Its state has the scalars `iteration` and `converged`."""

    def init(self, key: PRNGKeyArray, data: Any) -> Any: ...

    def step(self, state: Any, data: Any, key: PRNGKeyArray) -> tuple[Any, dict[str, Array]]: ...


class Batch:
    """Runs that differ only in their leaves, under `vmap`. A leaf that they share is held once."""

    def __init__(self, runs: Sequence[tuple[Algorithm, Any, int]], host: Host) -> None:
        leaves, structures = zip(*(jax.tree.flatten((*run[:2], np.uint32(run[2]))) for run in runs), strict=True)
        if len(set(structures)) > 1:
            raise InputError("runs batch together only if they differ in nothing but seeds, data and float settings")
        columns = list(zip(*leaves, strict=True))
        axes = tuple(None if all(leaf is column[0] for leaf in column) else 0 for column in columns)
        self.leaves = tuple(
            jnp.asarray(column[0]) if axis is None else trees.stack(column)
            for column, axis in zip(columns, axes, strict=True)
        )
        # Tree structures that differ only in a node's class compare equal, though their hashes do not.
        self.layout = (structures[0], hash(structures[0])), axes, len(runs), host.replicated
        self.program = quick_jit(_for_all, "function", "structure", "axes", "size", "sharding")
        self.size, self.host = len(runs), host

    def init(self) -> Any:
        return self.program(_init, *self.layout, self.leaves, None, None)

    def advance(self, states: Any, iterations: int) -> Any:
        return self.program(_advance, *self.layout, self.leaves, states, iterations)

    def lowered(self, iterations: int) -> jax.stages.Lowered:
        """The program of `advance`, which needs no state yet. Compiling it spares `advance` that work."""
        states = jax.tree.map(lambda leaf: leaf.update(sharding=self.host.replicated, weak_type=False), self.shapes())
        return self.program.lower(_advance, *self.layout, self.leaves, states, iterations)

    def shapes(self) -> Any:
        return self.program.eval_shape(_init, *self.layout, self.leaves, None, None)

    def template(self) -> Any:
        """The shapes of one run's state."""
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[self.size > 1 :], leaf.dtype), self.shapes())

    def split(self, tree: Any) -> list[Any]:
        """Each run's part of a result, on the host."""
        tree = jax.device_get(tree)
        return [tree] if self.size == 1 else [trees.take(tree, run) for run in range(self.size)]

    def join(self, states: Sequence[Any]) -> Any:
        return self.host.replicate(
            states[0] if self.size == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *states)
        )


def _for_all(
    function: Callable,
    structure: tuple,
    axes: tuple,
    size: int,
    sharding: Any,
    leaves: tuple,
    states: Any,
    iterations: Any,
) -> Any:
    def for_one(leaves: tuple, state: Any) -> Any:
        algorithm, data, seed = structure[0].unflatten(leaves)
        return function(algorithm, data, jax.random.key(seed), state, iterations)

    results = (for_one if size == 1 else jax.vmap(for_one, (axes, 0), axis_size=size))(leaves, states)
    return jax.lax.with_sharding_constraint(results, sharding)


def side_key(seed: int, number: int = 0) -> PRNGKeyArray:
    """A key for what a run draws outside training, whose own keys count up from 0."""
    return jax.random.fold_in(jax.random.key(np.uint32(seed)), 2**32 - 1 - number)


def _init(algorithm: Algorithm, data: Any, key: PRNGKeyArray, *_: None) -> Any:
    return algorithm.init(jax.random.fold_in(key, 0), data)


def _advance(
    algorithm: Algorithm, data: Any, key: PRNGKeyArray, state: Any, iterations: Array
) -> tuple[Any, Any, Array]:
    """One iteration, unless the run has ended, and whether all is finite. Its key depends on the iteration alone."""
    stepped, info = algorithm.step(state, data, jax.random.fold_in(key, state.iteration + 1))
    ended = state.converged | (state.iteration >= iterations)
    return trees.choose(ended, state, stepped), info, trees.is_finite((stepped, info)) | ended
