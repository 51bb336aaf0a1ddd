"""Hidden states that describe no regime: empty, on an outlier, or on a repeated value."""

from dataclasses import replace

import numpy as np

from ..data import Sequences
from ..emissions.channel import Channel
from ..emissions.defaults import is_rounded_peak
from ..queries.posterior import Posterior

_DRAWS, _MOST_WORK = 40, 20_000_000  # draws x steps
_FEW_STEPS, _FEWEST_STEPS_IN_ALL = 3.5, 30
_MOST_ROWS_NAMED = 3


def misused_states(posterior: Posterior) -> list[str]:
    """A sentence for each such state, with its rows and what to do."""
    model = posterior.model
    if not model.emissions or not model.unknowns or len(model.states) < 2:
        return []
    data, quiet = posterior.data, replace(posterior, progressbar=False)
    stream = quiet.thinned(int(np.clip(_MOST_WORK // data.n_steps, 2, _DRAWS))).stream
    chances = model.space.summed(stream.smoothed())[posterior.encoded.scored]
    steps, weights = np.flatnonzero(posterior.encoded.scored), data.step_weights
    counts = np.ones(len(steps)) if weights is None else weights[steps]
    if len(steps) < _FEWEST_STEPS_IN_ALL:
        return []
    learned = {p.name for p in model.unknowns}
    channels = [x for x in model.emissions if any(p.name in learned for p in x.parameters)]
    found = []
    for state, own in zip(model.states, chances.T, strict=True):
        held = steps[own > 0.5]
        if own @ counts < _FEW_STEPS and not len(held):
            found.append(
                f"State {state!r} is nearly empty: it explains {own @ counts:.1f} of "
                f"{counts.sum():,.0f} steps, so the data says little about it. Fit one state fewer."
            )
        elif channels and (own @ counts < _FEW_STEPS or _are_scattered(held, len(steps), weights)):
            what = "one outlier" if len(held) == 1 else "a few outliers, the first of them"
            found.append(
                f"State {state!r} sits on {what}, {_value(channels[0], data, held[0])}, at "
                f"{_rows(data, held)}. Correct the data there, make it a gap, or use a family with "
                "heavier tails, such as StudentT."
            )
        elif len(held):
            repeats = (
                _repeats(x, data, held) for x in channels if not (x.discrete or x.has_masses)
            )
            found += [f"State {state!r} {words}" for words in filter(None, repeats)][:1]
    return found


def _are_scattered(held: np.ndarray, n_steps: int, weights: np.ndarray | None) -> bool:
    count = len(held) if weights is None else weights[held].sum()
    return 0 < count <= min(10, n_steps / 50) and bool((np.diff(held) > 1).all())


def _repeats(channel: Channel, data: Sequences, held: np.ndarray) -> str | None:
    """Words on the value that most of the steps `held` have, in one dimension or more."""
    y = channel.recorded(data)[held].reshape(len(held), -1)
    commonest, counts = np.transpose([_commonest(x) for x in y.T])
    if counts.max() < max(4, 0.6 * len(held)):
        return None
    points, copies = np.unique(y[:, counts.argmax()], return_counts=True)
    if len(points) > 2 and is_rounded_peak(
        points, copies, int(copies.argmax()), np.diff(points).min()
    ):
        return None
    rows = held[y[:, counts.argmax()] == commonest[counts.argmax()]]
    subject = data.subject(channel.key)
    return (
        f"sits on a repeated value: {len(rows):,} of its {len(held):,} steps have "
        f"{commonest[counts.argmax()]:g} in {'a dimension of ' * channel.vector}"
        f"{'the data' if subject == 'data' else subject}, at {_rows(data, rows)}. "
        "Its spread then comes from its prior. If those stand for no measurement, as on holidays, "
        "drop the rows or make them gaps. If they are real, add a state for the regimes that you "
        "meant."
    )


def _commonest(y: np.ndarray) -> tuple[float, int]:
    values, counts = np.unique(y, return_counts=True, equal_nan=False)
    return values[counts.argmax()], int(counts.max())


def _rows(data: Sequences, steps: np.ndarray) -> str:
    more = len(steps) - _MOST_ROWS_NAMED
    return ", ".join(map(data.row, steps[:_MOST_ROWS_NAMED])) + f" and {more:,} more" * (more > 0)


def _value(channel: Channel, data: Sequences, step: int) -> str:
    y = channel.recorded(data)[step]
    if channel.labels is not None and not np.isnan(y):
        return repr(channel.labels[int(y)])
    return ", ".join(f"{x:g}" for x in np.ravel(y))
