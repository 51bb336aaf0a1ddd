"""A numerical integral with its error, and the points that integrals are taken over."""

from typing import NamedTuple

import numpy as np
from scipy.stats import qmc


class Estimate(NamedTuple):
    """A posterior mean found numerically, and the standard error of each of its entries."""

    mean: np.ndarray
    error: np.ndarray


def sobol_points(n: int, dimension: int, seed: int) -> np.ndarray:
    """Return (n, dimension) scrambled Sobol points strictly inside the unit cube."""
    # Half a grid cell keeps quantile functions away from 0.
    return qmc.Sobol(dimension, bits=30, rng=seed).random(n) + 2.0**-31
