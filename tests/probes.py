"""Small problems whose right answer is known."""

import flax.linen as nn
import numpy as np

from richcld_jax.data.reading import episodes_from_arrays
from richcld_jax.networks import MLP
from richcld_jax.objectives import BCRL

TINY_FLAGS = (
    "--decoder_steps=5",
    "--discriminator_steps=2",
    "--batch_size=16",
    "--check_size=64",
    "--head_width=8",
    "--latent_size=4",
    "--noprogress",
)
TINY = BCRL(
    decoder=MLP(latent_size=4), decoder_steps=5, discriminator_steps=2, batch_size=16, check_size=64, head_width=8
)


def drift(episodes=40, steps=25, noise=0.3, seed=0):
    """States and actions of s' = 0.7 s + a + Gaussian noise in the plane, which satisfies Assumption 2.1."""
    random = np.random.default_rng(seed)
    actions = random.uniform(-1, 1, (episodes, steps, 2)).astype(np.float32)
    states = np.zeros((episodes, steps + 1, 2), np.float32)
    states[:, 0] = random.normal(size=(episodes, 2))
    for step in range(steps):
        states[:, step + 1] = 0.7 * states[:, step] + actions[:, step] + noise * random.normal(size=(episodes, 2))
    return states, actions


def drift_episodes(**settings):
    return episodes_from_arrays(*drift(**settings))


def explained(latents, targets):
    """The R^2 of a linear fit of each column of the targets."""
    inputs = np.column_stack([latents, np.ones(len(latents))])
    residuals = targets - inputs @ np.linalg.lstsq(inputs, targets)[0]
    return 1 - residuals.var(axis=0) / targets.var(axis=0)


class Identity(nn.Module):
    def __call__(self, observations):
        return observations
