"""The text of `--objective`: a name, or a weighted sum of names such as `bcrl+0.5*inverse`."""

import math
import re

from richcld_jax.errors import InputError

# The plus of an exponent, as in 1e+2*inverse, does not start a term.
PLUS = re.compile(r"(?<![\d.][eE])\+")


def parse_terms(text: str) -> list[tuple[float, str]]:
    """The weight and the name of each term.

    >>> parse_terms("bcrl + 0.5*my_module:Mine")
    [(1.0, 'bcrl'), (0.5, 'my_module:Mine')]
    """
    terms = []
    for term in PLUS.split(text):
        weight, star, name = term.rpartition("*")
        try:
            terms.append((float(weight) if star else 1.0, name.strip()))
        except ValueError:
            raise InputError(f"a term of objective is NAME or WEIGHT*NAME, not {term.strip()!r}") from None
        if not 0 <= terms[-1][0] < math.inf:
            raise InputError(f"the weight of {name.strip()} in objective must be finite and at least 0, not {weight}")
    return terms


def is_sum(text: str) -> bool:
    return bool({"+", "*"} & set(text))
