"""How much arithmetic a program does, and how fast the device can multiply and copy at best."""

import math
import timeit
from functools import cache

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params


def product_flops(jaxpr: Jaxpr) -> int:
    """The operations in matrix products and convolutions. A loop of unknown length counts once."""
    return sum(map(_flops, jaxpr.eqns))


def _flops(equation: JaxprEqn) -> int:
    name, params = equation.primitive.name, equation.params
    if name not in ("dot_general", "conv_general_dilated"):
        inner = [product_flops(jaxpr) for jaxpr in jaxprs_in_params(params)]
        return min(inner) if name == "cond" else sum(inner) * (params["length"] if name == "scan" else 1)
    left, right, result = (getattr(value.aval, "shape", ()) for value in (*equation.invars, *equation.outvars))
    if name == "dot_general":
        return 2 * math.prod(result) * math.prod(left[axis] for axis in params["dimension_numbers"][0][0])
    return 2 * math.prod(result) * math.prod(right) // right[params["dimension_numbers"].rhs_spec[0]]


@cache
def best_rates() -> tuple[float, float]:
    """Operations a second in a large float32 product, and bytes a second read and written by a large sum in place."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    matrix, multiply, vector = jnp.ones((side, side)), jax.jit(jnp.matmul), jnp.ones(16 * side**2)
    add = jax.jit(lambda vector: vector + 1, donate_argnums=0)

    def stream() -> None:
        nonlocal vector
        vector = add(vector).block_until_ready()

    product_seconds = min(timeit.repeat(lambda: multiply(matrix, matrix).block_until_ready(), number=1))
    return 2 * side**3 / product_seconds, 2 * vector.nbytes / min(timeit.repeat(stream, number=1))
