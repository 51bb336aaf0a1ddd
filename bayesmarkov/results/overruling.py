"""Whether a prior holds the posterior away from values that the data clearly prefers.

The measure is the deviance: twice the log-likelihood that the posterior gives up against the
maximum. Where the prior suits the data, it is at most about chi-square: with as many degrees of
freedom as there are parameters, or with one for a single entry.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..priors.parameter import Values
from ..queries.posterior import Posterior
from .maximum import entry_name
from .tallies import Tally, tallies

_FALSE_ALARMS = 1e-4
_FAR = 4.0  # in posterior standard deviations
_MOST_STEPS, _DRAWS_TRIED, _ENTRIES_TRIED = 60, 16, 4


class _Conflict(NamedTuple):
    deviance: float
    name: str  # with `at`, the entry that is held furthest
    at: tuple[int, ...]
    estimate: float


def prior_conflicts(posterior: Posterior) -> list[str]:
    """A sentence if a prior is overruling the data. A likelihood with no maximum gives none."""
    model, conflict = posterior.model, None
    if not model.unknowns or any(parameter.is_conditional for parameter in model.unknowns):
        return []
    if (counted := tallies(posterior.likelihood)) is not None:
        conflict = _of_counts(counted, posterior.values)
    else:
        # A user's family may fail outside its prior's range, and the draws still need a diagnosis.
        with suppress(ValueError, ArithmeticError, NotImplementedError), np.errstate(all="ignore"):
            conflict = _of_climb(posterior)
    if conflict is None:
        return []
    draws = np.moveaxis(posterior.values[conflict.name], 0, -1)[conflict.at]
    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
    digits = 3  # or as many as tell the two apart
    while digits < 9 and f"{conflict.estimate:.{digits - 1}g}" == f"{median:.{digits - 1}g}":
        digits += 1
    return [
        f"A prior is overruling the data: the likelihood puts "
        f"{entry_name(model, conflict.name, conflict.at)} at {conflict.estimate:.{digits}g}, but "
        f"the posterior at {median:.{digits}g} (95%: {low:.{digits}g} to {high:.{digits}g}), and "
        f"gives up {conflict.deviance / 2:,.0f} in log-likelihood. Unless you mean that, see "
        "fit.priors and fit.maximum_likelihood(), and state a weaker prior."
    ]


def _largest(array: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(array.argmax(), array.shape)))


def _limits(n_parameters: int) -> tuple[float, float]:
    """The largest deviance that chance explains: in all, and for the worst single entry."""
    n = max(n_parameters, 1)
    return float(chdtri(n, _FALSE_ALARMS)), float(chdtri(1, _FALSE_ALARMS / n))


def _of_counts(counted: list[Tally], draws: Values) -> _Conflict | None:
    total, entries = 0.0, []
    for tally in counted:
        own, each = tally.deviances(tally.posterior_mean(draws))
        total += own
        entries.append((each.max(), tally, _largest(each)))
    worst, tally, at = max(entries, key=lambda entry: entry[0])
    in_all, singly = _limits(sum(int(x.freedom[x.exposure > 0].sum()) for x in counted))
    if total <= in_all and worst <= singly:
        return None
    return _Conflict(total, tally.name, at, tally.estimate()[at])


def _of_climb(posterior: Posterior) -> _Conflict | None:
    from ..sampling.ascent import Ascent, Collapse

    ascent = Ascent(posterior.likelihood, posterior.values)
    surface, (in_all, singly) = ascent.surface, _limits(ascent.chart.n_parameters)
    try:
        # Between modes the centre is a poor fit, and a draw is the better start.
        centre, draw = surface(ascent.centre), surface(ascent.positions[-1])
        start = max(centre, draw, key=lambda point: point.height)
        peak = ascent.nearest_peak(start.position, _MOST_STEPS)
    except Collapse:
        return None
    if not 2 * (peak.height - start.height) > min(in_all, singly) or ascent.is_spurious(peak):
        return None
    best = max(start.height, *(surface(x).height for x in ascent.some_draws(_DRAWS_TRIED)))
    deviance = 2 * (peak.height - best)

    # What one coordinate gains by itself, on its way from the posterior to the peak.
    way = np.where(ascent.chart.squared, np.abs(peak.position), peak.position) - start.position
    distances = np.abs(way) / ascent.scale
    moves = [
        (surface(start.position + share * way * (np.arange(len(way)) == i)), i)
        for i in np.argsort(-distances)[:_ENTRIES_TRIED]
        for share in (1.0, 0.3)
    ]
    moved, i = max(moves, key=lambda move: (distances[move[1]] > _FAR / 2, move[0].height))
    alone = min(deviance, 2 * (moved.height - start.height))
    if deviance <= in_all and not (alone > singly and distances[i] > _FAR):
        return None
    name = str(ascent.chart.names[i])
    before, after, found = (ascent.values(x.position)[name] for x in (start, moved, peak))
    change = np.minimum(np.abs(after - before), np.abs(found - before))
    spread = ascent.draws[name].std(0) + 1e-9 * np.abs(before) + 1e-100
    at = _largest(change / spread)
    return _Conflict(deviance, name, at, found[at])
