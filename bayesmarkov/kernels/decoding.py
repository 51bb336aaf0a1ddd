"""Hidden states given the data: filtering, path draws, the best path, and both messages."""

import numpy as np
from numba import uint64

from .compiler import Unroll, exact_inner, inner, kernel, state_vector
from .logspace import log_arrivals, log_forward_pass
from .scaled import Workspace, forward_pass, room_for, workspace
from .tables import Tables

_TRUSTED = 1e-250  # a sum of probabilities this large has lost nothing that matters to underflow


@inner
def _draw_backward(
    size: Unroll, tables: Tables, work: Workspace, n: int, uniforms: np.ndarray, path: np.ndarray
) -> None:
    forward, transposed, moves = work.forward, work.transposed, tables.moves
    n_states = len(size) or forward.shape[1]
    sums, start = state_vector(size, work.vectors[0]), tables.offsets[n]
    last, state = tables.offsets[n + 1] - start - 1, uint64(0)
    for remaining in range(last + 1):
        step, t = uint64(last - remaining), uint64(start + last - remaining)
        total, move = 0.0, uint64(moves[t])
        for k in range(n_states):
            total += forward[step, k] * (transposed[move, state, k] if remaining else 1.0)
            sums[k] = total
        point, state = uniforms[t] * total, uint64(0)
        for k in range(n_states - 1):
            state += uint64(sums[k] <= point)
        path[t] = state


@exact_inner
def _draw_backward_in_logs(
    tables: Tables, forward: np.ndarray, n: int, uniforms: np.ndarray, path: np.ndarray
) -> None:
    start, stop, n_states = tables.offsets[n], tables.offsets[n + 1], forward.shape[1]
    shares, matrix, state = np.empty(n_states), np.ones((n_states, 1)), np.int64(0)
    for t in range(stop - 1, start - 1, -1):
        log_arrivals(forward[t - start], matrix, state, shares)
        left = uniforms[t]
        for k in range(n_states):
            if shares[k] and left >= 0:
                state, left = np.int64(k), left - shares[k]
        path[t], matrix = state, tables.matrices[tables.moves[t - 1]]


@kernel
def run_forward(
    size: Unroll, tables: Tables, filtered: np.ndarray, uniforms: np.ndarray, path: np.ndarray
) -> np.ndarray:
    """Return the log-likelihoods (N,).

    Unless they are empty, add to `filtered` (T, K) and draw `path` (T,) by `uniforms` (T,).
    """
    work, offsets = workspace(size, tables, np.empty(room_for(tables))), tables.offsets
    forward, values = work.forward, np.empty(len(offsets) - 1)
    n_states = len(size) or forward.shape[1]
    for n in range(len(values)):
        values[n] = forward_pass(size, tables, work, n, len(path) + len(filtered) > 0)
        in_logs = np.isnan(values[n])
        if in_logs:
            values[n] = log_forward_pass(tables, forward, work.factors, n)
            if not values[n] > -np.inf:
                continue
        if len(path) and in_logs:
            _draw_backward_in_logs(tables, forward, n, uniforms, path)
        elif len(path):
            _draw_backward(size, tables, work, n, uniforms, path)
        for step in range(offsets[n + 1] - offsets[n] if len(filtered) else 0):
            total, t = 0.0, uint64(offsets[n] + step)
            for k in range(n_states):
                if in_logs:
                    forward[step, k] = np.exp(forward[step, k])
                total += forward[step, k]
            for k in range(n_states):
                filtered[t, k] += forward[step, k] * (1 / total)
    return values


@kernel
def viterbi(size: Unroll, logs: Tables, path: np.ndarray) -> np.ndarray:
    """Write the best paths, and return their log joint probabilities (N,).

    Here `initial` and `matrices` are logarithms too. Ties go to the lower state.
    """
    initial, matrices, moves, log_emission, rows, offsets = logs
    n = len(size) or matrices.shape[1]
    values, room = np.empty(len(offsets) - 1), np.empty((2, n))
    origins = np.empty((len(rows), n), np.uint16)
    best, arriving = state_vector(size, room[0]), state_vector(size, room[1])
    for sequence in range(len(values)):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for k in range(n):
            best[k] = initial[min(sequence, len(initial) - 1), k] + log_emission[rows[start], k]
        for step in range(start + 1, stop):
            t = uint64(step)
            move, row = uint64(moves[t - uint64(1)]), uint64(rows[t])
            for j in range(n):
                top, origin = best[0] + matrices[move, 0, j], 0
                for i in range(1, n):
                    score = best[i] + matrices[move, i, j]
                    origin = i if score > top else origin
                    top = score if score > top else top
                arriving[j], origins[t, j] = top + log_emission[row, j], origin
            for j in range(n):
                best[j] = arriving[j]
        state, values[sequence] = uint64(0), best[0]
        for k in range(n):
            if best[k] > values[sequence]:
                state, values[sequence] = uint64(k), best[k]
        for step in range(stop - 1, start - 1, -1):
            path[uint64(step)] = state
            state = uint64(origins[uint64(step), state])
    return values


@inner
def _pass_on(logs: np.ndarray, matrix: np.ndarray, out: np.ndarray, room: np.ndarray) -> None:
    """``out = log(exp(logs) @ matrix)``. This spoils `logs`."""
    n, top = len(logs), -np.inf
    for i in range(n):
        top = max(top, logs[i])
        out[i] = 0.0
    for i in range(n):
        logs[i] -= top if top > -np.inf else 0.0
        if logs[i] > -np.inf:
            weight = np.exp(logs[i])
            for j in range(n):
                out[j] += weight * matrix[i, j]
    for j in range(n):
        out[j] = np.log(out[j]) if out[j] > _TRUSTED else log_arrivals(logs, matrix, j, room)
        out[j] += top


@kernel
def messages(tables: Tables, before: np.ndarray, after: np.ndarray) -> None:
    """Fill the logs (T, K) of p(state, earlier data) and, unless empty, p(later data | state).

    Both leave out their own step's observation.
    """
    initial, matrices, moves, log_emission, rows, offsets = tables
    n = matrices.shape[1]
    logs, room = np.empty(n), np.empty(n)
    transposed = np.ascontiguousarray(matrices.transpose(0, 2, 1))
    for sequence in range(len(offsets) - 1):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for k in range(n):
            before[start, k] = np.log(initial[min(sequence, len(initial) - 1), k])
        for t in range(start, stop - 1):
            for k in range(n):
                logs[k] = before[t, k] + log_emission[rows[t], k]
            _pass_on(logs, matrices[moves[t]], before[t + 1], room)
        if len(after):
            after[stop - 1] = 0.0
            for t in range(stop - 1, start, -1):
                for k in range(n):
                    logs[k] = after[t, k] + log_emission[rows[t], k]
                _pass_on(logs, transposed[moves[t - 1]], after[t - 1], room)
