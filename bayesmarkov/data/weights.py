"""How many times each sequence counts."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .aligned import numeric
from .sequences import WEIGHT, Sequences

_MOST_STEPS = 200_000


def weight_column(data: Sequences, given: object, named: bool) -> np.ndarray:
    """Each step's weight, from the column that is `named` or from one number a sequence."""
    if named:
        assert isinstance(given, Hashable)
        column = data.numbers(given)
        weights = np.fmax.reduceat(column, data.offsets[:-1])
        if (differs := column < np.repeat(weights, data.lengths)).any():
            raise ValueError(
                f"The weights change within a sequence, at {data.row(int(differs.argmax()))}. Give "
                "all its rows one weight, and check sequence=."
            )
    elif (weights := numeric(given, "weights")).shape != data.names.shape:
        raise ValueError(
            f"weights has shape {weights.shape}, but needs one number for each of the "
            f"{len(data.names):,} sequences."
        )
    if (wrong := ~((weights > 0) & (weights < np.inf))).any():
        raise ValueError(
            f"The weight of {data.where(data.offsets[wrong.argmax()]).split(', step')[0]} is "
            f"{weights[wrong][0]:g}, but must be a number above 0. Correct it, or drop the "
            "sequence."
        )
    return np.repeat(weights, data.lengths)


def are_counts(weights: np.ndarray) -> bool:
    return not (weights % 1).any()


def unweighted(data: Sequences, rng: np.random.Generator) -> Sequences:
    """A plain sample: each sequence as often as its count, or with a chance by its weight."""
    if (weights := data.weights) is None:
        return data
    if are_counts(weights):
        share = min(1.0, max(_MOST_STEPS, data.n_steps) / (weights @ data.lengths))
        copies = rng.binomial(weights.astype(np.int64), share)
    else:
        copies = rng.binomial(1, weights / weights.max())
    chosen = np.repeat(np.arange(len(weights)), copies)
    sample = data.pieces(data.offsets[chosen], data.offsets[chosen + 1])
    return replace(sample, columns={key: x for key, x in sample.columns.items() if key != WEIGHT})
