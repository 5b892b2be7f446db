"""Configs by name: from flags to classes, and from instances to plain data and back."""

import dataclasses
import hashlib
import pkgutil
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from richcld_jax.errors import InputError, one_line
from richcld_jax.networks import MLP, Conv, Identity, Mapped, Mixer, Small
from richcld_jax.objectives import BCRL, Contrastive, Inverse, Objective, PCLaSt, Random, Sum
from richcld_jax.objectives.weighted import SHARED, label
from richcld_jax.options import options_of

BUILT_IN: dict[str, dict[str, type]] = {
    "objective": {"bcrl": BCRL, "pclast": PCLaSt, "contrastive": Contrastive, "inverse": Inverse, "random": Random},
    "decoder": {"small": Small, "mlp": MLP, "mixer": Mixer, "conv": Conv},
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


def import_path(kind: str, name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{kind} {name} cannot be imported: {one_line(error)}") from error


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


def build_decoder(description: dict[str, Any]) -> nn.Module:
    """The inverse of `describe`, for a decoder. Only Flax modules are ever constructed."""

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(build, value))
        return build_decoder(value) if isinstance(value, dict) else value

    if "class" not in description:
        raise InputError(f"the decoder holds {description['named']}, which cannot be rebuilt from its name")
    cls = UNLISTED.get(description["class"]) or find_class("decoder", description["class"])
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
