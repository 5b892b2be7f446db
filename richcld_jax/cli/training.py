"""The flags that every command that trains has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from richcld_jax.cli.flags import Flags
from richcld_jax.errors import InputError
from richcld_jax.networks import Scene
from richcld_jax.objectives import BCRLPlus, Objective, Sum
from richcld_jax.options import options_of
from richcld_jax.runs.catalogue import BUILT_IN, find_class, name_of, term_flags
from richcld_jax.runs.choices import Choices
from richcld_jax.runs.folder import is_writer, to_json
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import checked_seeds
from richcld_jax.runs.objective_names import is_sum, parse_terms


def add_run_flags(flags: Flags, default_out: str) -> None:
    flags.add("out", "", f"Folder for the run's files; the same command resumes it. By default {default_out}.")
    flags.add("seed", 0, "Seed of every random choice.")
    flags.add("seeds", "", "Seeds to run at once under vmap, such as 0,1,2, each in a folder seed_N of --out.")
    flags.add_options(Host, "host")


def add_objective_flags(flags: Flags, default_decoder: str, default_objective: str = "bcrl") -> None:
    """`--objective`, `--decoder`, and the options of the two classes that they name."""
    for kind, default in (("objective", default_objective), ("decoder", default_decoder)):
        names = [*BUILT_IN[kind], *({default} - BUILT_IN[kind].keys())]
        sums = " Sums are written bcrl+0.5*inverse." * (kind == "objective")
        flags.add(kind, default, f"One of {', '.join(names)}, or your own as module:Class.{sums}")
    if is_sum(text := flags.peek("objective")):
        flags.add_options(Sum, "objective")
        for _, name in parse_terms(text):
            term = find_class("objective", name)
            flags.add_options(term, f"objective {name}", term_flags(term))
    else:
        flags.add_options(_chosen_class(flags, "objective"), f"objective {text}")
    flags.add_options(_chosen_class(flags, "decoder"), f"decoder {flags['decoder']}")


def build_objective(flags: Flags, choices: Choices | None = None) -> Objective:
    """`choices` settles what the flags leave at `auto`."""
    module: Any = flags.build(_chosen_class(flags, "decoder", choices))
    if not is_sum(flags["objective"]):
        return flags.build(_chosen_class(flags, "objective", choices), decoder=module)
    classes = [(weight, find_class("objective", name)) for weight, name in parse_terms(flags["objective"])]
    terms = ((weight, cls(**{name: flags[flag] for name, flag in term_flags(cls).items()})) for weight, cls in classes)
    return flags.build(Sum, decoder=module, terms=tuple(terms))


def _chosen_class(flags: Flags, kind: str, choices: Choices | None = None) -> type:
    """`auto` has the flags of the class for real images. The data may pick another, whose defaults then hold."""
    if not flags[kind] == "auto" == flags.values[kind].default:
        return find_class(kind, flags[kind])
    usual = {"objective": BCRLPlus, "decoder": Scene}[kind]
    if choices is None:
        return usual
    picked = find_class(kind, getattr(choices, kind))
    for name in {field.name for field in options_of(usual)} - {field.name for field in options_of(picked)}:
        if flags.given(name):
            raise InputError(f"--{name} is a setting of --{kind}={name_of(usual)}: pass that too, if you want it here")
    flags.set_defaults(picked())
    return picked


def run_arguments(flags: Flags, name: str) -> dict[str, Any]:
    """The `seed`, `out` and `host` of a run. `name` goes into the default folder."""
    if flags["seeds"]:
        try:
            seed: int | list[int] = [int(word) for word in flags["seeds"].split(",")]
        except ValueError:
            raise InputError(f"seeds must be whole numbers with commas between, not {flags['seeds']!r}") from None
        out = f"runs/{name}"
    else:
        seed, out = flags["seed"], f"runs/{name}-seed{flags['seed']}"
    checked_seeds(seed)
    return {"seed": seed, "out": Path(flags["out"] or out).expanduser(), "host": flags.build(Host)}


def print_metrics(results: Sequence[Any], arguments: dict[str, Any]) -> None:
    """One JSON object for each seed."""
    seeds = arguments["seed"] if isinstance(arguments["seed"], list) else [arguments["seed"]]
    if is_writer():
        for seed, result in zip(seeds, results, strict=True):
            print(to_json({"out": str(arguments["out"]), "seed": seed, **result.metrics}))
