"""The forward pass, vectorised over parameter points and over sequences.

Inside, arrays are laid out as (state, step, sequence, point), so that every operation runs along
long contiguous rows. Time is cut into spans. A span runs on rescaled probabilities where that is
known to lose nothing, and in log space otherwise.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .counts import checked_codes

type PerStep = Callable[[np.ndarray], np.ndarray]

SPAN_ENTRIES = 2**19
STEP_ENTRIES = 2**15
# While every state is predicted with at least this probability, what underflows is negligible.
WELL_MIXED = 1e-100


def log_likelihood(
    initial: ArrayLike,
    transition: ArrayLike | PerStep,
    log_emission: PerStep,
    lengths: ArrayLike,
    weights: ArrayLike | None = None,
) -> np.ndarray:
    """Return the log-likelihood of concatenated sequences at each of B parameter points.

    Parameters
    ----------
    initial : (B, K) array
    transition : (B, K, K) array, or callable
        A callable maps an int array of positions in the concatenated data to the
        (B, len(steps), K, K) moves out of them. It is never asked about a sequence's last step.
    log_emission : callable
        Maps such positions to (B, len(steps), K). A gap is a row of zeros.
    lengths : (N,) int array
    weights : (N,) array, optional
        How many times each sequence counts.

    Returns
    -------
    (B,) array

    Examples
    --------
    >>> table = np.log([[[0.8, 0.3], [0.2, 0.7], [0.2, 0.7]]])
    >>> P = [[[0.9, 0.1], [0.2, 0.8]]]
    >>> np.exp(log_likelihood([[0.5, 0.5]], P, lambda steps: table[:, steps], [3])).round(6)
    array([0.0867])
    """

    def emissions(steps: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(log_emission(steps.ravel()).T, dtype=float)
        return rows.reshape(len(rows), *steps.shape, -1)

    return _forward(initial, transition, emissions, True, lengths, weights)


def categorical_log_likelihood(
    initial: ArrayLike,
    transition: ArrayLike,
    emission: ArrayLike,
    sequences: Sequence[ArrayLike],
) -> np.ndarray:
    """Return the log-likelihood of a categorical HMM at each of B parameter points.

    Parameters
    ----------
    initial, transition, emission : (B, K), (B, K, K) and (B, K, M) arrays
    sequences : list of 1-D int arrays
        Symbol codes, with -1 for a gap.

    Returns
    -------
    (B,) array

    Examples
    --------
    >>> P, E = [[[0.9, 0.1], [0.2, 0.8]]], [[[0.8, 0.2], [0.3, 0.7]]]
    >>> np.exp(categorical_log_likelihood([[0.5, 0.5]], P, E, [[0, -1, 1]])).round(6)
    array([0.1935])
    """
    emission = np.asarray(emission, dtype=float)
    M = emission.shape[-1]
    repeats = Counter(codes.tobytes() for codes in checked_codes(sequences, M))
    symbols = np.frombuffer(b"".join(repeats), dtype=np.intp)
    lengths = [len(key) // symbols.itemsize for key in repeats]
    weights = list(repeats.values())

    peak = emission.max(axis=1, keepdims=True)
    peak[peak == 0] = 1
    table = np.ones((emission.shape[1], M + 1, len(emission)))  # column -1 serves gaps
    table[:, :M] = (emission / peak).transpose(1, 2, 0)
    uses = np.bincount(symbols + 1, np.repeat(weights, lengths), minlength=M + 1)[1:]
    rest = _forward(
        initial, transition, lambda steps: table.take(symbols[steps], 1), False, lengths, weights
    )
    return rest + np.log(peak[:, 0]) @ uses


def _forward(
    initial: ArrayLike,
    transition: ArrayLike | PerStep,
    emissions: PerStep,
    logged: bool,
    lengths: ArrayLike,
    weights: ArrayLike | None,
) -> np.ndarray:
    """Sum over sequences; ``emissions`` gives logs if ``logged``, else columns that peak at 1."""
    initial, lengths = np.asarray(initial, dtype=float), np.asarray(lengths, dtype=np.intp)
    weights = np.ones(len(lengths)) if weights is None else np.asarray(weights, dtype=float)
    if initial.ndim != 2 or weights.shape != lengths.shape or np.any(lengths < 0):
        raise ValueError("expected initial (B, K), non-negative lengths (N,) and weights (N,)")
    B, K = initial.shape
    if callable(transition):
        width = K * K

        def moves(steps: np.ndarray) -> np.ndarray:
            matrices = transition(steps.ravel()).transpose(2, 3, 1, 0)
            return np.ascontiguousarray(matrices).reshape(K, K, *steps.shape, -1)
    else:
        width = K
        constant = np.asarray(transition, dtype=float).transpose(1, 2, 0)[:, :, None, None].copy()

        def moves(steps: np.ndarray) -> np.ndarray:
            return constant

    starts = np.cumsum(lengths) - lengths
    # Longest first, so that the sequences still running are always the leading ones.
    order = np.argsort(-lengths, kind="stable")
    order = order[(lengths[order] > 0) & (weights[order] != 0)]
    total = np.zeros(B)
    if not B:
        return total
    together = max(1, STEP_ENTRIES // (B * K))
    with np.errstate(divide="ignore", invalid="ignore", under="ignore"):
        for low in range(0, len(order), together):
            group = order[low : low + together]
            # The log joint probability of the data before step t and the state at step t.
            state = np.repeat(np.log(initial.T)[:, None], len(group), axis=1)
            t = 0
            while group.size:
                last = lengths[group[-1]] - 1
                while t < last:
                    span = min(last - t, max(1, SPAN_ENTRIES // (B * width * len(group))))
                    steps = starts[group] + np.arange(t, t + span)[:, None]
                    state = _advance(state, moves(steps), emissions(steps), logged)
                    t += span
                n = np.count_nonzero(lengths[group] > last + 1)
                rows = emissions(starts[group[n:]] + last)
                ends = _log_sum(state[:, n:] + (rows if logged else np.log(rows)))
                total += weights[group[n:]] @ ends
                group, state = group[:n], state[:, :n]
    return total


def _advance(state: np.ndarray, moves: np.ndarray, rows: np.ndarray, logged: bool) -> np.ndarray:
    """Carry the (K, n, B) log state through (K, span, n, B) emissions and the moves after them."""
    shift = _peak(state)
    mixed = moves.min() >= WELL_MIXED and (state - shift).min() >= np.log(WELL_MIXED)
    shape = (*moves.shape[:2], rows.shape[1], *moves.shape[3:])
    try:
        # With zeros about, a state that underflows now may be the only one possible later.
        with np.errstate(under="ignore" if mixed else "raise"):
            scaled = rows
            predicted = np.exp(state - shift)
            if logged:
                peak = _peak(rows)
                scaled, shift = np.exp(rows - peak), shift + peak.sum(axis=0)
            each = np.broadcast_to(moves, shape)
            sums = np.empty((rows.shape[1], *shift.shape))
            for t, size in enumerate(sums):
                predicted *= scaled[:, t]
                np.add.reduce(predicted, axis=0, out=size)
                if mixed:
                    predicted = np.einsum("inb,ijnb->jnb", predicted, each[:, :, t])
                else:  # einsum does not report underflow
                    predicted = (predicted[:, None] * each[:, :, t]).sum(axis=0)
                predicted /= np.maximum(size, 1e-307)
            return np.log(predicted) + np.log(sums.clip(1e-307)).sum(axis=0) + shift
    except FloatingPointError:
        log_moves, rows = np.broadcast_to(np.log(moves), shape), rows if logged else np.log(rows)
        for t in range(rows.shape[1]):
            state = _log_sum((state + rows[:, t])[:, None] + log_moves[:, :, t])
        return state


def _peak(x: np.ndarray) -> np.ndarray:
    peak = x.max(axis=0)
    peak[peak == -np.inf] = 0
    return peak


def _log_sum(x: np.ndarray) -> np.ndarray:
    peak = _peak(x)
    return np.log(np.exp(x - peak).sum(axis=0)) + peak
