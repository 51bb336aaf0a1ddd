"""Default Dirichlet concentrations: flat where that is harmless, and smaller where it is not.

A flat row adds one count to every entry. Over many entries that are rarely or never used, those
counts outweigh the data. docs/fitting.md gives the rules in words.
"""

import numpy as np

_OWN_SHARE = 0.3  # a class's prior counts, in standard deviations of its own count
_LARGEST_SHIFT = 0.6  # how far one level for all may move any class or target, in the same unit
_N_CLASSES = 11
_LEAST_EXIT = 0.5  # Jeffreys's count for leaving, where no exit was seen


def for_counts(
    counts: np.ndarray, free: np.ndarray, nearness: np.ndarray, stays: np.ndarray
) -> np.ndarray:
    """For rows (R, K) whose `counts` are seen. Rows without any are flat.

    Entries are classed by the decade of their `nearness`, a count that other data suggests for
    them. Those that mean staying, `stays`, are a class of their own.
    """
    counts = counts * free
    totals, exits = counts.sum(1, keepdims=True), (counts * ~stays).sum(1, keepdims=True)
    used, seen = free & (totals > 0), counts > 0
    decades = np.floor(np.log10(np.maximum(nearness, 1e-3))).astype(np.int8)
    classes = np.where(stays, 0, np.minimum(decades + 4, _N_CLASSES - 1))
    weights = np.where(seen | stays, 1.0, np.minimum(1, nearness + (2 / (1 + exits)) ** 2))

    cells = (np.arange(len(counts))[:, None] * _N_CLASSES + classes)[used]
    found, weighed = (
        np.bincount(cells, x[used], len(counts) * _N_CLASSES).reshape(-1, _N_CLASSES)
        for x in (counts, weights)
    )
    own = _OWN_SHARE * np.sqrt(1 + found.sum(0)) / np.maximum(weighed.sum(0), 1e-9)
    common = min(_highest_level(found, weighed), _highest_level(counts, weights * used))
    shapes = np.clip(own, common, 1.0)[classes] * weights

    # As Good and Turing saw, entries seen once tell how much the unseen ones hold.
    unseen = used & ~seen
    shapes[unseen] = shapes[unseen].clip(max=(1 + (counts[seen] <= 1).sum()) / (1 + unseen.sum()))
    leaving = free & ~stays & (exits == 0)
    shapes = np.maximum(shapes, leaving * _LEAST_EXIT / np.maximum(leaving.sum(1)[:, None], 1))
    return np.where(totals > 0, shapes, 1.0)


def _highest_level(found: np.ndarray, weighed: np.ndarray) -> float:
    """The highest level for all entries at which no column of `found` gains or loses much."""
    totals, masses = found.sum(1), weighed.sum(1)
    levels = 0.8 ** np.arange(80)[:, None]
    pulls = levels / np.maximum(totals + levels * masses, 1e-9)
    shifts = (pulls * totals) @ weighed - (pulls * masses) @ found
    harmless = (np.abs(shifts) <= _LARGEST_SHIFT * np.sqrt(1 + found.sum(0))).all(1)
    return float(levels[harmless].max(initial=0.0))


def for_moves(counts: np.ndarray, free: np.ndarray) -> np.ndarray:
    """For a first-order chain, where a move is near if it is often made in two steps."""
    stays = np.eye(len(counts), dtype=bool)
    jumps = (counts * ~stays).astype(np.float32)
    nearness = jumps @ (jumps / np.maximum(jumps.sum(1, keepdims=True), 1e-30))
    return for_counts(counts, free, nearness.astype(float), stays)


def for_tallies(counts: np.ndarray, free: np.ndarray) -> np.ndarray:
    """For one distribution."""
    row = counts.reshape(1, -1)
    return for_counts(row, free.reshape(1, -1), row, np.zeros(row.shape, bool)).reshape(free.shape)


def for_hidden_moves(free: np.ndarray) -> np.ndarray:
    """The more states, the fewer exits each one shows, so the less its prior may add to them."""
    stays = np.eye(len(free), dtype=bool)
    ways = np.maximum((free & ~stays).sum(1, keepdims=True), 1)
    return np.where(stays, 1.0, np.clip(2 / ways**2, 0.05, 0.5))


def for_hidden_start(free: np.ndarray) -> np.ndarray:
    return np.full(free.shape, np.clip(4 / max(free.sum(), 1), 0.25, 1.0))


def for_symbols(counts: np.ndarray, free: np.ndarray) -> np.ndarray:
    """A row weighs at most the square root of a state's share of the symbols' `counts`.

    The commonest symbol keeps 1, which gives the sampler an entry that is never vanishingly small.
    """
    n_states, n_symbols = free.shape
    level = np.clip(max(np.sqrt(counts.sum() / n_states), 8) / n_symbols, 0.01, 1.0)
    return np.where(np.arange(n_symbols) == counts.argmax(), 1.0, np.full(free.shape, level))
