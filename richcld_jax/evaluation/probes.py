"""How much of a true state a latent holds: the held-out R^2 of linear and MLP probes."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from richcld_jax.evaluation.regression import Rows
from richcld_jax.networks import Perceptron

WIDTH, STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 128, 2000, 128, 5e-3, 0.05


def probe_scores(latents: Rows, labels: Rows, fitted: int) -> dict[str, Float[np.ndarray, "columns"]]:
    """Each label's R^2 on the rows after the first `fitted`, to which the probes are fitted. A constant one has NaN.

    >>> latents = np.linspace(-1, 1, 200)[np.random.default_rng(0).permutation(200), None]
    >>> scores = probe_scores(latents, np.hstack([3 * latents + 1, latents**2]), fitted=150)
    >>> (scores["linear"] > 0.99).tolist(), (scores["mlp"] > 0.99).tolist()
    ([True, False], [True, True])
    """
    varies = np.ptp(labels[fitted:], axis=0) > 0
    latents, labels = (standardised(rows.astype(float), fitted) for rows in (latents, labels))
    # The cut-off leaves out the directions that hold only the rounding of `float32`.
    linear = latents[fitted:] @ np.linalg.lstsq(latents[:fitted], labels[:fitted], rcond=1e-5)[0]
    mlp = np.asarray(mlp_predictions(latents[:fitted], labels[:fitted], latents[fitted:]))
    spread = np.where(varies, labels[fitted:].var(axis=0), np.nan)
    return {
        name: 1 - np.square(predictions - labels[fitted:]).mean(axis=0) / spread
        for name, predictions in (("linear", linear), ("mlp", mlp))
    }


def standardised(rows: Rows, fitted: int) -> Rows:
    deviation = rows[:fitted].std(axis=0)
    return (rows - rows[:fitted].mean(axis=0)) / np.where(deviation > 0, deviation, 1)


@jax.jit
def mlp_predictions(inputs: Array, targets: Array, queries: Array) -> Array:
    """What an MLP of two hidden layers, fitted to the inputs and targets, gives for the queries."""
    start_key, batches_key = jax.random.split(jax.random.key(0))
    optimiser = optax.adamw(optax.cosine_decay_schedule(LEARNING_RATE, STEPS), weight_decay=WEIGHT_DECAY)

    def step(carry: tuple[Perceptron, optax.OptState], batch: Array) -> tuple[tuple, None]:
        mlp, moments = carry
        gradients = jax.grad(lambda mlp: jnp.square(mlp(inputs[batch]) - targets[batch]).mean())(mlp)
        updates, moments = optimiser.update(gradients, moments, mlp)
        return (optax.apply_updates(mlp, updates), moments), None

    mlp = Perceptron.create(start_key, [inputs.shape[1], WIDTH, WIDTH, targets.shape[1]])
    batches = jax.random.randint(batches_key, (STEPS, BATCH), 0, len(inputs))
    return jax.lax.scan(step, (mlp, optimiser.init(mlp)), batches)[0][0](queries)
