"""Counting an observed chain's moves inside the engine that holds a lazy frame."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dtypes import DType

from .columns import PADDING, as_column, gaps, listing
from .labels import MAX_LABELS, check_plausible, encode
from .missing import check_label_codes, missing_codes, without_codes

_MOST_ROWS = 2_000_000  # of the table of counts


class Counts(NamedTuple):
    """Moves between neighbouring steps, and across gaps."""

    table: np.ndarray  # (K, K)
    states: tuple[Hashable, ...]
    longer: np.ndarray = np.zeros((0, 4))  # rows of origin, target, steps apart and count
    step: float | str | None = None  # the time between steps, if known


def count_lazily(
    data: Any,
    states: object,
    value: Any = None,
    sequence: Any = None,
    time: Any = None,
    step: Any = None,
    missing: object = None,
) -> Counts | None:
    """The counts of a lazy frame, or None if `data` is not one or has to be collected."""
    frame = nw.from_native(data, pass_through=True)
    ids = [] if sequence is None else sequence if isinstance(sequence, list) else [sequence]
    names = [value, time, *ids]
    if not isinstance(frame, nw.LazyFrame) or not all(isinstance(name, str) for name in names):
        return None
    schema = frame.collect_schema()
    if absent := [name for name in names if name not in schema]:
        raise ValueError(f"data has no column {absent[0]!r}. It has {listing(list(schema), 40)}.")
    dated = schema[time] in (nw.Date, nw.Datetime) and not getattr(schema[time], "time_zone", None)
    by_number = type(step) in (int, float) and step > 0 and not dated
    timed = (dated or schema[time].is_numeric()) and (step in (None, "row") or by_number)
    if not timed or value in names[1:]:
        return None

    keys = [f"id_{i}" for i in range(len(ids))]
    columns = {key: _cleaned(x, schema[x]) for key, x in zip(keys, ids, strict=True)}
    marks = _calendar(time) if dated else {"time": _cleaned(time, schema[time])}
    frame = frame.select(state=nw.col(value), **columns, **marks)

    subject = f"column {value!r}"
    seen = _checked_values(frame, keys, subject)
    frame = frame.drop_nulls(["time", *keys])
    kind, codes, labels = schema[value], missing_codes(missing), as_column(seen["state"])
    if isinstance(kind, nw.Enum):
        labels = pd.Categorical(labels, kind.categories, ordered=True)
    labels = without_codes(labels, codes or (), subject)
    coded = encode(labels, states, "states", subject, lambda _: "some row")
    if states is None:
        # Two copies are enough to tell a label that repeats from one that does not.
        repeated = coded._replace(codes=np.repeat(coded.codes, np.minimum(seen["count"], 2)))
        check_plausible(repeated, "states", subject)
        if codes != ():
            check_label_codes(*coded, "states", subject, lambda _: "some row")
    known = seen["state"][coded.codes >= 0].tolist()

    moves = _moves(frame, keys, list(marks))
    if (spacing := _spacing(moves, step, time)) is None:
        return None
    mark = "time" if by_number else None
    if len(known) < len(seen):
        if mark is None:
            mark, frame = "row", _in_order(frame, keys, []).rename({"rank": "row"})
        dropped = seen["state"][coded.codes < 0].dropna().tolist()
        moves = _moves(_without_gaps(frame, kind, dropped), keys, [mark])
    apart = np.rint(moves[mark] / (step if by_number else 1)) if mark else np.ones(len(moves))
    code_of = dict(zip(known, coded.codes[coded.codes >= 0], strict=True))
    ends = (moves[end].map(code_of) for end in ("origin", "state"))
    rows = np.column_stack([*ends, apart, moves["count"]]).astype(float)
    table, near = np.zeros((len(coded.labels),) * 2), rows[rows[:, 2] == 1]
    np.add.at(table, tuple(near[:, :2].T.astype(int)), near[:, 3])
    longer = rows[rows[:, 2] > 1]
    if longer[:, 2].sum() > 10 * _MOST_ROWS:
        raise ValueError(
            f"step={step!r} leaves gaps of up to {longer[:, 2].max():,.0f} steps. Lengthen it."
        )
    return Counts(table, coded.labels, longer[np.lexsort(longer.T)], spacing)


def _cleaned(name: str, kind: DType) -> nw.Expr:
    """The column without padding, and null where it is blank or not finite."""
    column = nw.col(name)
    if kind in (nw.String, nw.Categorical, nw.Enum):
        text = nw.when(~column.is_null()).then(column.cast(nw.String).str.strip_chars(PADDING))
        return nw.when(text != "").then(text)
    return nw.when(column.is_finite()).then(column) if kind.is_float() else column


def _without_gaps(frame: nw.LazyFrame, kind: DType, dropped: list[Hashable]) -> nw.LazyFrame:
    """The rows whose state is not null, NaN or among `dropped`. An infinite one is a label."""
    state = nw.col("state")
    frame = frame.drop_nulls("state")
    if kind.is_float():
        frame = frame.filter(~state.is_nan())
    if kind in (nw.Categorical, nw.Enum):
        state, dropped = state.cast(nw.String), list(map(str, dropped))
    return frame.filter(*(state != x for x in dropped)) if dropped else frame


def _calendar(time: str) -> dict[str, nw.Expr]:
    """Microseconds and months since year 1, and microseconds since the month began."""
    clock = nw.col(time).cast(nw.Datetime("us")).dt
    parts = ("year", "month", "day", "ordinal_day", "hour", "minute", "second", "microsecond")
    year, month, day, days, *within = (getattr(clock, part)().cast(nw.Int64) for part in parts)
    days = (year - 1) * 365 + (year - 1) // 4 - (year - 1) // 100 + (year - 1) // 400 + days
    for part, size in zip(within, (24, 60, 60, 1_000_000), strict=True):
        day, days = day * size + part, days * size + part
    return {"time": days, "month": year * 12 + month, "in_month": day}


def _collected(table: nw.LazyFrame, most: int, fault: str) -> pd.DataFrame:
    found = table.head(most + 1).collect()
    if len(found) > most:
        raise ValueError(fault)
    columns = {name: as_column(found[name]) for name in found.columns}
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})


def _checked_values(frame: nw.LazyFrame, keys: list[str], subject: str) -> pd.DataFrame:
    unplaced = nw.any_horizontal(*(nw.col(x).is_null() for x in ("time", *keys)), ignore_nulls=True)
    groups = frame.with_columns(unplaced=unplaced).group_by("state", "unplaced").agg(count=nw.len())
    fault = f"{subject} has more than {MAX_LABELS:,} distinct values. Merge labels, or bin them."
    seen = _collected(groups, MAX_LABELS + 2, fault)
    lost = seen["count"][seen["unplaced"] & ~gaps(as_column(seen["state"]), subject)].sum()
    if lost or seen["unplaced"].all():
        raise ValueError(
            f"data is empty, or {lost:,} rows lack a time or an id. Fill them in or drop them."
        )
    return seen[~seen["unplaced"]].reset_index(drop=True)


def _in_order(frame: nw.LazyFrame, keys: list[str], shifted: list[str]) -> Any:
    """`frame` with each row's `rank` in its sequence and, of `shifted`, the values `_before`."""
    if not frame.implementation.is_dask():
        columns = {f"{x}_before": nw.col(x).shift(1) for x in shifted}
        columns["rank"] = nw.col("time").cum_count()
        return frame.with_columns(**{k: x.over(*keys, order_by="time") for k, x in columns.items()})

    def computed(part: pd.DataFrame) -> pd.DataFrame:
        part = part.sort_values("time", ignore_index=True)
        places = part.index.to_series().groupby([part[x] for x in keys] or np.zeros(len(part)))
        part = part.assign(rank=places.cumcount())
        # Shifting the columns themselves would bring in NaN, and turn integers into floats.
        before = part[shifted].take(places.shift(fill_value=0)).set_axis(part.index)
        part = part.join(before.add_suffix("_before"))
        return part[part["rank"] > 0] if shifted else part

    # Dask has no ordered windows, so each sequence is brought into one partition.
    native = frame.to_native()
    native = native.shuffle(keys) if keys else native.repartition(npartitions=1)
    return nw.from_native(native.map_partitions(computed, enforce_metadata=False))


