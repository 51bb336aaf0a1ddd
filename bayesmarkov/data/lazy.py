"""Counting an observed chain's moves inside the engine that holds a lazy frame."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from .columns import as_column, listing
from .labels import MAX_LABELS, check_plausible, encode

_MOST_ROWS = 2_000_000  # of the table of counts
_DAY = 86_400_000_000  # microseconds


class Counts(NamedTuple):
    """Moves between neighbouring steps, and across gaps."""

    table: np.ndarray  # (K, K)
    states: tuple[Any, ...]
    longer: np.ndarray = np.zeros((0, 4))  # rows of origin, target, steps apart and count


def count_lazily(
    data: Any,
    states: Any,
    value: Any = None,
    sequence: Any = None,
    time: Any = None,
    step: Any = None,
) -> Counts | None:
    """The counts of a lazy frame, or None if `data` is not one or has to be collected."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.LazyFrame) or value is None or time is None:
        return None
    ids = [] if sequence is None else [sequence] if isinstance(sequence, str) else list(sequence)
    schema = frame.collect_schema()
    if missing := [name for name in (value, time, *ids) if name not in schema]:
        raise ValueError(f"data has no column {missing[0]!r}. It has {listing(list(schema), 40)}.")
    dated = schema[time] in (nw.Date, nw.Datetime) and not getattr(schema[time], "time_zone", None)
    by_number = isinstance(step, int | float) and step > 0 and not dated
    if not (dated or schema[time].is_numeric()) or not (step in (None, "row") or by_number):
        return None

    keys = [f"id_{i}" for i in range(len(ids))]
    columns = {"state": nw.col(value), "time": nw.col(time)}
    for key, name in zip(keys, ids, strict=True):
        columns[key] = nw.col(name).str.strip_chars() if schema[name] == nw.String else nw.col(name)
    marks = ["time"]
    if dated:
        columns, marks = columns | _calendar(time), ["time", "month"]
    frame = frame.select(**columns)

    subject = f"column {value!r}"
    seen = _checked_values(frame, keys, subject)
    frame = frame.drop_nulls(["time", *keys])
    if isinstance(kind := schema[value], nw.Enum) and states is None:
        states = kind.categories
    coded = encode(as_column(seen["state"]), states, "states", subject, lambda _: "some row")
    if states is None:
        # Two copies are enough to tell a label that repeats from one that does not.
        repeated = coded._replace(codes=np.repeat(coded.codes, np.minimum(seen["count"], 2)))
        check_plausible(repeated, "states", subject, lambda _: "some row")
    known = seen["state"][coded.codes >= 0].tolist()

    moves = _moves(frame, keys, marks)
    _require_even(moves, step, time)
    mark = "time" if by_number else None
    if len(known) < len(seen):
        if mark is None:
            mark, frame = "rank", _in_order(frame, keys, {"rank": nw.col("time").cum_count()})
        moves = _moves(frame.filter(nw.col("state").is_in(known)), keys, [mark])
    apart = (
        np.ones(len(moves)) if mark is None else np.rint(moves[mark] / (step if by_number else 1))
    )
    code_of = dict(zip(known, coded.codes[coded.codes >= 0], strict=True))
    rows = np.column_stack(
        [moves["origin"].map(code_of), moves["state"].map(code_of), apart, moves["count"]]
    ).astype(float)
    table, near = np.zeros((len(coded.labels),) * 2), rows[rows[:, 2] == 1]
    np.add.at(table, tuple(near[:, :2].T.astype(int)), near[:, 3])
    longer = rows[rows[:, 2] > 1]
    if longer[:, 2].sum() > 10 * _MOST_ROWS:
        raise ValueError(
            f"step={step!r} leaves gaps of up to {longer[:, 2].max():,.0f} steps. Lengthen it."
        )
    return Counts(table, coded.labels, longer[np.lexsort(longer.T)])


