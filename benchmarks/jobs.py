"""Simulated data that several groups share."""

import numpy as np

STANDARD_TRANSITION = np.array([[0.92, 0.05, 0.03], [0.06, 0.88, 0.06], [0.04, 0.08, 0.88]])
STANDARD_EMISSION = {
    kind: np.array([np.roll([first, second, *[rest] * 4], 2 * k) for k in range(3)])
    for kind, (first, second, rest) in {
        "clear": (0.5, 0.3, 0.05),
        "blurred": (0.35, 0.25, 0.1),
    }.items()
}


def walk(rng, transition, length):
    cumulative, states = np.cumsum(transition, axis=1), [0]
    for u in rng.random(length - 1):
        states.append(int(cumulative[states[-1]].searchsorted(u)))
    return np.array(states)


def standard_symbols(kind, length=5000):
    rng = np.random.default_rng(2)
    cumulative = STANDARD_EMISSION[kind].cumsum(1)[walk(rng, STANDARD_TRANSITION, length)]
    return (cumulative < rng.random((length, 1))).sum(1)
