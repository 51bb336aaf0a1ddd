"""Running an autoregression through its gaps."""

import numpy as np

from .compiler import exact_kernel


@exact_kernel
def recur(
    y: np.ndarray,
    steps: np.ndarray,
    positions: np.ndarray,
    inputs: np.ndarray,
    slopes: np.ndarray,
    before: float,
    filled: np.ndarray,
    misses: np.ndarray,
) -> None:
    """Predict `y` at `steps`: into `filled` where it is NaN, else less y into `misses`."""
    series = y.copy()
    for d in range(len(inputs)):
        gap = 0
        for i, t in enumerate(steps):
            value = inputs[d, i]
            for lag in range(slopes.shape[2]):
                value += slopes[d, i, lag] * (series[t - lag - 1] if lag < positions[t] else before)
            if np.isnan(y[t]):
                series[t] = filled[d, gap] = value
                gap += 1
            else:
                misses[d, i] = value - y[t]
