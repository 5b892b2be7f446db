"""Theorem 4.1 and Algorithm 1 on Example 2.2: which decoder wins, and how the error of its backups falls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from matplotlib.axes import Axes

from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.envs.gaussian import REACH, Gaussian
from richcld_jax.networks import MLP, decode
from richcld_jax.objectives import BCRL
from richcld_jax.runs.host import Host
from richcld_jax.runs.loop import Job, run_jobs
from richcld_jax.theory.exact_bcrl import OfObservations, exact_bcrl, pairs_of
from richcld_jax.theory.lipschitz import lipschitz_regression

EDGE, STRIPE = 3.0, 0.125
DATASETS, SMALL, TESTED = 50, 150, 2000
SIZES, OBSERVATION_SIZES = (32, 64, 128, 256, 512, 1024), (4, 16, 64)
NEURAL = BCRL(decoder=MLP(1, decoder_width=32), head_width=32, weight_decay=1.0, check_size=256, threshold=0.0)
ITERATIONS = 15

# Each maps the state and a coordinate of the noise to the interval from -EDGE to EDGE.
DECODERS: dict[str, Callable[[Any, Any], Any]] = {
    "true": lambda state, noise: state,
    "torn": lambda state, noise: np.where(np.abs(state) // STRIPE % 2, -state, state),  # one to one
    "folded": lambda state, noise: 2 * np.abs(state) - EDGE,
    "blind": lambda state, noise: np.clip(1.5 * noise, -EDGE, EDGE),
}
# Each is a bounded 1-Lipschitz function of the state. One more discriminator is such a function of the noise.
OF_STATE = (lambda state: jnp.clip(0.5 + state / 3, 0, 1), lambda state: jnp.clip(1 - jnp.abs(state - 1) / 3, 0, 1))


def classes(env: Gaussian) -> tuple[list[OfObservations], list[OfObservations]]:
    def parts(observations: Array) -> np.ndarray:
        return np.asarray(env.unmix(observations)).T[:2]

    decoders: list[OfObservations] = [partial(lambda f, x: f(*parts(x)), function) for function in DECODERS.values()]
    of_state = [partial(lambda f, x: f(parts(x)[0]), function) for function in OF_STATE]
    return decoders, [*of_state, lambda observations: np.clip(0.5 + parts(observations)[1], 0, 1)]


@partial(jax.jit, static_argnums=(0, 2))
def transitions(env: Gaussian, seed: int, count: int) -> tuple[Array, Array, Array]:
    """x, a and x' from uniform states and actions."""

    def draw(key: Array) -> tuple[Array, Array, Array]:
        state_key, action_key, emission_key, step_key = jax.random.split(key, 4)
        latent = jax.random.uniform(state_key, (1,), minval=-EDGE, maxval=EDGE)
        action = jax.random.uniform(action_key, (1,), minval=-REACH, maxval=REACH)
        state = env.reset_env(key, env.default_params)[1].replace(latent=latent)
        return env.emit(emission_key, latent), action, env.step_env(step_key, state, action, env.default_params)[0]

    return jax.vmap(draw)(jax.random.split(jax.random.key(seed), count))


def backup_error(env: Gaussian, decoder: OfObservations, before: Array, actions: Array, after: Array) -> float:
    """The worst discriminator's mean squared error against its true backup, on fresh pairs."""
    fresh, fresh_actions, _ = transitions(env, 2**31 - 1, TESTED)
    pairs, fresh_pairs = pairs_of(decoder, before, actions), pairs_of(decoder, fresh, fresh_actions)
    backup = partial(env.backup, lambda state: jnp.stack([f(state[0]) for f in OF_STATE]), params=env.default_params)
    truths = [*np.asarray(jax.vmap(backup)(env.unmix(fresh)[:, :1], fresh_actions)).T, 0.5]
    fits = (lipschitz_regression(pairs, discriminator(after)) for discriminator in classes(env)[1])
    return max(float(np.square(fit(fresh_pairs) - truth).mean()) for fit, truth in zip(fits, truths, strict=True))


