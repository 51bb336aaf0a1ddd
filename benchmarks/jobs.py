"""Data that several groups share."""

from pathlib import Path

import numpy as np
import pandas as pd

TRANSITION = np.array([[0.92, 0.05, 0.03], [0.06, 0.88, 0.06], [0.04, 0.08, 0.88]])
EMISSION = {
    kind: np.array([np.roll([first, second, *[rest] * 4], 2 * k) for k in range(3)])
    for kind, (first, second, rest) in {
        "clear": (0.5, 0.3, 0.05),
        "blurred": (0.35, 0.25, 0.1),
        "ragged": (0.5, 0.3, 0.05),
    }.items()
}
MEANS, SPREADS = np.array([-2.0, 0.0, 2.5]), np.array([0.8, 1.0, 1.2])
SLOPES = np.array([[0, 0.8, -0.5], [-0.6, 0, 0.4], [0.3, -0.7, 0]])
CAV_ALLOWED = np.array([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]], bool)


def walk(rng, transition, length, start=0):
    """A path under one matrix, or under one for each step."""
    cumulative = np.broadcast_to(np.cumsum(transition, -1), (length, *np.shape(transition)[-2:]))
    states = [start]
    for rows, u in zip(cumulative, rng.random(length - 1), strict=False):
        states.append(int(rows[states[-1]].searchsorted(u)))
    return np.array(states)


def sequences(kind, length=5000, count=2000):
    """One sequence of `length` steps or, if `kind` is "ragged", `count` of 5 to 25."""
    rng = np.random.default_rng(2)
    if kind == "ragged":
        paths = [walk(rng, TRANSITION, n, rng.integers(3)) for n in rng.integers(5, 26, count)]
    else:
        paths = [walk(rng, TRANSITION, length)]
    if kind == "Normal":
        return [rng.normal(MEANS[path], SPREADS[path]) for path in paths]
    return [(EMISSION[kind].cumsum(1)[x] < rng.random((len(x), 1))).sum(1) for x in paths]


def with_covariate(length=2000):
    rng = np.random.default_rng(2)
    x = rng.normal(size=length)
    weights = TRANSITION * np.exp(SLOPES * x[:, None, None])
    path = walk(rng, weights / weights.sum(-1, keepdims=True), length)
    return pd.DataFrame({"x": x, "y": rng.normal(MEANS[path], SPREADS[path])})


def tracks(subjects=50, steps=500):
    """Steps and turns of animals that rest by night, each more or less."""
    rng, hours, frames = np.random.default_rng(2), np.arange(steps) % 24, []
    for subject in range(subjects):
        daily = np.sin(2 * np.pi * hours / 24)[:, None] * [1.2, -0.8]
        leave = 1 / (1 + np.exp(2 - daily - rng.normal(0, 0.5, 2)))
        rows = np.stack([1 - leave[:, 0], leave[:, 0], leave[:, 1], 1 - leave[:, 1]], 1)
        path = walk(rng, rows.reshape(-1, 2, 2), steps, rng.integers(2))
        step = rng.gamma(np.where(path, 3, 1.5), np.where(path, 1, 0.2))
        angle = rng.vonmises(np.where(path, 0, 2.5), np.where(path, 2, 0.6))
        frames.append(pd.DataFrame({"id": subject, "hour": hours, "step": step, "angle": angle}))
    return pd.concat(frames, ignore_index=True)


def published(name):
    """A public data set kept beside the checkout."""
    return pd.read_csv(Path(__file__).parents[2] / "shared" / "data" / f"{name}.csv")