def _moves(frame: nw.LazyFrame, keys: list[str], marks: list[str]) -> pd.DataFrame:
    """Counts by origin, state and how much each of `marks` grew in between."""
    grown = {x: nw.col(x) - nw.col(f"{x}_before") for x in marks}
    pairs = _in_order(frame, keys, ["state", *marks]).select(
        "state", origin="state_before", **grown
    )
    pairs = pairs.drop_nulls(marks[0])
    table = pairs.group_by("origin", "state", *marks).agg(count=nw.len())
    return _collected(table, _MOST_ROWS, "The times are unevenly spaced. Round them to a step.")


def _spacing(moves: pd.DataFrame, step: Any, time: Any) -> float | str | None:
    """The time between steps, or None where only the times themselves can settle it."""
    lengths, subject = moves["time"].to_numpy(float), f"time= column {time!r}"
    if (lengths == 0).any():
        raise ValueError(
            f"{subject} has a duplicate time. Keep one row per time, or tell the sequences apart "
            "with sequence=."
        )
    if step == "row" or not len(lengths):
        return step or "row"
    whole = moves["time"].dtype.kind in "iu"
    size = step or (int(moves["time"].min()) if whole else float(f"{lengths.min():.10g}"))
    steps = lengths / size
    error = np.abs(steps - (np.maximum(np.rint(steps), 1) if step else 1)).max()
    # Integers carry no rounding, so they get no tolerance.
    if error < 1e-9 and not (whole and size % 1 == 0 and (moves["time"] % int(size)).any()):
        return f"{lengths[0]:.0f}us" if "month" in moves else size
    if "month" in moves and moves["month"].nunique() == 1 and not moves["in_month"].any():
        return f"{moves['month'].iloc[0]:.0f}MS"
    if error > 0.25:
        raise ValueError(
            f"{subject} is unevenly spaced, or off the grid of step=. Give a step that divides "
            "the differences, or step='row', or model continuous time with Rates."
        )
    return None  # no exact step: the times are rounded fractions, or the ends of months