def _calendar(time: str) -> dict[str, nw.Expr]:
    """Microseconds and months since year 1, from the parts that every engine can give."""
    clock = nw.col(time).cast(nw.Datetime("us")).dt
    parts = ("year", "month", "ordinal_day", "hour", "minute", "second", "microsecond")
    year, month, day, *within = (getattr(clock, part)().cast(nw.Int64) for part in parts)
    total = (year - 1) * 365 + (year - 1) // 4 - (year - 1) // 100 + (year - 1) // 400 + day
    for part, size in zip(within, (24, 60, 60, 1_000_000), strict=True):
        total = total * size + part
    return {"time": total, "month": year * 12 + month}


def _collected(table: nw.LazyFrame, most: int, fault: str) -> pd.DataFrame:
    found = table.head(most + 1).collect().to_pandas()
    if len(found) > most:
        raise ValueError(fault)
    return found


def _checked_values(frame: nw.LazyFrame, keys: list[str], subject: str) -> pd.DataFrame:
    unplaced = nw.any_horizontal(*(nw.col(x).is_null() for x in ("time", *keys)), ignore_nulls=True)
    groups = frame.with_columns(unplaced=unplaced).group_by("state", "unplaced").agg(count=nw.len())
    fault = f"{subject} has more than {MAX_LABELS:,} distinct values. Merge labels, or bin them."
    seen = _collected(groups, MAX_LABELS + 2, fault)
    if (lost := seen["count"][seen["unplaced"] & seen["state"].notna()].sum()) or seen.empty:
        raise ValueError(
            f"data is empty, or {lost:,} rows lack a time or an id. Fill them in or drop them."
        )
    return seen[~seen["unplaced"]].reset_index(drop=True)


def _in_order(frame: nw.LazyFrame, keys: list[str], columns: dict[str, nw.Expr]) -> Any:
    """`frame` with `columns` that are computed along each sequence."""
    columns = {name: x.over(*keys, order_by="time") for name, x in columns.items()}
    if not frame.implementation.is_dask():
        return frame.with_columns(**columns)
    # Dask has no ordered windows, so each sequence is brought into one partition.
    native = frame.to_native()
    native = native.shuffle(keys) if keys else native.repartition(npartitions=1)

    def computed(part: pd.DataFrame) -> pd.DataFrame:
        ordered = part.sort_values("time", ignore_index=True)  # as cum_count ignores order_by
        return nw.from_native(ordered).with_columns(**columns).to_native()

    return nw.from_native(native.map_partitions(computed, enforce_metadata=False))


def _moves(frame: nw.LazyFrame, keys: list[str], marks: list[str]) -> pd.DataFrame:
    """Counts by origin, state and how much each of `marks` grew in between."""
    earlier = {f"{x}_before": nw.col(x).shift(1) for x in ("state", *marks)}
    grown = {x: nw.col(x) - nw.col(f"{x}_before") for x in marks}
    pairs = _in_order(frame, keys, earlier).select("state", origin="state_before", **grown)
    pairs = pairs.drop_nulls(marks[0])
    table = pairs.group_by("origin", "state", *marks).agg(count=nw.len())
    return _collected(table, _MOST_ROWS, "The times are unevenly spaced. Round them to a step.")


def _require_even(moves: pd.DataFrame, step: Any, time: Any) -> None:
    gaps, subject = moves["time"].to_numpy(float), f"time= column {time!r}"
    if (gaps == 0).any():
        raise ValueError(
            f"{subject} has a duplicate time. Keep one row per time, or tell the sequences apart "
            "with sequence=."
        )
    if step == "row" or not len(gaps):
        return
    steps = gaps / (step or gaps.min())
    even = np.allclose(steps, np.maximum(np.rint(steps), 1) if step else 1, 0, 1e-3)
    if "month" in moves and moves["month"].nunique() == 1 and (months := moves["month"].iloc[0]):
        even |= 28 * months - 0.05 <= gaps.min() / _DAY <= gaps.max() / _DAY <= 31 * months + 0.05
    if not even:
        raise ValueError(
            f"{subject} is unevenly spaced, or off the grid of step=. Give a step that divides "
            "the differences, or step='row', or model continuous time with Rates."
        )
