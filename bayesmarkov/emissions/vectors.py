"""Reading observations that are several numbers a step."""

from collections.abc import Hashable

import numpy as np

from ..data import Sequences
from ..data.aligned import Labels


def dimensions_of(data: Sequences, key: Hashable, stated: int = 1) -> Labels:
    """The names of the numbers. A blank column, for simulating, has the size that was `stated`."""
    y, source = data.numbers(key), data.sources.get(key, key)
    size = y.shape[1] if y.ndim == 2 else stated if np.isnan(y).all() else 1
    return source if isinstance(source, tuple) and len(source) == size else tuple(range(size))


def vectors_in(data: Sequences, key: Hashable, size: int) -> np.ndarray:
    """(T, size), with NaN at gaps."""
    y = data.numbers(key).reshape(data.n_steps, -1)
    if y.shape[1] != size and not np.isnan(y).all():
        raise ValueError(
            f"{data.subject(key)} has {y.shape[1]} dimensions, but the model has {size}. Give time "
            "x dimension."
        )
    return np.broadcast_to(y, (len(y), size))


def filled(y: np.ndarray) -> np.ndarray:
    """With each column's mean in its gaps."""
    gaps = np.isnan(y)
    return np.where(gaps, np.nansum(y, 0) / np.maximum((~gaps).sum(0), 1), y)
