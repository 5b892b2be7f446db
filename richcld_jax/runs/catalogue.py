"""Configs by name: from flags to classes, and from instances to plain data and back."""

import dataclasses
import hashlib
from collections.abc import Collection
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from richcld_jax.errors import InputError
from richcld_jax.networks import MLP, Conv, Identity, Mapped, Mixer, Scene, Small
from richcld_jax.objectives import BCRL, BCRLPlus, Contrastive, Inverse, Objective, PCLaSt, Random, Sum
from richcld_jax.objectives.weighted import SHARED, label
from richcld_jax.options import import_path, options_of

BUILT_IN: dict[str, dict[str, type]] = {
    "objective": {
        "bcrl": BCRL,
        "bcrl_plus": BCRLPlus,
        "pclast": PCLaSt,
        "contrastive": Contrastive,
        "inverse": Inverse,
        "random": Random,
    },
    "decoder": {"scene": Scene, "small": Small, "mlp": MLP, "mixer": Mixer, "conv": Conv},
}
# Records name these too, though no flag does.
UNLISTED: dict[str, type] = {"sum": Sum, "mapped": Mapped, "identity": Identity}
BASES: dict[str, type] = {"objective": Objective, "decoder": nn.Module}


def find_class(kind: str, name: str) -> type:
    """A built-in objective or decoder by its name, or your own by `module:Class`."""
    if name in BUILT_IN[kind]:
        return BUILT_IN[kind][name]
    if ":" not in name:
        raise InputError(f"{kind} must be one of {', '.join(BUILT_IN[kind])} or module:Class, not {name!r}")
    found = import_path(kind, name)
    if not (isinstance(found, type) and issubclass(found, BASES[kind])):
        raise InputError(f"{kind} {name} is not a subclass of {BASES[kind].__name__}")
    return found


def name_of(definition: Any) -> str:
    names = {cls: name for classes in (*BUILT_IN.values(), UNLISTED) for name, cls in classes.items()}
    return names.get(definition, f"{definition.__module__}:{definition.__qualname__}")


def describe(value: Any) -> Any:
    """A config as JSON data. What JSON cannot hold, such as a function, is given by its name alone."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {"class": name_of(type(value)), **describe_fields(value)}
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__qualname__"):
        return {"named": name_of(value)}
    return np.asarray(value).tolist() if hasattr(value, "__array__") else {"named": name_of(type(value))}


def describe_fields(config: Any) -> dict[str, Any]:
    bookkeeping = ("parent", "name") if isinstance(config, nn.Module) else ()
    fields = (field.name for field in dataclasses.fields(config) if field.name not in bookkeeping)
    return {name: describe(getattr(config, name)) for name in fields}


def tree_digest(tree: Any) -> str:
    """Identifies arrays by their values, so that a moved or reformatted file still resumes its run."""
    checksum = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        checksum.update(np.asarray(leaf, "<f4").tobytes())
    return f"checksum {checksum.hexdigest()[:12]}"


def build_decoder(description: dict[str, Any], trusted: Collection[str] = ()) -> nn.Module:
    """The inverse of `describe`, for a decoder. A class that is not built in is imported only if `trusted`."""

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(build, value))
        return build_decoder(value, trusted) if isinstance(value, dict) else value

    if "class" not in description:
        raise InputError(f"the decoder holds {description['named']}, so only Python can load it: pass it as `module`")
    if ":" in (name := description["class"]) and name not in trusted:
        raise InputError(
            f"its decoder is the class {name}, and importing that would run its code. "
            f"If you trust it, pass --decoder={name}, or from Python module={name!r}"
        )
    cls = UNLISTED.get(name) or find_class("decoder", name)
    if not issubclass(cls, nn.Module):
        raise InputError(f"{description['class']} is not a decoder")
    defaults = {field.name: describe(field.default) for field in dataclasses.fields(cls)}
    return cls(**{name: build(value) for name, value in description.items() if value != defaults.get(name, value)})


def term_flags(objective: type) -> dict[str, str]:
    """The flag of each setting that an objective keeps for itself as a term of a sum."""
    return {
        field.name: f"{label(objective)}.{field.name}" for field in options_of(objective) if field.name not in SHARED
    }


def flags_of(config: Any) -> dict[str, Any]:
    """The flags that make a config, with those of its decoder."""
    flags = {kind: name_of(type(config)) for kind, base in BASES.items() if isinstance(config, base)}
    flags |= {field.name: describe(getattr(config, field.name)) for field in options_of(config)}
    if isinstance(config, Sum):
        flags["objective"] = "+".join(f"{float(weight)}*{name_of(type(term))}" for weight, term in config.terms)
        for _, term in config.terms:
            flags |= {flag: describe(getattr(term, name)) for name, flag in term_flags(type(term)).items()}
    return flags | (flags_of(config.decoder) if isinstance(config, Objective) else {})
