"""Real processes: killed, signalled, sharded and distributed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import chex
import numpy as np
import pytest

from richcld_jax.runs import checkpoints
from richcld_jax.runs.trained import load_decoder
from tests.probes import TINY_FLAGS, drift

ITERATIONS = 30


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "drift.npz"
    # The number of frames is odd, so that shards need padding.
    np.savez(data, **dict(zip(("observations", "actions"), drift(episodes=39, steps=24), strict=True)))
    started = []

    def start(out, *flags, iterations=ITERATIONS, devices=1):
        command = [
            sys.executable,
            "-m",
            "richcld_jax",
            "train",
            f"--data={data}",
            f"--out={out}",
            f"--iterations={iterations}",
        ]
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        started.append(
            subprocess.Popen([*command, *TINY_FLAGS, *flags], env=environment, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()


def finish(process, status=0):
    errors = process.communicate(timeout=240)[1]
    assert process.returncode == status, errors
    return errors


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.002)


def rows(out):
    path = out / "metrics.jsonl"
    return path.read_text().splitlines() if path.exists() else []


def test_killed_or_signalled_at_any_moment_a_run_ends_as_an_uninterrupted_one(start, tmp_path):
    whole, out = tmp_path / "whole", tmp_path / "interrupted"
    finish(start(whole))

    process = start(out, "--checkpoint_seconds=0")
    wait_for(process, lambda: len(rows(out)) >= 3 and any(out.glob("checkpoint/*tmp*")))
    process.kill()  # during a save
    finish(process, -signal.SIGKILL)

    for number, status, after in [(signal.SIGINT, 130, 8), (signal.SIGTERM, -signal.SIGTERM, 14)]:
        process = start(out, "--checkpoint_seconds=0")
        wait_for(process, lambda after=after: len(rows(out)) >= after)
        process.send_signal(number)
        assert "Traceback" not in finish(process, status)
        assert {path.name for path in (out / "checkpoint").iterdir()} == {str(len(rows(out)) - age) for age in (0, 1)}
        assert len(rows(out)) < ITERATIONS

    with (out / "metrics.jsonl").open("a") as file:
        file.write(f'{rows(whole)[-2]}\n{{"iteration": 3')  # as if killed between checkpoints, in the middle of a row
    finish(start(out))
    chex.assert_trees_all_equal(checkpoints.load(out), checkpoints.load(whole))
    for name in ("metrics.jsonl", "metrics.json"):
        assert (out / name).read_bytes() == (whole / name).read_bytes()


def test_four_devices_and_two_processes_match_one_device(start, tmp_path):
    finish(start(tmp_path / "one", iterations=4))
    assert "Running on 4 x CPU" in finish(start(tmp_path / "four", "--devices=4", iterations=4, devices=4))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = "--processes=2", f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    for process in [start(tmp_path / "two", *shared, f"--process_id={number}", iterations=2) for number in range(2)]:
        assert "Running on 2 x CPU" in finish(process)
    finish(start(tmp_path / "two", iterations=4))  # the checkpoint of two processes opens in one

    for other in ("four", "two"):
        chex.assert_trees_all_close(
            load_decoder(tmp_path / other).params, load_decoder(tmp_path / "one").params, atol=1e-4
        )
        for ours, theirs in zip(rows(tmp_path / other), rows(tmp_path / "one"), strict=True):
            assert json.loads(ours) == pytest.approx(json.loads(theirs), abs=1e-4)
