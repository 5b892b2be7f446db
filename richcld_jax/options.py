"""Dataclass fields that carry their own help and limits, from which the flags are made."""

import dataclasses
import math
import numbers
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from richcld_jax.errors import InputError, one_line

T = TypeVar("T")


def option(
    default: T,
    help: str,
    *,
    least: float | None = None,
    most: float | None = None,
    choices: Sequence[str] | None = None,
) -> T:
    """A setting of a config.

    In a pytree, a float is a leaf, so it can be swept under `vmap`; every other setting is static.
    """
    metadata = {"help": help, "least": least, "most": most, "choices": choices}
    return dataclasses.field(default=default, metadata={**metadata, "pytree_node": isinstance(default, float)})


def inherited(config: type, name: str, default: T) -> T:
    """A base class's option with another default."""
    [field] = (field for field in options_of(config) if field.name == name)
    return dataclasses.field(default=default, metadata=field.metadata)


def options_of(config: Any) -> list[dataclasses.Field]:
    """The fields of a dataclass, or of its instance, that were declared with `option`."""
    return [field for field in dataclasses.fields(config) if "help" in field.metadata]


def check_options(config: Any) -> None:
    """Refuses a setting outside its limits. Arrays and tracers pass, since their values may not be known yet."""
    for field in options_of(config):
        name, value = field.name, getattr(config, field.name)
        least, most, choices = (field.metadata[key] for key in ("least", "most", "choices"))
        if choices and value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if type(field.default) is int and not isinstance(value, numbers.Integral):
            raise InputError(f"{name} must be a whole number, not {value!r}")
        if not isinstance(value, numbers.Real):
            continue
        if not math.isfinite(value):
            raise InputError(f"{name} must be finite, not {value}")
        if least is not None and value < least:
            raise InputError(f"{name} must be at least {least}, not {value}")
        if most is not None and float(value) > most:
            raise InputError(f"{name} must be at most {most}, not {value}")


def import_path(kind: str, name: str) -> Any:
    """What a setting of the form `module:name` names. Call it only on what the user typed, never on a file's words."""
    # As with `python -m`, the working folder is searched, though after the installed packages.
    sys.path.extend({str(Path.cwd())} - set(sys.path))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{kind} {name} cannot be imported: {one_line(error)}") from error
