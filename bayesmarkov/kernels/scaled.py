"""The fast forward and backward passes, on probabilities that are rescaled only when needed.

Rescaling keeps the sum of the forward vector in range, but a single entry can still underflow.
If every transition is comfortably positive the next step refills that entry and the loss cannot
matter. Otherwise the forward pass also propagates an upper bound on all mass lost so far, and
gives up as soon as that bound is no longer negligible.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from .compiler import Unroll, inlined, inner, state_vector
from .tables import Tables
from .vectorised import exp

_SMALL, _LARGE = 1e-30, 1e3  # the range in which the forward sum is left alone
_COLLAPSED = 1e-120
_COMFORTABLE = 1e-50
_FLUSHED = 1e-300  # the most that one entry loses in one step
_BOUND_UNIT = 1e-150  # stands for _FLUSHED in the bound, which so avoids subnormal numbers
_BOUND_LIMIT = 1e-16 * _BOUND_UNIT / _FLUSHED


class Workspace(NamedTuple):
    """What the passes share. `forward` and `factors` cover one sequence at a time."""

    emission: np.ndarray  # (U, K): each row divided by its largest entry
    shifts: np.ndarray  # (U,): the log of that entry
    transposed: np.ndarray  # (V, K, K)
    leak: float  # what a step adds to the bound on lost mass; 0 if no bound is needed
    forward: np.ndarray  # (longest sequence, K)
    factors: np.ndarray  # (longest sequence,): what each step's forward vector was multiplied by
    vectors: np.ndarray  # (4, K)


@inner
def _longest(offsets: np.ndarray) -> int:
    longest = 0
    for n in range(len(offsets) - 1):
        longest = max(longest, offsets[n + 1] - offsets[n])
    return longest


@inner
def room_for(tables: Tables) -> int:
    """How many numbers the workspace takes, at most."""
    n = tables.matrices.shape[1]
    return (len(tables.log_emission) + len(tables.rows) + 4) * (n + 1) + tables.matrices.size


@inner
def workspace(size: Unroll, tables: Tables, room: np.ndarray) -> Workspace:
    """Leave log space, in `room`."""
    log_emission, matrices, longest = tables.log_emission, tables.matrices, _longest(tables.offsets)
    n_states, n_rows = len(size) or log_emission.shape[1], len(log_emission)
    flat, room = room[: n_rows * n_states], room[n_rows * n_states :]
    emission, shifts, room = flat.reshape(n_rows, n_states), room[:n_rows], room[n_rows:]
    for u in range(len(log_emission)):
        top = log_emission[u, 0]
        for k in range(1, n_states):
            top = max(top, log_emission[u, k])
        shifts[u] = top if top > -np.inf else 0.0
        for k in range(n_states):
            emission[u, k] = log_emission[u, k] - shifts[u]
    for i in range(len(flat)):
        flat[i] = exp(flat[i])

    transposed, room = room[: matrices.size].reshape(matrices.shape), room[matrices.size :]
    lowest, highest = 1.0, 1.0
    for v in range(len(matrices)):
        for i in range(n_states):
            for j in range(n_states):
                entry = transposed[v, j, i] = matrices[v, i, j]
                lowest, highest = min(lowest, entry), max(highest, entry)
    leak = 0.0 if lowest > _COMFORTABLE * highest else _BOUND_UNIT * highest

    rows = room[longest : longest + (longest + 4) * n_states].reshape(longest + 4, n_states)
    return Workspace(emission, shifts, transposed, leak, rows[4:], room[:longest], rows[:4])


@inlined
def _multiply(n: int, vector: np.ndarray, matrices: np.ndarray, v: int, out: np.ndarray) -> None:
    """``out = vector @ matrices[v]``, four rows at a time so that `out` is stored less often."""
    for j in range(n):
        out[j] = 0.0
    for block in range(n // 4):
        i = uint64(4 * block)
        i1, i2, i3 = i + uint64(1), i + uint64(2), i + uint64(3)
        a, b, c, d = vector[i], vector[i1], vector[i2], vector[i3]
        for j in range(n):
            out[j] += (a * matrices[v, i, j] + b * matrices[v, i1, j]) + (
                c * matrices[v, i2, j] + d * matrices[v, i3, j]
            )
    for rest in range(n - n % 4, n):
        a = vector[rest]
        for j in range(n):
            out[j] += a * matrices[v, rest, j]


@inner
def forward_pass(size: Unroll, tables: Tables, work: Workspace, sequence: int, keep: bool) -> float:
    """One sequence's log-likelihood, or NaN if that is in doubt. To `keep` is to fill `work`."""
    initial, matrices, moves, _, rows, offsets = tables
    emission, shifts, _, leak, forward, factors, vectors = work
    n = len(size) or matrices.shape[1]
    current, predicted = state_vector(size, vectors[0]), state_vector(size, vectors[1])
    lost, lost_predicted = state_vector(size, vectors[2]), state_vector(size, vectors[3])
    for k in range(n):
        predicted[k] = initial[min(sequence, len(initial) - 1), k]
        lost_predicted[k] = 0.0

    start = offsets[sequence]
    log_scale, total = 0.0, 1.0
    for step in range(offsets[sequence + 1] - start):
        # Unsigned indices spare the test for wrapping around.
        t = uint64(start + step)
        row, move = uint64(rows[t]), uint64(moves[t])
        log_scale += shifts[row]
        total, factor = 0.0, 1.0
        for k in range(n):
            current[k] = predicted[k] * emission[row, k]
            total += current[k]
        if leak:
            bound = 0.0
            for k in range(n):
                current[k] = current[k] if current[k] > _FLUSHED else 0.0
                lost[k] = lost_predicted[k] * emission[row, k] + leak
                bound += lost[k]
            if not bound < _BOUND_LIMIT * total:
                return np.nan
        if not _SMALL < total < _LARGE:
            if not _COLLAPSED < total < np.inf:
                return np.nan
            log_scale += np.log(total)
            total, factor = 1.0, 1.0 / total
            for k in range(n):
                current[k] *= factor
        if keep:
            factors[step] = factor
            for k in range(n):
                forward[step, k] = current[k]
        _multiply(n, current, matrices, move, predicted)
        if leak:
            _multiply(n, lost, matrices, move, lost_predicted)
            for k in range(n):
                lost_predicted[k] *= factor
    return log_scale + np.log(total)


