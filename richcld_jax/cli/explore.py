"""`richcld explore`."""

from pathlib import Path

from richcld_jax.cli import training
from richcld_jax.cli.flags import Flags
from richcld_jax.control.criee import CRIEE
from richcld_jax.errors import InputError
from richcld_jax.runs.catalogue import name_of
from richcld_jax.runs.explore import explore
from richcld_jax.runs.trained import load_decoder
from richcld_jax.runs.worlds import Task


def main(flags: Flags) -> None:
    flags.add_options(Task)
    flags.add("pretrained", "", "A run whose decoder to start from, in place of --decoder.")
    training.add_run_flags(flags, "runs/explore-ENV-seedN")
    flags.add_options(CRIEE, "CRIEE")
    task = Task(flags.peek("env"), flags["layout"], flags["observation"])
    suggested = task.suggested(**({"horizon": flags["horizon"]} if flags.given("horizon") else {}))
    flags.set_defaults(suggested)
    training.add_objective_flags(flags, suited := name_of(type(suggested.objective.decoder)))
    if flags["decoder"] == suited:
        flags.set_defaults(suggested.objective.decoder)
    if flags["objective"] == "bcrl":
        flags.set_defaults(suggested.objective)
    flags.parse()

    task, objective, pretrained, other_flags = flags.build(Task), training.build_objective(flags), None, {}
    if flags["pretrained"]:
        other_flags["pretrained"] = run = Path(flags["pretrained"]).expanduser().resolve()
        decoder = load_decoder(run, flags["decoder"])
        if ":" in flags["decoder"]:
            other_flags["decoder"] = flags["decoder"]
        if decoder.stack > 1:
            raise InputError(f"{run} was trained on stacks of {decoder.stack} frames, and explore acts on single ones")
        objective, pretrained = objective.replace(decoder=decoder.module), (decoder.params, decoder.scaling)
    criee = flags.build(CRIEE, objective=objective, pretrained=pretrained)
    name = f"maze-{Path(task.layout).stem}" if task.env == "maze" else flags["env"].replace(":", "-")
    arguments = training.run_arguments(flags, f"explore-{name}")
    training.print_metrics(explore(task, criee, **arguments, other_flags=other_flags), arguments)
