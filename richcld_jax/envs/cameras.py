"""How a maze's state becomes a frame. No camera draws the walls: they show only in the dynamics."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8


@dataclass(frozen=True)
class PixelCamera:
    """The paper's observation: 1 at the agent's pixel and 0 elsewhere. Rows go with y and columns with x."""

    size: int = 100
    distractors: ClassVar[int] = 0
    brightest: ClassVar[int] = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 1

    def pixel(self, positions: Float[Array, "*batch 2"]) -> Int[Array, "*batch"]:
        """The index in `all_frames` of the frame that shows each position."""
        cells = jnp.minimum((positions * self.size).astype(int), self.size - 1)
        return cells[..., 1] * self.size + cells[..., 0]

    def position(self, pixels: Int[Array, "*batch"]) -> Float[Array, "*batch 2"]:
        """The middle of each pixel."""
        return (jnp.stack([pixels % self.size, pixels // self.size], axis=-1) + 0.5) / self.size

    def all_frames(self) -> UInt8[Array, "pixels size size 1"]:
        return jnp.eye(self.size**2, dtype=jnp.uint8).reshape(-1, *self.shape)

    def draw(self, key: PRNGKeyArray, position: Float[Array, "2"], distractors: Array) -> UInt8[Array, "size size 1"]:
        return jax.nn.one_hot(self.pixel(position), self.size**2, dtype=jnp.uint8).reshape(self.shape)


@dataclass(frozen=True)
class BlobCamera:
    """A coloured blob on a textured floor, with fresh noise in every pixel, so that no frame repeats.

    Distractors are blobs as large and as bright as the agent's, in another colour.
    """

    size: int = 48
    distractors: int = 0
    radius: float = 0.035  # the deviation of the blob's Gaussian profile
    colour: tuple[int, int, int] = (255, 60, 30)
    distractor_colour: tuple[int, int, int] = (30, 60, 255)
    noise: float = 10.0  # deviation, in grey levels
    brightest: ClassVar[int] = 255

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 3

    def draw(
        self, key: PRNGKeyArray, position: Float[Array, "2"], distractors: Float[Array, "distractors 2"]
    ) -> UInt8[Array, "size size 3"]:
        frame = jnp.asarray(np.random.default_rng(0).uniform(60, 140, self.shape))
        centres = (jnp.arange(self.size) + 0.5) / self.size
        for centre, colour in [*((each, self.distractor_colour) for each in distractors), (position, self.colour)]:
            across, down = jnp.exp(-0.5 * jnp.square((centres - centre[:, None]) / self.radius))
            frame += jnp.outer(down, across)[..., None] * (jnp.array(colour) - frame)
        frame += self.noise * jax.random.normal(key, self.shape)
        return jnp.clip(jnp.round(frame), 0, 255).astype(jnp.uint8)


@dataclass(frozen=True)
class PositionCamera:
    """The true position, for comparison. Distractors move unseen."""

    distractors: int = 0
    brightest: ClassVar[int] = 1
    shape: ClassVar[tuple[int]] = (2,)

    def draw(self, key: PRNGKeyArray, position: Float[Array, "2"], distractors: Array) -> Float[Array, "2"]:
        return position


Camera: TypeAlias = PixelCamera | BlobCamera | PositionCamera
CAMERAS: dict[str, Camera] = {"pixel": PixelCamera(), "blob": BlobCamera(), "distractors": BlobCamera(distractors=3)}
