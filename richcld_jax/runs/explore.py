"""A whole run of CRIEE."""

import logging
from dataclasses import dataclass
from typing import Any

import jax

from richcld_jax import trees
from richcld_jax.control.criee import CRIEE, Exploration
from richcld_jax.control.evaluation import evaluate
from richcld_jax.control.policy import BallPolicy, Mixture
from richcld_jax.control.replay import Replay
from richcld_jax.errors import InputError
from richcld_jax.runs import checkpoints
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.catalogue import describe, describe_fields, flags_of, name_of, tree_digest
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.explore_files import draw, save_episodes
from richcld_jax.runs.folder import RunFolder, read_record
from richcld_jax.runs.history import Row
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import Out, Seed, claimed, plan_folders
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.tasks import task_flag
from richcld_jax.runs.worlds import Task

log = logging.getLogger(__name__)

# The state is held as it is, as it will be, and on the host for a checkpoint, beside the round's working arrays.
COPIES_OF_STATE = 5


@dataclass(frozen=True)
class Explored:
    policy: BallPolicy
    mixture: Mixture | None
    replay: Replay
    metrics: dict[str, Any]
    history: list[Row]


def explore(
    task: Task | None = None,
    criee: CRIEE | None = None,
    *,
    seed: Seed = 0,
    out: Out = None,
    host: Host | None = None,
    other_flags: dict[str, Any] | None = None,
) -> list[Explored]:
    """What `richcld explore` does, with one result for each seed. Without `out`, nothing is written."""
    task, host = task or Task(), host or Host()
    criee = criee or task.suggested()
    if host.devices != 1 or host.processes != 1:
        raise InputError("explore runs on one device")
    world = task.world(criee.horizon, reward_free=criee.rewards == "none")
    shapes = jax.eval_shape(criee.init, jax.random.key(0), world)

    name = task.env if isinstance(task.env, str) else name_of(type(task.env))
    about_world = {
        "env": name,
        "env_params": tree_digest(world.params),
        "observation": task.observation,
        "action_points": task.action_points,
    }
    about_criee = describe_fields(criee.replace(pretrained=None)) | {"pretrained": tree_digest(criee.pretrained)}
    settings = {"command": "explore", **about_world, **about_criee, "network": describe(criee.objective.network)}
    flags = flags_of(task) | {"env": name, "layout": task_flag(task.layout)} | flags_of(criee)
    flags |= flags_of(criee.objective)
    if "pretrained" in (other_flags or {}):  # that run names the decoder, which may be one that no flag does
        flags = {flag: value for flag, value in flags.items() if flag not in flags_of(criee.objective.decoder)}
    flags |= other_flags or {}
    folders = plan_folders(
        out, seed, settings, ("episodes", settings.pop("episodes")), flags, iteration_cost=criee.round_episodes
    )
    for folder in filter(None, folders.values()):
        check_growth(folder, criee)
    host.check_fits(f"{criee.episodes:,} episodes", COPIES_OF_STATE * trees.size_in_bytes(shapes) * len(folders))
    host.announce()

    jobs = [
        Job(criee, task.world(criee.horizon, each) if task.env == "lock" else world, each, folder, product, grows=True)
        for each, folder in folders.items()
    ]
    with claimed(folders):
        run_jobs(jobs, criee.rounds, host)
        return [conclude(job, criee) for job in jobs]


def check_growth(folder: RunFolder, criee: CRIEE) -> None:
    """Refuses more episodes after a round that the budget cut short: the rest of that round can no longer be played."""
    if rounds := checkpoints.newest(folder.path):
        budget = read_record(folder.path)["budget"]
        if budget < min(criee.episodes, rounds * criee.round_episodes):
            raise InputError(
                f"{folder.path} cannot grow, since its {budget} episodes ended within a round of "
                f"{criee.round_episodes}: choose another --out"
            )


def product(state: Exploration) -> dict[str, Any]:
    """The policies and, for `load_decoder`, the greedy one's decoder at the first step."""
    decoder = {"params": trees.take(state.greedy.policy.params, 0), "scaling": state.greedy.policy.scaling}
    return {**decoder, "greedy": state.greedy.policy, "mixture": trees.take(state.mixture, slice(int(state.iteration)))}


def conclude(job: Job, criee: CRIEE) -> Explored:
    state, world, key = job.state, job.data, side_key(job.seed, 1)
    metrics = job.last_figures | {"rounds": len(job.rows)}
    mixture = Mixture(jax.device_put(product(state)["mixture"])) if criee.mixture else None
    if mixture:
        figures = quick_jit(evaluate, "episodes", "horizon")(mixture, world, key, criee.test_episodes, criee.horizon)
        metrics |= {f"mixture_{name}": float(value) for name, value in figures.items()}
    if metrics["coarsened"]:
        log.info("The cover needed more than --capacity=%d balls, so they are larger than --eta.", criee.capacity)
    replay = trees.take(state.replay, state.replay.played[:, 0])
    if job.folder:
        save_episodes(job.folder, replay, world)
        draw(job.folder, job.rows, state.greedy, replay, world, key)
    return Explored(jax.device_put(state.greedy.policy), mixture, replay, job.report(metrics), job.rows)
