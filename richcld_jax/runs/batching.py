"""Several runs as one compiled program."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from richcld_jax import trees
from richcld_jax.errors import InputError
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
        axes = [None if all(leaf is column[0] for leaf in column) else 0 for column in columns]
        stacked = [
            column[0] if axis is None else trees.stack(column) for column, axis in zip(columns, axes, strict=True)
        ]
        self.inputs = structures[0].unflatten(
            leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in stacked
        )
        self.size, self.host = len(runs), host

        def compile_for_all(function: Callable, in_axes: tuple) -> Callable:
            def for_all(inputs: Any, *rest: Any) -> Any:
                if self.size == 1:
                    return function(inputs, *rest)
                flat = jax.vmap(lambda flat, *rest: function(structures[0].unflatten(flat), *rest), (axes, *in_axes))
                return flat(jax.tree.leaves(inputs), *rest)

            return partial(jax.jit(for_all, out_shardings=host.replicated), self.inputs)

        self.init = compile_for_all(_init, ())
        self.advance = compile_for_all(_advance, (0, None))

    def template(self) -> Any:
        """The shapes of one run's state."""
        shapes = jax.eval_shape(self.init)
        return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[self.size > 1 :], leaf.dtype), shapes)

    def split(self, tree: Any) -> list[Any]:
        """Each run's part of a result, on the host."""
        tree = jax.device_get(tree)
        return [tree] if self.size == 1 else [trees.take(tree, run) for run in range(self.size)]

    def join(self, states: Sequence[Any]) -> Any:
        return self.host.replicate(
            states[0] if self.size == 1 else jax.tree.map(lambda *leaves: np.stack(leaves), *states)
        )


def _init(inputs: tuple[Algorithm, Any, Array]) -> Any:
    algorithm, data, seed = inputs
    return algorithm.init(jax.random.fold_in(jax.random.key(seed), 0), data)


def _advance(
    inputs: tuple[Algorithm, Any, Array], state: Any, iterations: Array
) -> tuple[Any, dict[str, Array], Array]:
    """One iteration, unless the run has ended, and whether all is finite. Its key depends on the iteration alone."""
    algorithm, data, seed = inputs
    stepped, info = algorithm.step(state, data, jax.random.fold_in(jax.random.key(seed), state.iteration + 1))
    ended = state.converged | (state.iteration >= iterations)
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((stepped, info))]).all()
    return trees.select(ended, state, stepped), info, finite | ended
