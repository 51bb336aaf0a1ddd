"""The result of reading: sequences concatenated in step order."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmarkov.data.columns import (
    Column,
    as_column,
    clean,
    factorize,
    is_text,
    plain,
    show_time,
    taken,
)
from bayesmarkov.data.ids import rank_ids
from bayesmarkov.data.labels import Coded, check_plausible, encode, find_twins
from bayesmarkov.data.missing import check_label_codes, check_number_codes
from bayesmarkov.data.numeric import as_number, to_numbers
from bayesmarkov.data.pairs import Pairs, adjacent_pairs, contexts

VALUE = "__value__"
"""The key of the observed values in `Sequences.columns`, whatever their name in the source."""

WEIGHT = "__weight__"
"""The key of the column that says how many times each step's sequence counts."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """N sequences with T steps in all, concatenated and never padded.

    Attributes
    ----------
    offsets : ndarray of int64, shape (N + 1,)
        Sequence ``i`` is the steps ``offsets[i]:offsets[i + 1]``.
    names : ndarray, shape (N,)
        The user's label of each sequence (a tuple if it spans columns), else 0 to N - 1.
    times : pandas.Index of length T, or None
        The user's time of each step.
    spacing : number, str or None
        The time between steps, in a form that ``step=`` accepts; None if unknown or uneven.
    columns : dict
        NumPy or pandas arrays of length T; inserted steps hold missing values.
    sources : dict
        The user's name for each column, for messages; "data" where it had none.
    characters : bool
        Whether the values are a string's characters, where spaces and case are meant.
    rows : ndarray of length T, or None
        The row of the user's frame that each step came from, if they are not in order.
    checks_codes : bool
        Whether to refuse values that look like codes for missing ones, such as -999.
    """

    offsets: np.ndarray
    names: np.ndarray
    times: pd.Index | None
    spacing: float | str | None
    columns: dict[Hashable, Column]
    sources: dict[Hashable, Any] = field(default_factory=dict)
    characters: bool = False
    rows: np.ndarray | None = None
    checks_codes: bool = False

    @property
    def n_steps(self) -> int:
        """The number of steps in all sequences, gaps included."""
        return int(self.offsets[-1])

    @property
    def lengths(self) -> np.ndarray:
        """The number of steps in each sequence, shape (N,)."""
        return np.diff(self.offsets)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each step's place in its sequence, from 0."""
        return np.arange(self.n_steps) - np.repeat(self.offsets[:-1], self.lengths)

    @cached_property
    def weights(self) -> np.ndarray | None:
        """How many times each sequence counts, shape (N,), if that was given."""
        if WEIGHT not in self.columns:
            return None
        return np.asarray(self.columns[WEIGHT][self.offsets[:-1]], float)

    @property
    def step_weights(self) -> np.ndarray | None:
        return None if self.weights is None else np.repeat(self.weights, self.lengths)

    @cached_property
    def _found(self) -> dict[Hashable, Coded]:
        """Columns coded by their own labels, which a model then declares."""
        return {}

    @cached_property
    def _successions(self) -> dict[tuple[tuple[Hashable, ...], int], Pairs]:
        return {}

    def successions(self, codes: np.ndarray, states: tuple[Hashable, ...], order: int = 1) -> Pairs:
        """Counts of the moves between contexts of the values' `codes`, with the gaps closed up."""
        if (states, order) not in self._successions:
            offsets, n, weights = self.offsets, len(states), self.step_weights
            if len(codes) and codes.min() < 0:
                seen = np.flatnonzero(codes >= 0)
                codes, offsets = codes[seen], np.unique(seen.searchsorted(offsets))
                weights = None if weights is None else weights[seen]
            wholes = contexts(codes, offsets, n, order)
            pairs = adjacent_pairs(wholes, offsets, n**order, weights=weights)
            self._successions[states, order] = pairs
        return self._successions[states, order]

    @property
    def departures(self) -> np.ndarray:
        """The steps that another follows."""
        return np.delete(np.arange(self.n_steps), self.offsets[1:] - 1)

    def until(self, found: np.ndarray) -> np.ndarray:
        """Mark each sequence's steps up to and including the first where `found` holds."""
        starts = self.offsets[:-1]
        if found[starts].all():
            marked = np.zeros(self.n_steps, bool)
            marked[starts] = True
            return marked
        before = found.cumsum() - found
        return before == np.repeat(before[starts], self.lengths)

    def last(self, found: np.ndarray) -> np.ndarray:
        """The last step of each sequence where `found` holds, or -1."""
        return np.maximum.reduceat(np.where(found, np.arange(len(found)), -1), self.offsets[:-1])

    def pieces(self, firsts: np.ndarray, stops: np.ndarray) -> Self:
        """The runs ``firsts[i]:stops[i]`` as sequences, each named like the one that it is from."""
        offsets = np.append(0, (stops - firsts).cumsum())
        steps = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], stops - firsts)
        return replace(
            self,
            offsets=offsets,
            names=self.names[self.offsets.searchsorted(firsts, "right") - 1],
            times=None if self.times is None else self.times[steps],
            columns={key: column[steps] for key, column in self.columns.items()},
            rows=steps if self.rows is None else self.rows[steps],
        )

    def coordinates(self) -> tuple[np.ndarray, np.ndarray | pd.Index]:
        """Return the sequence and the time of each step; without times, steps count from 0."""
        names = np.repeat(self.names, self.lengths)
        return names, self.positions if self.times is None else self.times

    def where(self, position: int) -> str:
        """Describe a position among the T steps in the user's terms."""
        i = np.searchsorted(self.offsets, position, side="right") - 1
        place = f"sequence {plain(self.names[i])!r}, step {position - self.offsets[i]}"
        return place if self.times is None else f"{place} (time {show_time(self.times[position])})"

    def row(self, position: int) -> str:
        """Describe a position by its row in the user's data too."""
        row = position if self.rows is None else self.rows[position]
        return self.where(position) if row < 0 else f"row {row} ({self.where(position)})"

    def require_filled(self, key: Hashable, missing: np.ndarray, needed: np.ndarray) -> None:
        """Refuse a covariate that is `missing` (T,) at any of the steps `needed`."""
        if len(lacking := needed[missing[needed]]):
            way_out = (
                f"Fill it in, or drop those rows with frame.dropna(subset=[{key!r}]). In discrete "
                "time, split the sequence there, or close it up with step='row'."
            )
            if self.rows is not None and self.rows[lacking[0]] < 0:
                way_out = (
                    "The data has no such row. A forecast takes future covariates as future=, and "
                    "a simulation as data=. For a skipped time, add its row, split the sequence "
                    "there, or close it up with step='row'."
                )
            raise ValueError(
                f"The covariate {key!r} is missing at {self.row(lacking[0])} ({len(lacking):,} of "
                f"{len(needed):,} steps that need it). {way_out}"
            )

    def subject(self, key: Hashable = VALUE) -> str:
        """Name a column in the user's terms."""
        source = self.sources.get(key, "data" if key == VALUE else key)
        return "data" if source == "data" else f"column {source!r}"

    def labels(
        self, key: Hashable = VALUE, declared: object = None, argument: str = "states"
    ) -> Coded:
        """Read a column as states or symbols.

        Parameters
        ----------
        key : hashable
            The column.
        declared : sequence, optional
            All labels, in order. Otherwise they follow an ordered Categorical, or are sorted.
        argument : str
            The user's name for `declared`, for messages.

        Returns
        -------
        Coded
            Codes of shape (T,), -1 at gaps, and the labels that they stand for.
        """
        column, subject = self.columns[key], self.subject(key)
        verbatim = self.characters and key == VALUE
        if column.ndim != 1:
            raise ValueError(f"{subject} holds a vector per step, but {argument} are one label.")
        if key in self._found and declared is self._found[key].labels:
            return self._found[key]
        coded = encode(column, declared, argument, subject, self.where, verbatim)
        if declared is None:
            self._found[key] = coded
        if declared is None and not verbatim:
            check_plausible(coded, argument, subject)
            if self.checks_codes:
                check_label_codes(*coded, argument, subject, self.where)
        return coded

    def categories(self, key: Hashable) -> Coded:
        """Read a covariate as labels, of which there may be many or none."""
        codes, labels = rank_ids(self.columns[key], key)
        if twins := find_twins(labels := labels.tolist()):
            raise ValueError(
                f"{self.subject(key)} holds both {twins[0]!a} and {twins[1]!a}, which differ only "
                "in how they are written. Write them alike."
            )
        if self.checks_codes:
            numbers = [as_number(label) for label in labels]
            if None in numbers:
                check_label_codes(codes, labels, None, self.subject(key), self.where)
            else:
                values = np.array([*numbers, np.nan], dtype=float)[codes]
                check_number_codes(values, self.subject(key), self.where)
        return Coded(codes, tuple(labels))

    def subjects(self, key: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """Each step's position among the sorted ids in a column, and those ids."""
        codes, ids = rank_ids(self.columns[key], key)
        # A step that was inserted for a skipped time belongs to the subject before it.
        inserted = False if self.rows is None else (self.rows < 0) & (self.positions > 0)
        codes = codes[np.maximum.accumulate(np.where(inserted, 0, np.arange(self.n_steps)))]
        if codes.min() < 0:
            raise ValueError(
                f"The grouping column {key!r} is missing at {self.row(int(codes.argmin()))}. "
                "Fill it in."
            )
        return codes, ids

    def numbers(self, key: Hashable = VALUE) -> np.ndarray:
        """Read a column as float64 of shape (T,) or (T, D), with NaN at gaps."""
        if isinstance(key, tuple) and key not in self.columns:
            return np.column_stack([self.numbers(part) for part in key])
        numbers = to_numbers(self.columns[key], self.subject(key), self.where)
        if self.checks_codes:
            check_number_codes(numbers, self.subject(key), self.where)
        return numbers

    def frame(self, keys: Iterable[Hashable]) -> pd.DataFrame:
        """Return columns in step order, with text stripped and blank text missing."""
        columns = {key: self.columns[key] for key in keys}
        for key, column in columns.items():
            if is_text(column):
                codes, distinct = factorize(column, self.subject(key))
                cleaned = as_column(pd.Series([clean(value) for value in distinct.tolist()]))
                columns[key] = taken(cleaned, codes)
        return pd.DataFrame(columns, index=pd.RangeIndex(self.n_steps), copy=True)
