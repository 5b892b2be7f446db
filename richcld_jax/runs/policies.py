"""Loading the policies that `explore` and `offline` saved."""

import os
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax

from richcld_jax.control.cloning import Actor
from richcld_jax.control.fqi import HeadPolicy
from richcld_jax.control.frozen import FrozenPolicy, OnLatents
from richcld_jax.control.policy import BallPolicy, Mixture
from richcld_jax.data.scaling import Scaling
from richcld_jax.errors import InputError
from richcld_jax.networks import Head, Identity, Perceptron
from richcld_jax.runs.trained import load_product


def load_policy(run: str | os.PathLike, module: nn.Module | str | None = None) -> BallPolicy | FrozenPolicy:
    """A run's final policy: `policy(key, observation, step)` is an action. `module` is as for `load_decoder`."""
    _, network, product = load_product(Path(run), module)
    if "on_latents" not in product:
        return BallPolicy(**_fields(_part(run, product, "greedy")), decoder=network)
    fields = _fields(product)
    return FrozenPolicy(
        fields["params"], fields["scaling"], _on_latents(fields["on_latents"]), network, fields.get("actions")
    )


def load_mixture(run: str | os.PathLike, module: nn.Module | str | None = None) -> Mixture:
    """The uniform mixture of every round's policy, which is what the paper's CRIEE returns."""
    _, network, product = load_product(Path(run), module)
    return Mixture(BallPolicy(**_fields(_part(run, product, "mixture")), decoder=network))


def _part(run: str | os.PathLike, product: dict[str, Any], name: str) -> dict[str, Any]:
    if name not in product:
        raise InputError(f"{run} holds no {name} policy")
    return product[name]


def _fields(arrays: dict[str, Any]) -> dict[str, Any]:
    """What every policy with a decoder has. One with no weights saved none."""
    return {"params": {}} | jax.device_put(arrays)


def _on_latents(arrays: dict[str, Any]) -> OnLatents:
    arrays = arrays | {"scaling": Scaling(**arrays["scaling"])}
    if "best" in arrays:
        return BallPolicy(**_fields(arrays), decoder=Identity())
    if "heads" in arrays:
        fields = _fields(arrays)
        fields["heads"] = Head(**arrays["heads"], kind="orthogonal")
        return HeadPolicy(**fields, decoder=Identity())
    layers = {name: [part[str(layer)] for layer in range(len(part))] for name, part in arrays["network"].items()}
    action_scaling = Scaling(**arrays["action_scaling"]) if "action_scaling" in arrays else None
    return Actor(Perceptron(**layers), arrays["scaling"], action_scaling)
