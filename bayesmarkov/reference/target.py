"""A posterior as a function of one vector of unconstrained coordinates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .blocks import Block

type Values = dict[str, np.ndarray]

BATCH = 8192


@dataclass(frozen=True)
class Target:
    """Prior blocks side by side, and a likelihood. Points ``z`` are (B, size) throughout."""

    blocks: Mapping[str, Block]
    likelihood: Callable[[Values], np.ndarray]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks.values())

    def constrain(self, z: np.ndarray) -> tuple[Values, np.ndarray]:
        values, log_prior, low = {}, np.zeros(len(z)), 0
        for name, block in self.blocks.items():
            values[name], term = block.constrain(z[:, low : low + block.size])
            log_prior += term
            low += block.size
        return values, log_prior

    def unconstrain(self, values: Values) -> np.ndarray:
        return np.hstack([block.unconstrain(values[name]) for name, block in self.blocks.items()])

    def log_prior(self, z: np.ndarray) -> np.ndarray:
        return self.constrain(z)[1]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """Return log prior plus log-likelihood, and -inf wherever either is not finite."""
        result = np.full(len(z), -np.inf)
        for low in range(0, len(z), BATCH):
            values, log_prior = self.constrain(z[low : low + BATCH])
            # The likelihood is spared values that the prior rules out, such as infinities.
            inside = np.flatnonzero(np.isfinite(log_prior))
            if inside.size:
                chosen = {name: value[inside] for name, value in values.items()}
                result[low + inside] = log_prior[inside] + self.likelihood(chosen)
        return np.where(np.isfinite(result), result, -np.inf)
