from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import control, counting
from benchmarks.peers.numpy_balls import numpy_backup, numpy_optdp
from benchmarks.problems import random_episodes
from benchmarks.rates import product_flops
from benchmarks.timing import measure
from benchmarks.training import TABLE_1, TABLE_2, full_state
from richcld_jax.control.optdp import optdp
from richcld_jax.control.td3_bc import TD3BC
from richcld_jax.networks import Conv, Mixer
from richcld_jax.objectives import BCRL


@pytest.mark.parametrize("decoder", [Mixer(), Conv(160, conv_channels=4)], ids=["mixer", "conv"])
def test_the_peers_compute_our_loss_and_make_our_update(monkeypatch, decoder):
    torch = pytest.importorskip("torch")
    from benchmarks.peers.torch_bcrl import PlainBCRL, TunedBCRL
    from benchmarks.peers.torch_device import tensor

    torch.backends.cuda.matmul.allow_tf32 = False
    # The peers are timed with the exact GELU, which is their faster one.
    monkeypatch.setattr(torch.nn.functional, "gelu", partial(torch.nn.functional.gelu, approximate="tanh"))
    objective = TABLE_1.replace(decoder=decoder, max_discriminators=3, decoder_steps=2, discriminator_steps=2)
    objective, data = objective.replace(check_size=128), random_episodes(400, (20, 20, 1)).transitions(stack=2)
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
    row = measure(jnp.sum, (jnp.ones(3),), {"numpy": np.ones(3).sum})
    assert row.keys() >= {"seconds", "compile_seconds", "peak_bytes", "share_of_matmul_rate"}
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


def test_the_peer_plans_as_we_do():
    problem = control.planning_problem(300, 70, 4)
    np.testing.assert_allclose(numpy_optdp(*problem, 5), optdp(*jax.device_put(problem), 5), rtol=1e-5)


def test_the_peer_has_the_losses_of_td3_bc():
    pytest.importorskip("torch")
    from benchmarks.peers.torch_device import tensor
    from benchmarks.peers.torch_td3_bc import TorchTD3BC

    ours, data = TD3BC(update_steps=2, width=8).suited(random_episodes(200, (5,)).transitions(), -1, 1)
    state, batch = jax.jit(ours.init)(jax.random.key(0), data), np.arange(198)
    peer, noise = TorchTD3BC(ours, state, data), np.random.default_rng(0).standard_normal((198, 6), np.float32)
    targets, twins = jax.jit(ours.targets)(state.own, data, batch, noise), state.own.twins.params
    np.testing.assert_allclose(peer.targets(tensor(batch), tensor(noise)).cpu(), targets, atol=1e-3)
    losses = (
        jax.jit(ours.critic_loss)(twins, data, batch, targets),
        jax.jit(ours.actor_loss)(state.actor.params, twins[0], data, batch),
    )
    theirs = peer.critic_loss(tensor(batch), tensor(targets)).item(), peer.actor_loss(tensor(batch)).item()
    np.testing.assert_allclose(theirs, losses, rtol=2e-3)
    peer.iteration()


def test_operations_are_counted_through_loops():
    def cube(matrix):
        return jax.lax.fori_loop(0, 7, lambda _, rows: rows @ matrix, jnp.ones((2, 3)))

    assert product_flops(jax.make_jaxpr(cube)(jnp.ones((3, 3))).jaxpr) == 7 * 2 * (2 * 3 * 3)


def test_more_discriminators_add_no_decoder_passes_to_a_step():
    data, key = random_episodes(100, (84, 84, 3)).transitions(stack=3, shift=4), jax.random.key(0)

    def flops(discriminators, channels):
        objective = TABLE_2.replace(decoder=Conv(512, channels), max_discriminators=discriminators)
        state = jax.eval_shape(objective.init, key, data)
        return product_flops(jax.make_jaxpr(objective.fit_decoder)(state, data, key).jaxpr)

    assert flops(125, 32) - flops(125, 16) == flops(1, 32) - flops(1, 16) > 0
