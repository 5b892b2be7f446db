import json

import chex
import jax
import numpy as np
import pytest

from benchmarks.problems import random_episodes
from richcld_jax.control.criee import CRIEE
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.control.world import World
from richcld_jax.envs import Lock
from richcld_jax.errors import DivergedError, InputError
from richcld_jax.networks import Conv, Mixer, Scene
from richcld_jax.objectives import BCRL, BCRLPlus, Contrastive, PCLaSt, Sum
from richcld_jax.objectives.condensing import scaled_for
from richcld_jax.runs.batching import Batch
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.runs.train import TrainRun, train
from richcld_jax.runs.trained import load_decoder
from tests.probes import TINY, drift_episodes

QUIET = Host(progress=False)
EPISODES = drift_episodes()


def test_training_is_one_program_with_no_callback_and_no_transfer():
    data, key = EPISODES.transitions(), jax.random.key(0)
    objective = jax.device_put(TINY)
    state = jax.jit(BCRL.init)(objective, key, data)

    @jax.jit
    @chex.assert_max_traces(n=1)
    def three_iterations(objective, state, data, key):
        return jax.lax.scan(lambda state, key: objective.step(state, data, key), state, jax.random.split(key, 3))[0]

    with jax.transfer_guard("disallow"):
        for _ in range(2):
            state = three_iterations(objective, state, data, key)
    assert state.iteration == 6
    program = three_iterations.lower(objective, state, data, key).as_text()
    assert not any(word in program for word in ("callback", "infeed", "outfeed", "stablehlo.send", "stablehlo.recv"))


def images():
    return random_episodes(100, (16, 16, 3)).transitions(stack=2, shift=1)


@pytest.mark.parametrize(
    ("algorithm", "make_data"),
    [
        (TINY.replace(decoder=Conv(4, 2, mixed_precision=True)), images),
        (Sum(Mixer(), terms=((1.0, PCLaSt()), (1.0, Contrastive()))), images),
        (BCRLPlus(Scene(), check_size=32), lambda: scaled_for(Scene(), images())),
        (CRIEE(objective=TINY, horizon=3, episodes=100), lambda: World.create(Lock(3))),
        (TD3BC(), EPISODES.transitions),
    ],
    ids=["bcrl", "baselines", "bcrl_plus", "criee", "td3_bc"],
)
def test_an_iteration_lowers_for_gpus_and_tpus(algorithm, make_data):
    data, key = make_data(), jax.random.key(0)
    state = jax.eval_shape(algorithm.init, key, data)
    exported = jax.export.export(jax.jit(type(algorithm).step), platforms=["cuda", "tpu"])(algorithm, state, data, key)
    assert exported.platforms == ("cuda", "tpu")


def test_seeds_and_learning_rates_share_one_trace_and_match_single_runs():
    traces = []

    class Counted(BCRL):
        def step(self, *arguments):
            traces.append(None)
            return super().step(*arguments)

    data, objective = EPISODES.transitions(), Counted(**vars(TINY))
    jobs = [Job(objective.replace(learning_rate=rate), data, seed) for rate, seed in [(1e-3, 0), (1e-3, 1), (1e-4, 1)]]
    run_jobs(jobs, 3, QUIET)
    assert len(traces) == 1
    assert len({job.rows[-1]["loss"] for job in jobs}) == 3
    alone = Job(TINY.replace(learning_rate=1e-4), data, 1)
    run_jobs([alone], 3, QUIET)
    chex.assert_trees_all_close(alone.state.params, jobs[2].state.params, atol=1e-4)


def test_runs_of_different_sizes_do_not_batch():
    data = EPISODES.transitions()
    with pytest.raises(InputError, match="batch together"):
        Batch([(TINY, data, 0), (TINY.replace(batch_size=8), data, 0)], QUIET)


def test_a_larger_budget_continues_as_if_it_had_been_set_from_the_start(tmp_path):
    [whole] = train(EPISODES, TrainRun(iterations=4), TINY, host=QUIET)
    train(EPISODES, TrainRun(iterations=2), TINY, out=tmp_path, host=QUIET)
    [continued] = train(EPISODES, TrainRun(iterations=4), TINY, out=tmp_path, host=QUIET)
    assert continued.history == whole.history
    assert [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == whole.history
    chex.assert_trees_all_equal(load_decoder(tmp_path).params, whole.decoder.params)


def test_a_loss_that_stops_being_finite_ends_the_run_and_keeps_the_last_good_state(tmp_path):
    class Exploding(BCRL):
        def step(self, state, data, key):
            return BCRL.step(
                self.replace(learning_rate=jax.lax.select(state.iteration < 2, 1e-3, 1e30)), state, data, key
            )

    with pytest.raises(DivergedError, match=r"finite in iteration 3.*Iteration 2 is kept"):
        train(EPISODES, TrainRun(iterations=5), Exploding(**vars(TINY)), out=tmp_path, host=QUIET)
    assert [path.name for path in (tmp_path / "checkpoint").iterdir()] == ["2"]
    assert np.isfinite(load_decoder(tmp_path)(EPISODES.frames)).all()
    assert not (tmp_path / "metrics.json").exists()


def test_a_converged_run_stops_early():
    [result] = train(EPISODES, TrainRun(iterations=9), TINY.replace(threshold=1e3, patience=2), host=QUIET)
    assert (result.metrics["iterations"], result.metrics["converged"]) == (2, True)


@pytest.mark.parametrize("seeds", [0, [0, 1]])
def test_the_program_that_is_compiled_ahead_is_the_one_that_runs(seeds, caplog, tmp_path):
    def compilations(iterations):
        jax.clear_caches()
        caplog.clear()
        with caplog.at_level("DEBUG", "jax._src.dispatch"):
            train(EPISODES, TrainRun(iterations), TINY, seed=seeds, out=tmp_path, host=QUIET)
        threads = (
            record.threadName for record in caplog.records if "XLA compilation of jit(_for_all)" in record.message
        )
        return sorted("ahead" if name.startswith("ThreadPool") else "in turn" for name in threads)

    assert compilations(1) == ["ahead", "in turn"]  # the second is `init`
    assert compilations(2) == ["ahead"]
