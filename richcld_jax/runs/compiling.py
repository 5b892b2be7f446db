"""How a run compiles its large programs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax


@cache
def quick_jit(function: Callable, *static: str) -> Any:
    """`jax.jit` with these static arguments, for a program that no other contains.

    On a CPU, LLVM's first level of optimisation takes a third less time than its default, and its code is as fast.
    """
    options = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else None
    return jax.jit(function, static_argnames=static, compiler_options=options)
