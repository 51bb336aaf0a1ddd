"""One view of pandas, Polars and Arrow frames and of dicts of columns."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bayesmarkov.data.columns import Column, as_column, gaps, listing


@dataclass(frozen=True, eq=False)
class Frame:
    """Columns by name, converted only when asked for. A lazy frame is then collected, once."""

    names: list[Hashable]
    count: Callable[[], int]
    fetch: Callable[[Any], object]
    levels: tuple[Hashable, ...] = ()  # of an index
    ordered: bool = True  # whether the rows have an order of their own
    sequence: Hashable = None  # the column of ids, if the frame itself says so

    @property
    def n_rows(self) -> int:
        return self.count()

    def require_order(self, time: Hashable) -> None:
        """Refuse rows that neither have an order nor get one from the column `time`."""
        if time is None and not self.ordered:
            raise ValueError(
                "data is a lazy frame, whose rows have no fixed order. Name the column that orders "
                "them with time=, or sort and collect the frame first."
            )

    def as_dict(self) -> dict[Hashable, Column]:
        """Return all columns."""
        return {name: self.column(name, "data") for name in (*self.names, *self.levels)}

    def has(self, names: object) -> bool:
        """Whether that column, or all in a list, are present."""
        names = names if isinstance(names, list) else [names]
        return all(name in (*self.names, *self.levels) for name in names)

    def column(self, name: Hashable, argument: str) -> Column:
        """Return a column, which may alias the user's data."""
        if not isinstance(name, Hashable) or name not in (*self.names, *self.levels):
            given = repr(name) if isinstance(name, Hashable) else f"a {type(name).__name__}"
            fault = f"{argument}= must name a column of data, but is {given}"
            if argument == "columns":
                fault = f"The model reads the column {given}, which data lacks"
            raise ValueError(f"{fault}. The columns are {listing(self.names, 40)}.")
        if self.names.count(name) > 1:
            raise ValueError(f"data has several columns named {name!r}. Rename all but one.")
        return as_column(self.fetch(name))

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that are empty in every column."""
        for name in self.names:
            rows = rows[gaps(self.column(name, "data")[rows], f"column {name!r}")]
        return rows


def as_frame(data: Any) -> Frame | None:
    """Return a view of `data` if it is a frame, and None otherwise."""
    if isinstance(data, Frame):
        return data
    if isinstance(data, pd.DataFrame):
        return Frame(
            list(data.columns),
            lambda: len(data),
            lambda name: data[name] if name in data else data.index.get_level_values(name),
            tuple(name for name in data.index.names if name is not None),
        )
    if hasattr(data, "data_vars") and len(data.sizes) == 1:
        along = tuple(name for name, x in data.coords.items() if x.ndim)
        (n_rows,) = data.sizes.values()
        ids = "sequence" if "sequence" in along else None
        return Frame(list(data), lambda: n_rows, lambda name: data[name].values, along, True, ids)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        columns = {name: as_column(values) for name, values in data.items()}
        shapes = {column.shape for column in columns.values()}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ValueError(
                f"data is a dict, which is read as columns of one length, but their shapes are "
                f"{listing(sorted(shapes))}. If each is a sequence, pass list(data.values())."
            )
        n_rows = shapes.pop()[0] if shapes else 0
        return Frame(list(columns), lambda: n_rows, columns.__getitem__)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        names: list[Hashable] = list(frame.collect_schema())
        collected = cache(frame.collect)
        return Frame(names, lambda: len(collected()), lambda x: collected()[x], ordered=False)
    if isinstance(frame, nw.DataFrame):
        return Frame(list(frame.columns), lambda: len(frame), frame.get_column)
    return None
