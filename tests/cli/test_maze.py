import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from richcld_jax.envs.layout import SHIPPED
from richcld_jax.runs.maze import MazeRun, run_maze
from tests.probes import TINY_FLAGS

SHORT = "maze", *TINY_FLAGS, "--transitions=2000", "--iterations=2"


def test_the_defaults_learn_a_layout_that_they_were_not_tuned_on(tmp_path):
    walls = [[0.0, 0.3, 0.75, 0.3], [0.3, 0.55, 1.0, 0.75]]
    (tmp_path / "slant.json").write_text(json.dumps({"walls": walls}))
    [result] = run_maze(MazeRun(layout=tmp_path / "slant.json"), seed=11)
    assert result.metrics["wall_leak"] <= 0.02
    assert result.metrics["cohesion"] >= 0.98
    assert result.metrics["neighbours"] >= 0.90
    assert result.metrics["geodesic_rho"] >= 0.85


def test_a_run_leaves_its_files_and_its_flags_repeat_it(richcld, refusal):
    shutil.copy(SHIPPED / "rooms.json", "my rooms.json")
    status, output, errors = richcld(*SHORT, "--layout=my rooms.json", "--nolipschitz", "--seed=3", "--out=first")
    assert status == 0
    assert "Running on" in errors
    metrics = json.loads(Path("first/metrics.json").read_text())
    assert json.loads(output).items() >= metrics.items()
    with np.load("first/embedding.npz") as embedding:
        assert (embedding["positions"].shape, embedding["latents"].shape) == ((10_000, 2), (10_000, 4))
    assert Path("first/clusters.png").read_bytes().startswith(b"\x89PNG")
    assert any(Path("first/tensorboard").iterdir())

    # Saved again by a Windows editor.
    Path("again.txt").write_text(Path("first/flags.txt").read_text(), "utf-8-sig", newline="\r\n")
    assert richcld("maze", "--flagfile=again.txt", "--out=second")[0] == 0
    assert json.loads(Path("second/metrics.json").read_text()) == pytest.approx(metrics, abs=1e-3)

    before = {path: path.read_bytes() for path in Path("first").rglob("*") if path.is_file()}
    for flag, difference in [
        ("--lipschitz", "lipschitz was False, now True"),
        ("--seed=4", "seed was 3, now 4"),
        ("--layout=spiral", "layout was"),
        ("--decoder=mlp", "decoder was small, now mlp"),
        ("--iterations=1", "iterations was 2, now 1, and 2 are spent"),
    ]:
        flagfile = [line for line in Path("first/flags.txt").read_text().splitlines() if "frequencies" not in line]
        assert difference in refusal("maze", *flagfile, flag, "--out=first")
    assert before == {path: path.read_bytes() for path in Path("first").rglob("*") if path.is_file()}


def test_seeds_get_a_folder_each(richcld):
    status, output, _ = richcld(*SHORT, "--seeds=0,5", "--out=both")
    assert status == 0
    first, second = map(json.loads, output.splitlines())
    assert (first["seed"], second["seed"]) == (0, 5)
    assert first["loss"] != second["loss"]
    assert "--seed=5" in Path("both/seed_5/flags.txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--iterations=-1", "iterations must be at least 0"),
        ("--iterations=many", "--iterations=many"),
        ("--learning_rate=nan", "learning_rate must be finite"),
        ("--lerning_rate=1", "Did you mean: learning_rate"),
        ("--batch_size=100000000", "batch_size must be at most"),
        ("--latent_size=100000", "latent_size must be at most"),
        pytest.param(f"--seeds={','.join(map(str, range(1000)))}", "at most 64 seeds", id="1000 seeds"),
        ("--latent_size=0", "latent_size must be at least 1"),
        ("--decoder=resnet", "decoder must be one of"),
        ("--decoder=auto", "decoder must be one of"),
        ("--decoder=os:getcwd", "not a subclass"),
        ("--objective=nowhere:Mine", "cannot be imported"),
        ("--whitening=zca", "whitening must be one of"),
        ("--layout=labyrinth", "neither a file nor one of"),
        ("--seeds=0,0", "distinct"),
        ("--seeds=a", "whole numbers"),
        ("--seed=-1", "from 0 to"),
        ("--devices=99", "JAX sees only"),
        ("--processes=2", "coordinator"),
        ("--flagfile=missing.txt", "missing.txt"),
        ("spiral", "unexpected argument"),
    ],
)
def test_a_bad_flag_gets_one_line_and_nothing_is_written(richcld, tmp_path, flag, cause):
    status, output, errors = richcld("maze", flag)
    assert (status, output) == (2, "")
    [line] = errors.splitlines()
    assert cause in line
    assert not any(tmp_path.iterdir())


def test_a_folder_with_somebody_elses_results_is_left_alone(refusal):
    Path("metrics.json").write_text("precious")
    assert "holds metrics.json but no run" in refusal(*SHORT, "--out=.")
    assert Path("metrics.json").read_text() == "precious"


def test_help_lists_the_flags_of_the_chosen_decoder(richcld, capsys):
    assert "explore" in richcld("--help")[1]
    with pytest.raises(SystemExit):
        richcld("maze", "--decoder=mixer", "--help")
    assert "--patch_size" in capsys.readouterr().out
