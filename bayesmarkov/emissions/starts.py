"""Guesses at which steps belong to the same state, from which the search for modes starts."""

import numpy as np

_MOST_STEPS = 2000
_STRETCH, _FEWEST_STRETCHES, _MOST_STRETCHES = 20, 50, 500
_ODD = 9.0  # median absolute deviations


def random_groups(
    rng: np.random.Generator, features: np.ndarray, codes: np.ndarray, n_states: int
) -> list[np.ndarray] | None:
    """Steps grouped by value, by time or by spread. Step t has ``features[codes[t]]``."""
    steps = np.flatnonzero(codes >= 0)
    if len(steps) < n_states:
        return None
    way = rng.choice(["value", "rank", "time", "spread"], p=[0.35, 0.35, 0.15, 0.15])
    if way in ("time", "spread") and n_states > 1:
        odd = _odd_stretch(features, codes, steps)
        if odd is not None and rng.random() < 0.7:
            return [odd, *(random_groups(rng, features, codes, n_states - 1) or ())]
    if way == "time":
        widest = max(6, min(_MOST_STEPS, len(steps) / n_states))
        width = int(np.exp(rng.uniform(np.log(5), np.log(widest))))
        firsts = rng.integers(max(1, len(steps) - width), size=(n_states,))
        return [steps[first : first + width] for first in firsts]

    if len(steps) > _MOST_STEPS:
        steps = rng.choice(steps, _MOST_STEPS)
    points = features[codes[steps]]
    points = (points - np.median(points, 0)) / np.where(np.ptp(points, axis=0), points.std(0), 1)
    if way == "spread":
        points = np.square(points).sum(1, keepdims=True)
    if way != "value":
        points = np.column_stack([np.sort(x).searchsorted(x) for x in points.T]) / len(points)
    # Centres are seeded as in k-means++.
    distances, chances = np.empty((n_states, len(points))), np.ones(len(points))
    for k in range(n_states):
        centre = points[rng.choice(len(points), p=chances / chances.sum())]
        distances[k] = np.square(points - centre).sum(1)
        chances = distances[: k + 1].min(0) + 1e-12
    nearest = distances.argmin(0)
    return [steps[nearest == k] for k in range(n_states)]


def _odd_stretch(features: np.ndarray, codes: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
    """In long data, a stretch whose level or spread stands out, which chance would seldom pick."""
    if (n := min(len(steps) // _STRETCH, _MOST_STRETCHES)) < _FEWEST_STRETCHES:
        return None
    stretches = steps[(np.arange(n) * (len(steps) // n))[:, None] + np.arange(_STRETCH)]
    x = features[codes[stretches]]
    with np.errstate(all="ignore"):
        traits = np.hstack([np.median(x, 1), np.log(x.std(1))])
        traits = np.abs(traits - np.median(traits, 0))
        oddness = np.nan_to_num(traits / np.median(traits, 0), posinf=0).max(1)
    return stretches[oddness.argmax()] if oddness.max() > _ODD else None


def members(
    rng: np.random.Generator, codes: np.ndarray, groups: list[np.ndarray] | None, n_states: int
) -> list[np.ndarray]:
    """Each group's codes without gaps, with a few strangers if it has too few to estimate from."""
    chosen = [codes[:0]] * n_states if groups is None else [codes[steps] for steps in groups]
    chosen = [own[own >= 0] for own in chosen]
    return [
        own if len(own) >= 5 else np.append(own, rng.choice(codes[codes >= 0], 5)) for own in chosen
    ]
