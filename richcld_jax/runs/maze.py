"""The paper's maze experiment: roll out, learn a decoder, and score it against the walls."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np

from richcld_jax.analysis.maze_plots import draw_clusters, panels
from richcld_jax.analysis.maze_scores import MazeScorer
from richcld_jax.data.memory import check_fits, free_bytes
from richcld_jax.data.store import Transitions
from richcld_jax.envs import LAYOUTS, Layout, PixelCamera, load_layout, maze_transitions, uniform_views
from richcld_jax.envs.cameras import CAMERAS, Camera
from richcld_jax.objectives import BCRL, Objective
from richcld_jax.options import check_options, option
from richcld_jax.runs.batching import side_key
from richcld_jax.runs.catalogue import describe_fields, flags_of, tree_digest
from richcld_jax.runs.compiling import quick_jit
from richcld_jax.runs.host import Host
from richcld_jax.runs.learning import Out, Result, Seed, learn_decoders, objective_settings, plan_folders
from richcld_jax.runs.loop import Job
from richcld_jax.runs.tasks import task_flag
from richcld_jax.runs.trained import TrainedDecoder

SCORED_POINTS = 10_000


@dataclass(frozen=True)
class MazeRun:
    layout: str | os.PathLike = option("spiral", f"One of {', '.join(LAYOUTS)}, or a JSON file.")
    observation: str = option("pixel", "How the agent is drawn.", choices=tuple(CAMERAS))
    transitions: int = option(500_000, "Transitions of uniform play to learn from.", least=100, most=20_000_000)
    iterations: int = option(40, "Iterations of training.", least=0)

    def __post_init__(self) -> None:
        check_options(self)


def run_maze(
    run: MazeRun | None = None,
    objective: Objective | None = None,
    *,
    seed: Seed = 0,
    out: Out = None,
    host: Host | None = None,
) -> list[Result]:
    """What `richcld maze` does, with one result for each seed. Without `out`, nothing is written."""
    run, objective, host = run or MazeRun(), objective or BCRL(), host or Host()
    host.connect()
    layout, camera = load_layout(run.layout), CAMERAS[run.observation]
    settings = {
        "command": "maze",
        **describe_fields(run),
        "layout": tree_digest(layout),
        **objective_settings(objective),
    }
    flags = flags_of(run) | {"layout": task_flag(run.layout)} | flags_of(objective)
    folders = plan_folders(out, seed, settings, ("iterations", settings.pop("iterations")), flags)
    if not isinstance(camera, PixelCamera):
        # Frames are drawn, then stacked with those of the other seeds.
        check_fits(
            f"{run.transitions:,} frames", 2 * len(folders) * run.transitions * math.prod(camera.shape), free_bytes()
        )
    host.announce()

    def evaluate(decoder: TrainedDecoder, job: Job) -> dict[str, float]:
        positions, frames, scorer = early.result() if job.seed == first else scored_points(job.seed, layout, camera)
        latents = decoder.encode(frames)
        scores = scorer(latents)
        if job.folder:
            with job.folder.create("embedding.npz") as file:
                np.savez(file, positions=positions, latents=latents)
            figure, [[axes]] = panels(inches=4)
            draw_clusters(axes, layout.walls, positions, scores.clusters)
            with job.folder.create("clusters.png") as file:
                figure.savefig(file, dpi=120)
        return scores.figures

    # Compiling the rollouts leaves a core idle, on which the walking distances are found.
    with ThreadPoolExecutor(1) as pool:
        early = pool.submit(scored_points, first := next(iter(folders)), layout, camera)
        roll_out, stores = quick_jit(maze_transitions, "camera", "transitions"), list[Transitions]()
        for each in folders:
            data = roll_out(maze_keys(each)[0], layout, camera, run.transitions)
            same_frames = stores and isinstance(camera, PixelCamera)
            stores.append(host.distribute(data, stores[0].frames if same_frames else host.shard(data.frames)))
        return learn_decoders(objective, stores, folders, run.iterations, host, evaluate)


def scored_points(seed: int, layout: Layout, camera: Camera) -> tuple[np.ndarray, np.ndarray, MazeScorer]:
    """Uniform free positions, their frames, and the scorer of their latents."""
    views = quick_jit(uniform_views, "camera", "count")
    positions, frames = jax.device_get(views(maze_keys(seed)[1], layout, camera, SCORED_POINTS))
    return positions, frames, MazeScorer(positions, np.asarray(layout.walls))


def maze_keys(seed: int) -> jax.Array:
    """Keys for the rollouts and for the scored points."""
    return jax.random.split(side_key(seed))
