"""The flags that every command that trains has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from richcld_jax.cli.flags import Flags
from richcld_jax.errors import InputError
from richcld_jax.networks import Decoder
from richcld_jax.objectives import Objective, Sum
from richcld_jax.runs.catalogue import BUILT_IN, find_class, term_flags
from richcld_jax.runs.folder import is_writer, to_json
from richcld_jax.runs.host import Host
from richcld_jax.runs.objective_names import is_sum, parse_terms


def add_run_flags(flags: Flags, default_out: str) -> None:
    flags.add("out", "", f"Folder for the run's files; the same command resumes it. By default {default_out}.")
    flags.add("seed", 0, "Seed of every random choice.")
    flags.add("seeds", "", "Seeds to run at once under vmap, such as 0,1,2, each in a folder seed_N of --out.")
    flags.add_options(Host, "host")


def add_objective_flags(flags: Flags, default_decoder: str) -> None:
    """`--objective`, `--decoder`, and the options of the two classes that they name."""
    for kind, default in (("objective", "bcrl"), ("decoder", default_decoder)):
        names = [*BUILT_IN[kind], *({default} - BUILT_IN[kind].keys())]
        sums = " Sums are written bcrl+0.5*inverse." * (kind == "objective")
        flags.add(kind, default, f"One of {', '.join(names)}, or your own as module:Class.{sums}")
    if is_sum(text := flags.peek("objective")):
        flags.add_options(Sum, "objective")
        for _, name in parse_terms(text):
            term = find_class("objective", name)
            flags.add_options(term, f"objective {name}", term_flags(term))
    else:
        flags.add_options(find_class("objective", text), f"objective {text}")
    flags.add_options(_decoder_class(flags, flags["decoder"]), f"decoder {flags['decoder']}")


def build_objective(flags: Flags, decoder: str | None = None) -> Objective:
    module: Any = flags.build(_decoder_class(flags, decoder or flags["decoder"]))
    if not is_sum(flags["objective"]):
        return flags.build(find_class("objective", flags["objective"]), decoder=module)
    classes = [(weight, find_class("objective", name)) for weight, name in parse_terms(flags["objective"])]
    terms = ((weight, cls(**{name: flags[flag] for name, flag in term_flags(cls).items()})) for weight, cls in classes)
    return flags.build(Sum, decoder=module, terms=tuple(terms))


def _decoder_class(flags: Flags, name: str) -> type:
    """Until the data has picked one, only the settings that all built-in decoders share."""
    return Decoder if name == "auto" == flags.values["decoder"].default else find_class("decoder", name)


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
    return {"seed": seed, "out": Path(flags["out"] or out).expanduser(), "host": flags.build(Host)}


def print_metrics(results: Sequence[Any], arguments: dict[str, Any]) -> None:
    """One JSON object for each seed."""
    seeds = arguments["seed"] if isinstance(arguments["seed"], list) else [arguments["seed"]]
    if is_writer():
        for seed, result in zip(seeds, results, strict=True):
            print(to_json({"out": str(arguments["out"]), "seed": seed, **result.metrics}))
