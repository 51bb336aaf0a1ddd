"""The data as it was read, and the merging of what repeats in it."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

type Labels = tuple[Hashable, ...]


class Varying(NamedTuple):
    """A smooth, whose `columns` are its basis, or a group, whose first column is its level."""

    term: str
    columns: np.ndarray
    is_group: bool


class Design(NamedTuple):
    """Formulas as they were read."""

    terms: dict[str, np.ndarray]  # uncentred, with the offsets and without an intercept
    offsets: Collection[str]
    varying: dict[str, Varying]  # by the start of their parameters' names
    parts: Mapping[str | None, Collection[str]]  # the names of each formula's terms
    meant: Callable[[str], list[str]]  # the terms that a name in shared= stands for


class Records(Protocol):
    """T steps of N concatenated sequences, with gaps kept and nothing merged."""

    @property
    def offsets(self) -> np.ndarray:
        """(N + 1,) where each sequence starts, and then T."""

    def codes(self, key: Hashable, labels: Labels, /) -> np.ndarray:
        """(T,) positions in `labels`, with -1 at gaps."""

    def numbers(self, key: Hashable, /) -> np.ndarray:
        """(T,) or (T, D) floats, with NaN at gaps."""

    def design(self, owner: str, base: str, formulas: list[str], steps: np.ndarray, /) -> Design:
        """The columns of some formulas at `steps`.

        `owner` is "transition", or the name of their coefficients. The names of their smooths' and
        groups' parameters start with `base`.
        """

    def weights(self) -> np.ndarray:
        """(T,) how many times each step's sequence counts."""

    def times(self) -> np.ndarray:
        """(T,) floats."""

    def subjects(self) -> np.ndarray:
        """(T,) the subject of each step, from 0 to S - 1."""

    def known_states(self) -> np.ndarray | None:
        """(T,) codes of the hidden states that are known, with -1 elsewhere."""


class Tallies(NamedTuple):
    """An observed chain of which only the counts of moves are kept."""

    table: np.ndarray  # (K, K) moves between neighbouring steps
    longer: np.ndarray  # (n, 4) rows of origin, target, steps apart and count


class Distinct(NamedTuple):
    """The distinct rows (U, ...) of a table over steps, and each step's row (T,), or -1."""

    rows: np.ndarray
    of_step: np.ndarray


def distinct(rows: np.ndarray, steps: np.ndarray, n_steps: int) -> Distinct:
    """Merge the `rows` (len(steps), columns) that belong to `steps`."""
    order = np.lexsort(rows.T) if rows.shape[1] else np.arange(len(rows))
    ordered, new = rows[order], np.ones(len(rows), bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    of_step = np.full(n_steps, -1)
    of_step[steps[order]] = np.cumsum(new) - 1
    return Distinct(ordered[new], of_step)


def departures(offsets: np.ndarray) -> np.ndarray:
    """The steps that are not the last of their sequence."""
    return np.delete(np.arange(offsets[-1]), offsets[1:] - 1)


def lagged(x: np.ndarray, offsets: np.ndarray, lag: int, gap: float) -> np.ndarray:
    """The value `lag` steps earlier in the same sequence, or else `gap`."""
    result = np.roll(x, lag)
    for position in range(lag):
        result[offsets[:-1][np.diff(offsets) > position] + position] = gap
    return result
