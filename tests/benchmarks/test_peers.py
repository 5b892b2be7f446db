from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import counting
from benchmarks.peers.numpy_balls import numpy_backup
from benchmarks.timing import measure
from benchmarks.training import TABLE_1, full_state
from richcld_jax.envs import PixelCamera, load_layout, maze_transitions
from richcld_jax.objectives import BCRL


def test_the_peers_compute_our_loss_and_make_our_update(monkeypatch):
    torch = pytest.importorskip("torch")
    from benchmarks.peers.torch_bcrl import PlainBCRL, TunedBCRL
    from benchmarks.peers.torch_device import tensor

    torch.backends.cuda.matmul.allow_tf32 = False
    # The peers are timed with the exact GELU, which is their faster one.
    monkeypatch.setattr(torch.nn.functional, "gelu", partial(torch.nn.functional.gelu, approximate="tanh"))
    objective = TABLE_1.replace(max_discriminators=3, decoder_steps=2, discriminator_steps=2, check_size=128)
    data = maze_transitions(jax.random.key(0), load_layout("spiral"), PixelCamera(size=20), 4000)
    state, batch = full_state(objective, data), jnp.arange(128)
    plain, tuned = PlainBCRL(objective, state, data), TunedBCRL(objective, state, data)
    tuned.columns = plain.targets(tensor(np.arange(400))).transpose(0, 1).contiguous()
    own = state.own.replace(discriminators=state.own.discriminators.replace(columns=tuned.columns.cpu().numpy()))

    decoder = state.decoder
    for _ in range(2):  # the second loss shows that the first updates were the same
        gradients, own, loss = jax.jit(BCRL.gradients)(objective, own, decoder.params, data, batch, jax.random.key(0))
        decoder = decoder.descend(gradients, objective.learning_rate, objective.weight_decay)
        for peer in (plain, tuned):
            assert peer.decoder_step(tensor(batch)).item() == pytest.approx(float(loss), rel=2e-3)
    for peer in (plain, tuned):
        peer.iteration()
        assert peer.judge().isfinite().all()


def test_a_row_has_the_promised_fields():
    row = measure("sum", jnp.sum, (jnp.ones(3),), {"numpy": np.ones(3).sum})
    assert row.keys() >= {"name", "seconds", "compile_seconds"}
    assert list(row["peers"]) == ["numpy"]


def test_the_peers_count_and_back_up_as_we_do():
    torch = pytest.importorskip("torch")
    from benchmarks.peers.torch_balls import torch_backup
    from benchmarks.peers.torch_device import tensor

    torch.backends.cuda.matmul.allow_tf32 = False
    arrays = counting.problem(3000)
    ours = jax.jit(counting.backup)(*arrays)
    np.testing.assert_allclose(numpy_backup(*arrays, counting.ACTIONS), ours, atol=1e-6)
    np.testing.assert_allclose(
        [each.cpu() for each in torch_backup(*map(tensor, arrays), counting.ACTIONS)], ours, atol=1e-6
    )
