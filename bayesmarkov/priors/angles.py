"""Where to cut the circle, so that angles can be summarised like other numbers."""

import numpy as np


def turned(angles: np.ndarray, start: float) -> np.ndarray:
    return (angles - start) % (2 * np.pi) + start


def thinnest(y: np.ndarray) -> float:
    """The direction, between -2 pi and 0, where a smooth estimate of the density is lowest."""
    orders = np.arange(1, 7)
    moments = np.array([np.exp(1j * n * y).mean() for n in orders]) * np.exp(-(orders**2) / 12)
    grid = y[0] + np.linspace(0, 2 * np.pi, 360, endpoint=False)  # so it turns with the data
    density = (np.exp(-1j * np.outer(grid, orders)) @ moments).real
    return float(turned(grid[density.argmin()], -2 * np.pi))
