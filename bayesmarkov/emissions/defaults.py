"""Weak priors that follow the scale of the data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import logit

from ..priors.defaults import Floored, Ties
from ..priors.named import Named

_STEPS_PER_TIE = 16
_LONELY = 5  # interquartile ranges between a value and its nearest neighbour
_MOST_TIES = 100  # each costs as much as one more observation


class Scale(NamedTuple):
    """A function of the observations on which spreads are measured, and its derivative."""

    of: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]


LINEAR = Scale(np.asarray, np.ones_like)
LOG = Scale(np.log, np.reciprocal)
LOGIT = Scale(logit, lambda y: 1 / (y * (1 - y)))


def spread_of(y: np.ndarray) -> float:
    if len(y) < 2 or not np.ptp(y):
        raise ValueError(
            "Default priors follow the spread of the data, but its values are all equal. Give "
            "every parameter of the emission a prior or a value."
        )
    return float(y.std())


def location_prior(y: np.ndarray) -> Named:
    """Twice as wide as the data, and wider if that leaves a value more than 2 sd out."""
    return Named("Normal", (y.mean(), max(2 * spread_of(y), np.abs(y - y.mean()).max() / 2)))


def precision_of_steps(y: np.ndarray) -> float:
    """Roughly 1 over the variance within a state, which neighbouring steps mostly share."""
    gaps = np.abs(np.diff(y))
    return float(np.median(gaps[gaps > 0]) ** -2) if gaps.any() else 1.0


def level_prior(typical: float, logs: np.ndarray) -> Named:
    """For a positive level, given the logs of the data."""
    width = max(1.0, 2 * logs.std(), np.abs(logs - np.log(typical)).max() / 2)
    return Named("LogNormal", (np.log(typical), width))


def floor_of(y: np.ndarray) -> float:
    """One least spread for all states, where they have no one location to set against a tie.

    A state that narrows onto one repeated value has unbounded likelihood. At this spread it
    covers about as many other observations as that value has copies, or a tenth of them.
    """
    distinct, counts = np.unique(y, return_counts=True)
    if len(distinct) < 2:
        return 0.0
    others = np.repeat(distinct, np.where(np.arange(len(counts)) == counts.argmax(), 0, counts))
    span = min(int(counts.max()), len(others) // 10)
    narrowest = (others[span:] - others[: len(others) - span]).min()
    return float(max(narrowest / 2, np.diff(distinct).min() / 4))


def excess_prior(scale: float) -> Named:
    """Flat towards 0, with a power tail: in either direction it weighs as a few observations."""
    return Named("HalfStudentT", (3.0, scale))


def spread_prior(y: np.ndarray, typical: float) -> Floored:
    """For a spread of about `typical`, over a floor that the ties in `y` set for all states."""
    spread_of(y)
    return Floored(excess_prior(typical), min(floor_of(y), typical / 2))


def held_spread_prior(
    y: np.ndarray, power: float = 1.0, typical: float | None = None, scale: Scale = LINEAR
) -> Floored:
    """For a parameter that is the `power` of a state's spread on `scale`.

    The floor is a quarter of the resolution: rounded data cannot show a smaller spread.
    """
    x = scale.of(y)
    spread = spread_of(x)
    if typical is None:
        typical = max(spread, np.abs(x - x.mean()).max() / 4)  # a wide state may be rare
    points, firsts, counts = np.unique(x, return_index=True, return_counts=True)
    floor = float(min(np.diff(points).min() / 4, typical / 2))
    at, widths = _tie_widths(points, counts, floor)
    values = y[firsts[at]].astype(float)
    powers, slopes = _powers(counts[at]), scale.slope(values)
    ties = Ties(values=values, counts=counts[at], widths=widths, slopes=slopes, powers=powers)
    return Floored(excess_prior(typical), floor, power, ties if len(at) else None)


def without_lone_values(prior: Floored) -> Floored:
    """For heavy tails, which reach far values from a narrow state."""
    if prior.ties is None:
        return prior
    kept = prior.ties["counts"] > 2
    ties = cast(Ties, {key: np.asarray(x)[kept] for key, x in prior.ties.items()})
    return replace(prior, ties=ties if kept.any() else None)


def joined_ties(parts: Iterable[Mapping[str, Any]]) -> Ties | None:
    if not (each := list(parts)):
        return None
    return cast(Ties, {key: np.concatenate([x[key] for x in each]) for key in each[0]})


def stacked(priors: list[Any]) -> Named | Floored:
    """One prior for the dimensions of a vector, from that of each."""
    if all(isinstance(x, Floored) for x in priors):
        ties = (
            x.ties | {"columns": np.full(len(x.ties["values"]), j)}
            for j, x in enumerate(priors)
            if x.ties
        )
        excess = cast(Named, stacked([x.excess for x in priors]))
        floors = np.array([x.floor for x in priors])
        return Floored(excess, floors, priors[0].power, joined_ties(ties))
    if not all(isinstance(x, Named) and x.name == priors[0].name for x in priors):
        raise ValueError("The default priors of all dimensions must be of one common kind.")
    return Named(priors[0].name, tuple(np.transpose([prior.arguments for prior in priors])))


def vector_ties(y: np.ndarray, spreads: list[Floored]) -> Ties | None:
    """The ties of each column's prior, with some of the complete rows of `y` that have them."""
    y, parts = y[~np.isnan(y).any(1)], []
    each = max(1, 2 * _MOST_TIES // max(1, sum(len(x.ties["values"]) for x in spreads if x.ties)))
    for column, ties in enumerate(x.ties for x in spreads):
        for value, width in zip(ties["values"], ties["widths"], strict=True) if ties else ():
            if len(copies := np.flatnonzero(y[:, column] == value)):
                part = _at_some(copies, min(each, _STEPS_PER_TIE), y[:, column], y, width)
                parts.append(part | {"columns": np.full(len(part["values"]), column)})
    return joined_ties(parts)


def _at_some(copies: np.ndarray, most: int, y: np.ndarray, terms: np.ndarray, width: float) -> Ties:
    """A few of the steps `copies`, standing for all."""
    steps = copies[:: -(-len(copies) // most)]
    ones = np.ones(len(steps))
    counts = ones * len(copies) / len(steps)
    ties = Ties(
        values=y[steps],
        counts=counts,
        widths=ones * width,
        slopes=ones,
        powers=ones * _powers(len(copies)),
    )
    return ties | {"terms": terms[steps]}


def _powers(copies: np.ndarray | int) -> np.ndarray:
    """A steep term spares wider states, but a state of one value would diverge against it."""
    return np.where(np.greater(copies, 2), 3.0, 1.0)


def noise_prior(y: np.ndarray, x: np.ndarray, lags: int, noise: float) -> Floored:
    """For the spread about a line in the terms `x`, whose last columns are the `lags` of `y`.

    A line may pass through only some copies of a tie, so several of their steps stand for it.
    """
    prior = held_spread_prior(y, typical=noise)
    tied = [(y, prior.ties)]
    # A series that sticks at a value repeats its differences.
    if lags and np.ptp(changes := y - x[:, -lags]):
        tied.append((changes, held_spread_prior(changes, typical=noise).ties))
    parts = []
    for series, ties in tied:
        for value, width in zip(ties["values"], ties["widths"], strict=True) if ties else ():
            if width > 2 * prior.floor:
                copies = np.flatnonzero(series == value)
                parts.append(_at_some(copies, _STEPS_PER_TIE, y, x, min(width, noise / 2)))
    return Floored(prior.excess, prior.floor, ties=joined_ties(parts))


def _tie_widths(
    points: np.ndarray, counts: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the commonest `points` that need more than `floor`, and what they need."""
    # Rounding is coarser in some places than others on a log scale.
    gaps = np.pad(np.diff(points), 2, constant_values=np.inf)
    widths = np.lib.stride_tricks.sliding_window_view(gaps, 4).min(1) / 4
    beside = np.pad(counts, 1)
    heaped = counts > 2 * np.maximum(beside[:-2], beside[2:])
    for i in np.flatnonzero(heaped & (counts > 2))[: 100 * _MOST_TIES]:
        heaped[i] = not is_rounded_peak(points, counts, i, 4 * floor)
    at = np.flatnonzero((counts > 2) & (heaped | (widths > 2 * floor)))
    at = at[np.argsort(-counts[at], kind="stable")[:_MOST_TIES]]
    for i in at[heaped[at]]:
        widths[i] = max(widths[i], _heap_width(points, counts, i))
    # A state on one far value has an unbounded likelihood too. With a second value it would be at
    # least half their distance wide.
    quartiles = points[counts.cumsum().searchsorted(counts.sum() * np.array([0.25, 0.75]))]
    apart, middle = np.minimum(gaps[1:-2], gaps[2:-1]), np.ptp(quartiles)
    lone = np.flatnonzero((counts <= 2) & (apart > _LONELY * middle) & (middle > 0))[:_MOST_TIES]
    widths[lone], at = apart[lone] / 2, np.append(at, lone)
    at = at[widths[at] > 2 * floor]
    return at, widths[at]


def is_rounded_peak(points: np.ndarray, counts: np.ndarray, i: int, resolution: float) -> bool:
    """Whether ``points[i]`` is only the middle of a state that is narrow beside the rounding.

    Then it has neighbours on both sides, and on one at least they fall off at once.
    """
    near = slice(max(i - 2, 0), i + 3)
    places = np.round((points[near] - points[i]) / resolution, 1)
    beside, beyond = (np.array([counts[near][places == x].sum() for x in (-n, n)]) for n in (1, 2))
    falls = beside - beyond > 2.5 * np.sqrt(beside + beyond)
    return bool(beside.min() >= max(2, 0.01 * counts[i]) and falls.any())


def _heap_width(points: np.ndarray, counts: np.ndarray, i: int) -> float:
    """Half the distance within which ``points[i]`` has as many neighbours as copies.

    At that spread a state gains little from the copies. The count stops at a quarter of the other
    observations, or where they thin out, so that it does not run on into another state.
    """
    wanted = max(1, min(counts[i], (counts.sum() - counts[i]) // 4))
    near = np.r_[max(0, i - wanted) : i, i + 1 : min(len(points), i + 1 + wanted)]
    near = near[np.argsort(np.abs(points[near] - points[i]), kind="stable")]
    distances, covered = np.abs(points[near] - points[i]), counts[near].cumsum()
    # Two standard errors are taken off, since a few neighbours can be close by chance.
    densest = np.maximum.accumulate((covered - 2 * np.sqrt(covered)) / distances)
    reached = (covered - counts[near] < wanted) & (covered / distances > densest / 4)
    reach = distances[np.logical_and.accumulate(reached)][-1]
    # A heap that stands apart from its neighbours is a state of its own, and may be narrow.
    return float(reach / 2 * (1 - distances[0] / reach) ** 2)