@inner
def backward_pass(
    size: Unroll,
    tables: Tables,
    work: Workspace,
    sequence: int,
    weight: float,
    gradient: Tables,
) -> None:
    """Add `weight` times one sequence's gradient to `gradient`, after its forward pass.

    Step t's smoothed probabilities go to ``gradient.log_emission[gradient.rows[t]]``.
    """
    _, matrices, moves, _, rows, offsets = tables
    emission, _, transposed, _, forward, factors, vectors = work
    d_initial, d_matrices, _, d_emission, targets, _ = gradient
    n = len(size) or matrices.shape[1]
    backward, arriving = state_vector(size, vectors[0]), state_vector(size, vectors[1])
    start = offsets[sequence]
    last = offsets[sequence + 1] - start - 1
    total = 0.0
    for k in range(n):
        total += forward[last, k]
    for k in range(n):
        backward[k] = weight / total

    for remaining in range(last + 1):
        step, t = uint64(last - remaining), uint64(start + last - remaining)
        row, target, factor = uint64(rows[t]), uint64(targets[t]), factors[step]
        for k in range(n):
            arriving[k] = backward[k] * (emission[row, k] * factor)
        for k in range(n):
            d_emission[target, k] += forward[step, k] * backward[k]
        if remaining == last:
            break
        move = uint64(moves[t - uint64(1)])
        _multiply(n, arriving, transposed, move, backward)
        if len(d_matrices):
            for i in range(n):
                leaving = forward[step - uint64(1), i]
                for j in range(n):
                    d_matrices[move, i, j] += leaving * arriving[j]
    for k in range(n):
        d_initial[min(sequence, len(d_initial) - 1), k] += arriving[k]
