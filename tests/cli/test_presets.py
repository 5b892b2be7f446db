from pathlib import Path

import pytest

from experiments.equal_time import parsed
from richcld_jax.cli.training import build_objective
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.runs.offline import OfflineRun
from richcld_jax.runs.train import TrainRun

PRESETS = Path(__file__).parents[2] / "experiments/locomotion"


@pytest.mark.parametrize(
    ("preset", "objective", "steps"),
    [("paper", "bcrl", 1450 * 200), ("paper", "pclast", 100_000), ("reduced", "bcrl", 1200)],
)
def test_a_locomotion_preset_trains_for_its_steps(preset, objective, steps):
    flags = parsed([f"--flagfile={PRESETS / preset / name}.flags" for name in ("decoder", objective)], TrainRun)
    assert flags["iterations"] * build_objective(flags).decoder_steps == steps


def test_the_papers_td3_bc_takes_100_000_steps():
    flags = parsed([f"--flagfile={PRESETS}/paper/offline.flags"], OfflineRun, TD3BC, decoder="")
    assert flags["iterations"] * flags["update_steps"] == 100_000
