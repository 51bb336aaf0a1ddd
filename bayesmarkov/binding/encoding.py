"""Data as the indices that the likelihood takes, and the runs of steps that it must sum over."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..components.component import Index


class Encoded(NamedTuple):
    """Each component's index over the data. All channels share one table of log emission rows."""

    starts: Index  # by sequence
    moves: Index
    observations: tuple[Index, ...]
    picks: np.ndarray  # (channels, U): each shared row's entry in each channel, -1 for a gap
    rows: np.ndarray  # (T,) int32
    offsets: np.ndarray  # (N + 1,)

    @property
    def given(self) -> np.ndarray:
        """The steps that the model conditions on, in any channel."""
        masks = [seen.given for seen in self.observations if seen.given is not None]
        return np.any(masks, 0) if masks else np.zeros(len(self.rows), bool)

    @property
    def scored(self) -> np.ndarray:
        """The steps that hold an observation which the model predicts."""
        return (self.picks >= 0).any(0)[self.rows] & ~self.given

    @property
    def before_given(self) -> np.ndarray:
        """The steps whose next step, in the same sequence, is a given one."""
        before = np.roll(self.given, -1)
        before[self.offsets[1:] - 1] = False
        return before


class Stretches(NamedTuple):
    """Distinct runs of steps that need the forward recursion, and how often each occurs."""

    starts: np.ndarray  # each run's entry in the initial table, or -1 if it starts at a seen state
    moves: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @property
    def are_single_steps(self) -> bool:
        return len(self.rows) == len(self.weights)


def encode(
    starts: Index, moves: Index, observations: tuple[Index, ...], offsets: np.ndarray
) -> Encoded:
    if len(observations) == 1:
        [seen] = observations
        picks = np.append(np.arange(seen.size), -1)[None]
        rows = np.where(seen.codes < 0, np.int32(seen.size), seen.codes)
    else:
        rows = np.zeros(offsets[-1], np.int64)
        for seen in observations:
            rows = pd.factorize(rows * (seen.size + 1) + seen.codes + 1)[0]
        picks = np.empty((len(observations), rows.max() + 1), np.int64)
        picks[:, rows] = [seen.codes for seen in observations]
    return Encoded(starts, moves, observations, picks, rows.astype(np.int32, copy=False), offsets)


def merged(
    encoded: Encoded,
    firsts: np.ndarray,
    stops: np.ndarray,
    starts: np.ndarray,
    by_step: np.ndarray | None,
) -> Stretches:
    """The runs ``firsts[i]:stops[i]``. Those that agree in all three indices become one.

    `by_step` has the weight of each step's sequence.
    """
    moves, rows = encoded.moves.codes, encoded.rows
    keys = [
        (start, rows[first:stop].tobytes(), moves[first : stop - 1].tobytes())
        for start, first, stop in zip(starts.tolist(), firsts.tolist(), stops.tolist(), strict=True)
    ]
    groups = pd.factorize(np.fromiter(keys, object, len(keys)))[0]
    _, kept, weights = np.unique(groups, return_index=True, return_counts=True)
    if by_step is not None:
        weights = np.bincount(groups, by_step[firsts])
    lengths = (stops - firsts)[kept]
    offsets = np.append(0, lengths.cumsum())
    steps = np.arange(offsets[-1]) + np.repeat(firsts[kept] - offsets[:-1], lengths)
    return Stretches(starts[kept], moves[steps], rows[steps], offsets, weights.astype(float))
