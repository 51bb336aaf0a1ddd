"""The one entry point for sequence data."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from bayesmarkov.data.arrays import read_array
from bayesmarkov.data.columns import Column, first, gaps, listing
from bayesmarkov.data.frames import Frame, as_frame
from bayesmarkov.data.ids import combine_ids, rank_ids
from bayesmarkov.data.missing import for_covariates, missing_codes, without_codes
from bayesmarkov.data.rulers import normal_step
from bayesmarkov.data.sequences import VALUE, Sequences
from bayesmarkov.data.spacing import even_spacing, insert_gaps
from bayesmarkov.data.times import Clock, read_clock


class SequenceKeywords(TypedDict, total=False):
    """The keywords of `read` that users give for a chain's states.

    Parameters
    ----------
    value, sequence, time : column names, optional
        A frame's states, and which sequence and time each row belongs to.
    step : number, frequency or "row", optional
        The time between steps, where times are unevenly spaced.
    missing : value or list of values, optional
        Codes that stand for gaps, such as -999 or "NA".
    """

    value: Hashable
    sequence: Hashable | list[Hashable]
    time: Hashable
    step: object
    missing: object


def read(
    data: object,
    *,
    value: object = None,
    sequence: object = None,
    time: Hashable | None = None,
    step: Any = None,
    missing: object = None,
    columns: Iterable[Hashable] = (),
    observed: Iterable[Hashable] = (),
    covariates: Iterable[Hashable] = (),
    vector: bool = False,
    irregular: bool = False,
) -> Sequences:
    """Read sequences from any accepted form.

    Parameters
    ----------
    data : str, list, array, series or frame
        One sequence; a list of sequences or a 2-D array with one a row; or a long frame
        (pandas, Polars, Arrow, or a dict of columns). It is neither changed nor aliased.
    value : column name, optional
        The observed values, kept under the key `VALUE`; with `vector`, a list of names.
    sequence : column name or list of them, optional
        The ids of the sequences, which come out in sorted order.
    time : column name, optional
        The times, by which rows are sorted. Without it rows keep their order; a lazy frame has
        none, and needs it.
    step : number, pandas frequency or "row", optional
        The time between steps; skipped times become gaps. "row" counts each row as a step.
        Without it times must be evenly spaced.
    missing : value or list of values, optional
        Codes that stand for gaps. An empty list says that values such as -999 are real.
    columns : iterable of column names
        Further columns to carry under their own names.
    observed, covariates : iterables of column names
        Those of `columns` to which `missing` applies: all of it, or its text and its numbers of
        -9 or lower.
    vector : bool
        Whether each step is a vector, so that a 2-D array is time x dimension.
    irregular : bool
        Whether to accept any distinct times as they are.

    Returns
    -------
    Sequences

    Examples
    --------
    >>> data = read({"day": [4, 1, 2], "sky": ["sun", "sun", "rain"]},
    ...             value="sky", time="day", step=1)
    >>> data.labels()
    Coded(codes=array([ 1,  0, -1,  1], dtype=int32), labels=('rain', 'sun'))
    >>> data.where(2)
    'sequence 0, step 2 (time 3)'
    """
    carried: list[Hashable] = [columns] if isinstance(columns, str) else list(columns)
    by_row = isinstance(step, str) and step == "row"
    if step is not None and irregular:
        raise ValueError("step= does not apply in continuous time, where any times do. Remove it.")
    if step is not None and not by_row:
        step = normal_step(step)
        if time is None:
            raise ValueError(f"step={step!r} needs time=, the frame's column of times.")

    codes, frame, clock = missing_codes(missing), as_frame(data), None
    if frame is None:
        given = {"value": value, "sequence": sequence, "time": time}
        names = [f"{key}=" for key in given if given[key] is not None]
        if names or carried:
            raise ValueError(
                f"{', '.join(names or map(repr, carried))} can only name columns of a frame, but "
                f"data is of type {type(data).__name__}. Pass a frame, or name no columns."
            )
        values, lengths = read_array(data, vector)
        offsets, ids = np.append(0, np.cumsum(lengths)), np.arange(len(lengths))
        result = Sequences(
            offsets, ids, None, None, {VALUE: values}, {VALUE: "data"}, isinstance(data, str)
        )
    else:
        frame.require_order(time)
        sequence = frame.sequence if sequence is None else sequence
        result, clock = _read_frame(frame, value, sequence, time, carried, vector)
    if codes:
        by_key = dict.fromkeys(covariates, for_covariates(codes))
        by_key |= dict.fromkeys([VALUE, *observed], codes)
        for key, column in result.columns.items():
            result.columns[key] = without_codes(column, by_key.get(key, ()), result.subject(key))
    result = replace(result, checks_codes=codes != ())
    _check_observed(result)

    if clock is None or irregular or by_row:
        return result
    subject = f"time= column {time!r}"
    if step is None:
        return replace(result, spacing=even_spacing(result, clock, subject))
    return insert_gaps(result, clock, step, subject)


def _read_frame(
    frame: Frame,
    value: object,
    sequence: object,
    time: Hashable,
    carried: list[Hashable],
    vector: bool,
) -> tuple[Sequences, Clock | None]:
    if frame.n_rows == 0:
        raise ValueError("data is empty. Give at least one row.")
    if value is None and not carried:
        if len(frame.names) != 1:
            raise ValueError(
                f"data has the columns {listing(frame.names, 40)}. Name the observed one with "
                "value=; if each row is a sequence, pass list(data.to_numpy()) instead."
            )
        value = frame.names[0]
    id_names = [] if sequence is None else _names(sequence, frame)
    columns = {name: frame.column(name, "columns") for name in carried}
    sources: dict[Hashable, Any] = {name: name for name in carried}
    if value is not None:
        columns = {VALUE: _values(frame, value, vector), **columns}
        sources[VALUE] = tuple(value) if isinstance(value, list) else value

    ids = [rank_ids(frame.column(name, "sequence"), name) for name in id_names]
    clock = None if time is None else read_clock(frame.column(time, "time"), time)
    keys = {f"sequence= column {n!r}": part[0] for n, part in zip(id_names, ids, strict=True)}
    if clock is not None:
        keys[f"time= column {time!r}"] = clock.ranks
    if value is not None and sources[VALUE] in (*id_names, time):
        raise ValueError(f"value={value!r} is also the id or time. Name the observed column.")

    kept = complete_rows(frame, keys)
    ranks, names = np.zeros(frame.n_rows, dtype=np.int32)[kept], np.arange(1)
    if ids:
        ranks, names = combine_ids([(codes[kept], names) for codes, names in ids])
    lengths = np.bincount(ranks, minlength=len(names))
    key = ranks if clock is None else ranks * np.int64(len(clock.values)) + clock.ranks[kept]
    order = _sorting_order(key)
    if order is None:
        columns = {name: column[kept].copy() for name, column in columns.items()}
    else:
        key, kept = key[order], order if isinstance(kept, slice) else kept[order]
        columns = {name: column[kept] for name, column in columns.items()}
    if clock is not None:
        clock = clock._replace(ranks=clock.ranks[kept])
    times = None if clock is None else clock.values.take(clock.ranks)
    offsets = np.append(0, np.cumsum(lengths[lengths > 0]))
    rows = None if isinstance(kept, slice) else kept
    result = Sequences(offsets, names[lengths > 0], times, None, columns, sources, rows=rows)

    if clock is not None and (repeated := key[1:] == key[:-1]).any():
        position = first(repeated)
        a, b = np.arange(frame.n_rows)[kept][position : position + 2]
        raise ValueError(
            f"time= column {time!r} has a duplicate time in rows {a} and {b}, at "
            f"{result.where(position)}. Keep one row per time, or tell the sequences apart "
            "with sequence=."
        )
    return result, clock


def _names(names: Any, frame: Frame) -> list[Hashable]:
    several = isinstance(names, list) or (isinstance(names, tuple) and names not in frame.names)
    return list(names) if several else [names]


def _values(frame: Frame, value: object, vector: bool) -> Column:
    names = _names(value, frame)
    if not names or (len(names) > 1 and not vector):
        raise ValueError(f"value= names {len(names)} columns, but this model needs one.")
    parts = [frame.column(name, "value") for name in names]
    if not vector:
        return parts[0]
    numeric = all(isinstance(part, np.ndarray) and part.dtype.kind in "iuf" for part in parts)
    return np.column_stack([np.asarray(part, dtype=None if numeric else object) for part in parts])


def complete_rows(frame: Frame, keys: dict[str, np.ndarray]) -> np.ndarray | slice:
    """Select the rows that have ids and a time, having checked that the others are empty."""
    keep = None
    for subject, codes in keys.items():
        if codes.min() >= 0:
            continue
        missing = np.flatnonzero(codes < 0)
        faulty = np.setdiff1d(missing, frame.blank(missing))
        if len(faulty):
            raise ValueError(
                f"{subject} is missing in row {faulty[0]} ({len(faulty):,} of {frame.n_rows:,} "
                "rows lack it). Fill it in, or remove those rows."
            )
        keep = codes >= 0 if keep is None else keep & (codes >= 0)
    if keep is not None and not keep.any():
        raise ValueError("data is empty: every row is blank. Give at least one row.")
    return slice(None) if keep is None else np.flatnonzero(keep)


def _sorting_order(key: np.ndarray) -> np.ndarray | None:
    """Return the stable order of non-negative keys, or None if they are in order already."""
    if (key[1:] >= key[:-1]).all():
        return None
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > 63:
        return np.argsort(key, kind="stable")
    # Sorting values, with the row in their low bits, is several times faster than argsort.
    packed = (key.astype(np.int64, copy=False) << bits) | np.arange(len(key))
    packed.sort()
    return packed & ((1 << bits) - 1)


def _check_observed(data: Sequences) -> None:
    keys = [VALUE] if VALUE in data.columns else list(data.columns)
    for rows in (slice(100), slice(None)):  # the first few rows nearly always settle it
        if data.characters or not all(
            gaps(data.columns[key][rows], data.subject(key)).all() for key in keys
        ):
            return
    raise ValueError(
        f"{' and '.join(map(data.subject, keys))} holds only gaps. Give at least one value."
    )
