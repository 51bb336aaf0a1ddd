"""Weak priors that follow the scale of the data."""

import numpy as np

from ..priors.defaults import Floored
from ..priors.named import Named

_LOG_SD = 1.25  # so a state's spread is within a factor of 12 of half the data's, at 95%


def spread_of(y: np.ndarray) -> float:
    if len(y) < 2 or not np.ptp(y):
        raise ValueError(
            "Default priors follow the spread of the data, but its values are all equal. Give "
            "every parameter of the emission a prior or a value."
        )
    return float(y.std())


def location_prior(y: np.ndarray) -> Named:
    """Twice as wide as the data, and wider if that leaves a value more than 2 sd out."""
    return Named("Normal", (y.mean(), max(2 * spread_of(y), np.abs(y - y.mean()).max() / 2)))


def level_prior(typical: float, logs: np.ndarray) -> Named:
    """For a positive level, given the logs of the data."""
    width = max(1.0, 2 * logs.std(), np.abs(logs - np.log(typical)).max() / 2)
    return Named("LogNormal", (np.log(typical), width))


def floor_of(y: np.ndarray) -> float:
    """The least spread that a state may have.

    A state that narrows onto one repeated value has unbounded likelihood. At this spread it
    covers about as many other observations as that value has copies, or a tenth of them.
    """
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) < 2:
        return 0.0
    others = np.repeat(distinct, np.where(np.arange(len(counts)) == counts.argmax(), 0, counts))
    span = min(int(counts.max()), len(others) // 10)
    narrowest = (others[span:] - others[: len(others) - span]).min()
    return float(max(narrowest / 2, np.diff(distinct).min() / 4))


def spread_prior(y: np.ndarray, power: float = 1.0, typical: float | None = None) -> Floored:
    """For a parameter that is the `power` of a state's spread on the scale of `y`."""
    spread = spread_of(y)
    typical = spread if typical is None else typical
    excess = Named("LogNormal", (np.log(typical / 2), _LOG_SD))
    return Floored(excess, min(floor_of(y), typical / 2), power)
