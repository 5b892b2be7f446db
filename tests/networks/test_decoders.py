from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from richcld_jax.data.scaling import Scaling
from richcld_jax.errors import InputError
from richcld_jax.networks import MLP, Conv, Mixer, Small
from richcld_jax.networks.augmentation import random_shift
from richcld_jax.networks.convolution import convolve_by_products, convolve_natively
from richcld_jax.networks.decoders import decode
from richcld_jax.runs.trained import TrainedDecoder

KEY = jax.random.key(0)


@pytest.mark.parametrize("cls", [MLP, Small, Mixer, Conv])
@pytest.mark.parametrize("shape", [(17, 23, 3), (20, 15, 1)])
def test_decoders_take_any_image_treat_rows_apart_and_export(cls, shape):
    module, images = cls(latent_size=5), np.random.default_rng(0).integers(0, 3, (3, *shape), np.uint8)
    decoder = TrainedDecoder(module, jax.jit(module.init)(KEY, 1.0 * images)["params"], Scaling.identity(shape))
    latents = jax.jit(decoder)(images)
    assert latents.shape == (3, 5)
    exported = jax.export.deserialize(decoder.export().serialize())
    np.testing.assert_allclose(exported.call(images[1:]), latents[1:], atol=1e-4)


@pytest.mark.parametrize("cls", [Small, Mixer, Conv])
def test_image_decoders_refuse_vectors(cls):
    with pytest.raises(InputError, match="takes images"):
        cls().init(KEY, jnp.zeros((1, 7)))


@pytest.mark.parametrize("cls", [Small, Mixer])
def test_an_untrained_decoder_is_smooth_in_position(cls):
    def spots(columns):
        return 100 * jax.nn.one_hot(100 * np.arange(100) + columns, 10_000).reshape(-1, 100, 100, 1)

    params = jax.jit(cls().init)(KEY, spots(0))
    here, near, far = (jax.jit(cls().apply)(params, spots(column)) for column in (23, 24, 73))
    assert np.linalg.norm(here - near) < 0.5 * np.linalg.norm(here - far)


@pytest.mark.parametrize("stride", [1, 2])
def test_convolution_by_products_is_convolution(stride):
    images, kernel = jax.random.normal(KEY, (2, 9, 10, 3)), jax.random.normal(KEY, (3, 3, 3, 4))

    def with_gradients(convolve):
        outputs, pull_back = jax.vjp(lambda *inputs: convolve(*inputs, stride), images, kernel)
        return outputs, pull_back(jnp.sin(outputs))

    ours, theirs = (
        jax.jit(with_gradients, static_argnums=0)(each) for each in (convolve_by_products, convolve_natively)
    )
    chex.assert_trees_all_close(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("batch", [3, 4])
def test_conv_computes_on_a_cpu_what_it_does_on_an_accelerator(batch, monkeypatch):
    decoder, images = Conv(5, conv_channels=4), jax.random.normal(KEY, (batch, 17, 18, 2))
    variables = jax.jit(decoder.init)(KEY, images)

    def with_gradients():
        return jax.jit(jax.value_and_grad(lambda *inputs: jnp.sin(decoder.apply(*inputs)).sum(), (0, 1)))(
            variables, images
        )

    on_cpu = with_gradients()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *inputs, cpu, default: default(*inputs))
    chex.assert_trees_all_close(on_cpu, with_gradients(), atol=2e-3)


def test_the_mixer_and_its_gradient_are_those_of_the_textbook():
    mixer, images = Mixer(4, patch_size=3, mixer_channels=5, mixer_width=7), jax.random.normal(KEY, (2, 6, 9, 2))
    # Biases start at zero, which would hide a wrong use of one.
    params = jax.tree.map(
        lambda leaf: leaf + 0.3 * jax.random.normal(KEY, leaf.shape), jax.jit(mixer.init)(KEY, images)["params"]
    )

    def textbook(params, images):
        def dense(name, inputs):
            kernel = params[name]["kernel"]
            return inputs @ (kernel if "patches" in name else kernel.T) + params[name]["bias"]

        def mix(over, inputs):
            return dense(f"to_{over}", jax.nn.gelu(dense(f"from_{over}", inputs)))

        norm = partial(jax.nn.standardize, epsilon=1e-6)
        tokens = dense("embed", images.reshape(2, 2, 3, 3, 6).swapaxes(2, 3).reshape(2, 6, 18))
        for layer in range(2):
            tokens += mix(f"patches_{layer}", norm(tokens).mT).mT
            tokens += mix(f"channels_{layer}", norm(tokens))
        return dense("project", norm(tokens).mean(axis=1))

    def with_gradients(network):
        return jax.jit(jax.value_and_grad(lambda *inputs: jnp.sin(network(*inputs)).sum(), (0, 1)))(params, images)

    chex.assert_trees_all_close(with_gradients(partial(decode, mixer)), with_gradients(textbook), atol=2e-4)


def test_shifts_reach_every_offset_and_no_further():
    images = jnp.zeros((400, 9, 9, 1), jnp.uint8).at[:, 4, 4].set(1)
    _, rows, columns, _ = np.nonzero(np.asarray(random_shift(KEY, images, 2)))
    assert set(zip(rows, columns, strict=True)) == {(y, x) for y in range(2, 7) for x in range(2, 7)}
