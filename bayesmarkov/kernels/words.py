"""Skipping steps, where one matrix and few distinct observations make the same runs recur.

A word is a run of skipped observations a, b, ... Its matrix ``A diag(e_a) A diag(e_b) ... A``
leads from the step before it to the step after it, so the result is again `Tables`. Word 0 is
empty, and word w followed by letter a is word ``w * letters + a + 1``.
"""

import numpy as np
from numba import uint64

from .compiler import Unroll, inner
from .tables import Tables

_LONGEST = 12
_MOST_ENTRIES = 2**15  # of all words' matrices, which must stay in the processor's cache
_SAFE_RANGE = 230.0  # in log, of a word's entries: 1e-100 to 1e100


@inner
def may_pay(tables: Tables) -> bool:
    """Whether the sizes allow words to save work, whatever the values."""
    n, letters = tables.matrices.shape[1], len(tables.log_emission)
    return len(tables.matrices) == 1 and letters * n <= len(tables.rows)


@inner
def plan(tables: Tables) -> tuple[int, int]:
    """The cheapest length of words that cannot underflow, 0 if none pays, and the letters."""
    _, matrices, _, log_emission, rows, offsets = tables
    n, letters = matrices.shape[1], 0
    if not may_pay(tables):
        return 0, 0
    for t in range(len(rows)):
        letters = max(letters, rows[t] + 1)
    moving, emitting = 0.0, 0.0
    for i in range(n):
        for j in range(n):
            if matrices[0, i, j]:
                moving = max(moving, abs(np.log(matrices[0, i, j])))
        for a in range(letters):
            if log_emission[a, i] > -np.inf:
                emitting = max(emitting, abs(log_emission[a, i]))

    moves = len(rows) - (len(offsets) - 1)
    length, words, cost = 0, 1, 0.8 * moves
    while length < _LONGEST and (length + 2) * (moving + emitting) < _SAFE_RANGE:
        words = words * letters + 1
        longer = words * n + moves / (length + 2)
        if longer > cost or words * n * n > _MOST_ENTRIES:
            break
        length, cost = length + 1, longer
    return length, letters


@inner
def shortened(size: Unroll, tables: Tables, length: int, letters: int) -> tuple[Tables, np.ndarray]:
    """Tables of the same likelihood that skip `length` steps at a time, and ``diag(e_a) A``."""
    initial, matrices, _, log_emission, rows, offsets = tables
    n, n_words = len(size) or matrices.shape[1], 1
    for _ in range(length):
        n_words = n_words * letters + 1
    factors, products = np.empty((letters, n, n)), np.zeros((n_words, n, n))
    for i in range(n):
        for j in range(n):
            products[0, i, j] = matrices[0, i, j]
        for a in range(letters):
            density = np.exp(log_emission[a, i])
            for j in range(n):
                factors[a, i, j] = density * matrices[0, i, j]
    for parent in range((n_words - 1) // letters):
        for a in range(letters):
            word = uint64(parent * letters + a + 1)
            for i in range(n):
                for k in range(n):
                    weight = products[parent, i, k]
                    for j in range(n):
                        products[word, i, j] += weight * factors[a, k, j]

    room = len(rows) // (length + 1) + 2 * len(offsets)
    words, kept = np.zeros(room, np.int32), np.empty(room, np.int32)
    ends, count = np.zeros(len(offsets), np.int64), 0
    for sequence in range(len(offsets) - 1):
        t, last = offsets[sequence], offsets[sequence + 1] - 1
        while t < last:
            skipped, spelled = min(length, last - t - 1), 0
            for ahead in range(1, skipped + 1):
                spelled = spelled * letters + rows[uint64(t + ahead)] + 1
            words[uint64(count)], kept[uint64(count)] = spelled, rows[uint64(t)]
            t, count = t + skipped + 1, count + 1
        kept[count], count = rows[last], count + 1
        ends[sequence + 1] = count
    return Tables(initial, products, words, log_emission, kept, ends), factors


@inner
def pull_back(
    size: Unroll,
    products: np.ndarray,
    factors: np.ndarray,
    d_products: np.ndarray,
    d_emission: np.ndarray,
) -> None:
    """Move the gradient of all words into that of the empty one, and into `d_emission`."""
    letters, n = len(factors), len(size) or factors.shape[1]
    d_factors = np.zeros(factors.shape)
    for parent in range((len(products) - 1) // letters - 1, -1, -1):
        for a in range(letters):
            word = uint64(parent * letters + a + 1)
            for i in range(n):
                for k in range(n):
                    weight, total = products[uint64(parent), i, k], 0.0
                    for j in range(n):
                        total += d_products[word, i, j] * factors[a, k, j]
                        d_factors[a, k, j] += weight * d_products[word, i, j]
                    d_products[uint64(parent), i, k] += total
    for a in range(letters):
        for i in range(n):
            for j in range(n):
                if factors[a, i, j]:
                    share = d_factors[a, i, j] * factors[a, i, j]
                    d_emission[a, i] += share
                    d_products[0, i, j] += share / products[0, i, j]
