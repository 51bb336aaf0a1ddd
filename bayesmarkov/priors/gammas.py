"""Rates under Gamma priors whose shapes may be far below 1."""

from dataclasses import dataclass

import numpy as np

from ..kernels.elimination import FLOOR
from .entries import Entries
from .parameter import Tensor, Values


@dataclass(frozen=True, eq=False)
class Gammas(Entries):
    """Their logs are the free variable. Each rate is watched for about `exposure` of time."""

    exposure: float = 0.0

    def build(self) -> Tensor:
        import pytensor.tensor as pt

        from .sticks import gamma_logs

        shape, rate = map(np.asarray, self.prior.arguments)
        return pt.exp(gamma_logs(self.name, shape, rate, self.exposure)) + FLOOR

    def nearest(self, value: np.ndarray) -> np.ndarray:
        return np.fmax(value, FLOOR)

    def free_values(self, value: np.ndarray) -> Values:
        return {f"{self.name}_log": np.log(value)}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...] = ()) -> np.ndarray:
        shape, rate = self.prior.arguments
        return np.maximum(rng.standard_gamma(shape, size + self.shape) / rate, FLOOR)
