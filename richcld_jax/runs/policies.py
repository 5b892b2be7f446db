"""Loading the policies that `explore` saved."""

import os
from pathlib import Path

import flax.linen as nn
import jax

from richcld_jax.control.policy import BallPolicy, Mixture
from richcld_jax.data.scaling import Scaling
from richcld_jax.errors import InputError
from richcld_jax.runs.trained import load_product


def load_policy(run: str | os.PathLike, module: nn.Module | None = None) -> BallPolicy:
    """The greedy policy: `policy(key, observation, step)` is an action. `module` is as for `load_decoder`."""
    return _load(run, module, "greedy")


def load_mixture(run: str | os.PathLike, module: nn.Module | None = None) -> Mixture:
    """The uniform mixture of every round's policy, which is what the paper's CRIEE returns."""
    return Mixture(_load(run, module, "mixture"))


def _load(run: str | os.PathLike, module: nn.Module | None, name: str) -> BallPolicy:
    _, module, product = load_product(Path(run), module)
    if name not in product:
        raise InputError(f"{run} holds no {name} policy")
    arrays = jax.device_put(product[name])
    return BallPolicy(**{"params": {}} | arrays | {"scaling": Scaling(**arrays["scaling"])}, decoder=module)
