"""The values that a parameter or an observation can take."""

from typing import NamedTuple

import numpy as np


class Domain(NamedTuple):
    """An interval, which includes its finite ends if `closed` and only integers if `whole`."""

    description: str
    low: float = -np.inf
    high: float = np.inf
    closed: bool = False
    whole: bool = False
    period: float = 0.0  # values this far apart mean the same

    def holds(self, x: np.ndarray) -> np.ndarray:
        inside = (self.low < x) & (x < self.high)
        if self.closed:
            inside |= np.isfinite(x) & ((x == self.low) | (x == self.high))
        return inside & (x == np.round(x)) if self.whole else inside


REAL = Domain("a finite number")
POSITIVE = Domain("a number above 0", 0)
NON_NEGATIVE = Domain("a number of at least 0", 0, closed=True)
FRACTION = Domain("a number strictly between 0 and 1", 0, 1)
PROBABILITY = Domain("a probability", 0, 1, closed=True)
COUNT = Domain("a whole number of at least 0", 0, closed=True, whole=True)
BY_NAME = {
    "real": REAL,
    "positive": POSITIVE,
    "non-negative": NON_NEGATIVE,
    "fraction": FRACTION,
    "probability": PROBABILITY,
    "count": COUNT,
}
