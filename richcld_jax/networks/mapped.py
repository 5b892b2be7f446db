"""A decoder followed by a second map, as in PCLaSt."""

import flax.linen as nn
from jaxtyping import Array, Float


class Mapped(nn.Module):
    """psi(phi(x)). The methods `encode` and `map` are its two halves."""

    encoder: nn.Module
    sizes: tuple[int, ...]

    def setup(self) -> None:
        self.layers = [nn.Dense(size) for size in self.sizes]

    def __call__(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch mapped"]:
        return self.map(self.encode(observations))

    def encode(self, observations: Float[Array, "batch ..."]) -> Float[Array, "batch latent"]:
        return self.encoder(observations)

    def map(self, latents: Float[Array, "batch latent"]) -> Float[Array, "batch mapped"]:
        for layer in self.layers[:-1]:
            latents = nn.leaky_relu(layer(latents))
        return self.layers[-1](latents)