def neural_decoder(seed: int, before: Array, actions: Array, after: Array) -> OfObservations:
    """Algorithm 4's decoder, scaled to the spread of the finite class."""
    # Repeats fill the store to one size, so that it compiles once.
    rows = np.arange(SIZES[-1]) % len(actions)
    data = episodes_from_arrays(np.stack([before, after], 1)[rows], np.asarray(actions)[rows, None]).transitions()
    run_jobs([job := Job(NEURAL, data, seed)], ITERATIONS, Host(progress=False))

    def latents(observations: Array) -> np.ndarray:
        return np.asarray(decode(NEURAL.decoder, job.state.params, data.observation_scaling(observations)))

    return lambda observations: latents(observations) * EDGE / np.sqrt(3) / latents(before).std()


def selection(axes: Axes) -> dict[str, Any]:
    env = Gaussian(observation_size=OBSERVATION_SIZES[0])
    found = [exact_bcrl(*classes(env), *transitions(env, seed, SMALL)) for seed in range(DATASETS)]
    picks = {
        debias: np.bincount([each.best(bool(debias)) for each in found], minlength=len(DECODERS)) for debias in (0, 1)
    }
    for debias, label in enumerate(("without de-biasing", "BCRL.C")):
        axes.bar(np.arange(len(DECODERS)) + 0.4 * debias - 0.2, picks[debias], 0.4, label=label)
    axes.set(
        xticks=range(len(DECODERS)), xticklabels=list(DECODERS), ylabel="datasets that pick it", title="Algorithm 1"
    )
    axes.legend()

    decoders, discriminators = classes(env)
    decoders += [neural_decoder(seed, *transitions(env, seed, SIZES[-1])) for seed in range(3)]
    gaps = exact_bcrl(decoders, discriminators, *transitions(env, DATASETS, 4 * SMALL)).worst_gaps()
    return {
        "picks_true": int(picks[1][0]) / DATASETS,
        "picks_true_without_debiasing": int(picks[0][0]) / DATASETS,
        "noise_wins_without_debiasing": float(np.mean([each.losses.argmax(axis=1) == len(OF_STATE) for each in found])),
        "worst_gaps": dict(zip(DECODERS, gaps.tolist(), strict=False)),
        "algorithm_4_worst_gaps": gaps[len(DECODERS) :].tolist(),
    }


def rates(axes: Axes) -> dict[str, Any]:
    def exact_error(size: int, seed: int) -> float:
        env = Gaussian(observation_size=OBSERVATION_SIZES[0])
        data, (decoders, discriminators) = transitions(env, seed, size), classes(env)
        return backup_error(env, decoders[exact_bcrl(decoders, discriminators, *data).best()], *data)

    def neural_error(size: int, observation_size: int) -> float:
        data = transitions(env := Gaussian(observation_size=observation_size), 0, size)
        return backup_error(env, neural_decoder(0, *data), *data)

    def slope(sizes: tuple[int, ...], errors: list[float], label: str) -> float:
        axes.loglog(sizes, errors, marker=".", label=label)
        return float(np.polyfit(np.log(sizes), np.log(errors), 1)[0])

    # Small datasets vary more, and cost less.
    errors = [float(np.mean([exact_error(size, seed) for seed in range(max(2, 1024 // size))])) for size in SIZES]
    figures: dict[str, Any] = {"sizes": SIZES, "backup_errors": errors}
    figures["backup_error_slope"], figures["learned_decoder"] = slope(SIZES, errors, "exact BCRL.C"), {}
    for width in OBSERVATION_SIZES:
        errors = [neural_error(size, width) for size in SIZES[1::2]]
        label = f"learned, observation of {width}"
        figures["learned_decoder"][width] = {"errors": errors, "slope": slope(SIZES[1::2], errors, label)}
    axes.set(xlabel="transitions", ylabel="worst squared error of a backup", title="Theorem 4.1")
    axes.legend(fontsize=8)
    return figures
