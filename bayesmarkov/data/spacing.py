"""Times to steps: the check that they are even, and gaps where some were skipped."""

from dataclasses import replace

import numpy as np

from bayesmarkov.data.columns import first, show_time, taken
from bayesmarkov.data.rulers import Ruler, guess_steps, make_ruler
from bayesmarkov.data.sequences import Sequences
from bayesmarkov.data.times import Clock


def even_spacing(data: Sequences, clock: Clock, subject: str) -> float | str | None:
    """Return the one step between all consecutive times, or None if no sequence has two."""
    moves = np.ones(data.n_steps - 1, dtype=bool)
    moves[data.offsets[1:-1] - 1] = False
    if not moves.any():
        return None
    row, failures = first(moves), []
    for step in guess_steps(clock, row):
        ruler = make_ruler(clock, data.offsets, step)
        differences = np.diff(ruler.marks)
        uneven = moves & _differs(differences, ruler.size, ruler)
        uneven |= moves & np.broadcast_to(ruler.stray, data.n_steps)[1:]
        if not uneven.any():
            if isinstance(step, float):
                return float(f"{differences[moves].mean(dtype=float):.10g}")
            return step
        failures.append(first(uneven))
    a, b, c, d = (
        show_time(clock.values[clock.ranks[i]])
        for i in (row, row + 1, max(failures), max(failures) + 1)
    )
    example = "a frequency such as 'D', 'B' or 'MS'" if isinstance(step, str) else "a number"
    raise ValueError(
        f"{subject} is unevenly spaced: it goes from {a} to {b} at first, but from {c} to {d} at "
        f"{data.where(max(failures) + 1)}. Give step= ({example}) to make skipped times gaps, "
        "or step='row' to count each row as one step, or model continuous time with Rates."
    )


def insert_gaps(data: Sequences, clock: Clock, step: float | str, subject: str) -> Sequences:
    """Put each sequence on a grid of `step` from its first time, with gaps at skipped times."""
    ruler = make_ruler(clock, data.offsets, step)
    origin = np.repeat(ruler.marks[data.offsets[:-1]], data.lengths)
    elapsed = ruler.marks - origin
    steps = np.rint(elapsed / ruler.size)
    lengths = steps[data.offsets[1:] - 1] + 1
    # Far more gaps than data means a wrong unit or a mistyped time, and would exhaust memory.
    if (n_gaps := lengths.sum() - data.n_steps) > 1_000_000 + 10 * data.n_steps:
        jump = int(np.argmax(np.diff(steps))) + 1
        raise ValueError(
            f"step={step!r} would insert {n_gaps:,.0f} gaps among {data.n_steps:,} rows, the most "
            f"before {data.where(jump)}. Check that time, or give a longer step."
        )
    steps = steps.astype(np.int64)
    offsets = np.append(0, np.cumsum(lengths.astype(np.int64)))
    positions = steps + np.repeat(offsets[:-1], data.lengths)
    off_grid = ruler.stray | _differs(elapsed, steps * ruler.size, ruler)
    if not off_grid.any():
        off_grid[1:] = np.diff(positions) < 1
    if off_grid.any():
        raise ValueError(
            f"{subject} is off the grid of step={step!r} at {data.where(first(off_grid))}. Round "
            "the times, or give a step that divides their differences, or step='row'."
        )
    data = replace(data, spacing=getattr(step, "freqstr", step))
    if not n_gaps:
        return data
    rows = np.full(offsets[-1], -1)
    rows[positions] = np.arange(data.n_steps)
    new = np.flatnonzero(rows < 0)
    before = np.maximum.accumulate(rows)[new]
    marks = origin[before] + (steps[before] + new - positions[before]) * ruler.size
    times = clock.values[clock.ranks].append(ruler.time_at(marks, before))
    source = rows.copy()
    source[new] = data.n_steps + np.arange(len(new))
    columns = {key: taken(column, rows) for key, column in data.columns.items()}
    rows = rows if data.rows is None else np.where(rows < 0, -1, data.rows[rows])
    return replace(data, offsets=offsets, times=times[source], columns=columns, rows=rows)


def _differs(measured: np.ndarray, expected: np.ndarray | float, ruler: Ruler) -> np.ndarray:
    if ruler.marks.dtype.kind != "f" and isinstance(ruler.size, int):
        return measured != expected
    # Floats carry the rounding of their own size, and often that of a file's decimal places.
    rounding = 4 * float(np.spacing(np.abs(ruler.marks).max())) + 1e-3 * ruler.size
    return np.abs(measured - expected) > min(rounding, ruler.size / 4)
