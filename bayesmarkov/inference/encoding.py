"""Data as the indices that the likelihood takes, and reduced to the terms that it must sum."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.pairs import Pairs, adjacent_pairs
from ..emissions.channel import Observations
from ..transitions.dynamics import Design


class Encoded(NamedTuple):
    """Every step of the data. All channels share one table of log emission rows."""

    design: Design
    observations: tuple[Observations, ...]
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
    def waiting(self) -> np.ndarray:
        """The steps that a given one follows."""
        waiting = np.roll(self.given, -1)
        waiting[self.offsets[1:] - 1] = False
        return waiting


class Stretches(NamedTuple):
    """Distinct runs of steps that need the forward recursion, and how often each occurs."""

    moves: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    opening: np.ndarray  # True if it starts from the initial distribution, else at a seen state


def encode(design: Design, observations: tuple[Observations, ...], offsets: np.ndarray) -> Encoded:
    if len(observations) == 1:
        distinct, index, _ = observations[0]
        picks = np.append(np.arange(len(distinct)), -1)[None]
        rows = np.where(index < 0, np.int32(len(distinct)), index)
    else:
        rows = np.zeros(offsets[-1], np.int64)
        for distinct, index, _ in observations:
            rows = pd.factorize(rows * (len(distinct) + 1) + index + 1)[0]
        picks = np.empty((len(observations), rows.max() + 1), np.int64)
        picks[:, rows] = [seen.codes for seen in observations]
    return Encoded(design, observations, picks, rows.astype(np.int32, copy=False), offsets)


def stretches(
    encoded: Encoded, starts: np.ndarray, stops: np.ndarray, opening: np.ndarray
) -> Stretches:
    """The runs ``starts[i]:stops[i]``, with identical ones merged."""
    moves, rows = encoded.design.moves, encoded.rows
    keys = [
        (opens, rows[start:stop].tobytes(), moves[start : stop - 1].tobytes())
        for opens, start, stop in zip(
            opening.tolist(), starts.tolist(), stops.tolist(), strict=True
        )
    ]
    groups = pd.factorize(np.fromiter(keys, object, len(keys)))[0]
    _, kept, weights = np.unique(groups, return_index=True, return_counts=True)
    lengths = (stops - starts)[kept]
    offsets = np.append(0, lengths.cumsum())
    steps = np.arange(offsets[-1]) + np.repeat(starts[kept] - offsets[:-1], lengths)
    return Stretches(moves[steps], rows[steps], offsets, weights.astype(float), opening[kept])


def whole_sequences(encoded: Encoded) -> Stretches:
    starts, stops = encoded.offsets[:-1], encoded.offsets[1:]
    return stretches(encoded, starts, stops, np.ones(len(starts), bool))


def whole_contexts(encoded: Encoded, n_contexts: int) -> np.ndarray:
    """An observed chain's context at each step, or -1 where any of it is unseen."""
    distinct, codes, _ = encoded.observations[0]
    return codes if len(distinct) == n_contexts else np.where(codes < n_contexts, codes, -1)


def counted(encoded: Encoded, n_states: int, order: int) -> Pairs:
    """An observed chain's moves from a whole context to a seen state."""
    if order == 0:
        counts = np.bincount(encoded.rows, minlength=n_states)[:n_states]
        seen = np.flatnonzero(counts)
        return Pairs(0 * seen, 0 * seen, seen, counts[seen].astype(float))
    size = n_states**order
    pairs = adjacent_pairs(
        whole_contexts(encoded, size), encoded.offsets, size, encoded.design.moves
    )
    return pairs._replace(targets=pairs.targets % n_states)


def bridges(encoded: Encoded, n_contexts: int, order: int, from_initial: bool) -> Stretches:
    """An observed chain's runs across gaps and, if `from_initial`, up to each first seen state."""
    offsets, gap = encoded.offsets, whole_contexts(encoded, n_contexts) < 0
    arrives = np.append(False, gap[:-1])
    arrives[offsets[:-1]] = True
    # Independent steps have nothing to bridge.
    ends = np.flatnonzero(arrives & ~gap) if order else offsets[:0]
    if order > 1:  # a sequence can end before its context is whole again
        informed = np.where(encoded.observations[0].codes >= 0, np.arange(len(gap)), -1)
        lasts = np.maximum.reduceat(informed, offsets[:-1])
        ends = np.union1d(ends, lasts[(lasts >= 0) & gap[lasts]])
    departures = np.append(-1, np.flatnonzero(gap[1:] & ~gap[:-1]))
    openings = offsets[np.searchsorted(offsets, ends, "right") - 1]
    starts = departures[np.searchsorted(departures, ends) - 1]
    opening = starts < openings
    keep = ~opening | from_initial
    return stretches(encoded, np.maximum(starts, openings)[keep], ends[keep] + 1, opening[keep])
