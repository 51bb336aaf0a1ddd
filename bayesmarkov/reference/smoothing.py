"""The forward-backward algorithm, in log space and as textbooks state it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax


class Smoothing(NamedTuple):
    """The log-likelihood, (T, K) state probabilities and (K, K) expected numbers of moves."""

    log_likelihood: float
    filtered: np.ndarray
    smoothed: np.ndarray
    transition_counts: np.ndarray


def forward_backward(
    initial: ArrayLike, transition: ArrayLike, log_emission: ArrayLike
) -> Smoothing:
    """Filter and smooth one sequence.

    Parameters
    ----------
    initial : (K,) array
    transition : (K, K) or (T - 1, K, K) array
        Rows are origins.
    log_emission : (T, K) array
        A gap is a row of zeros.

    Returns
    -------
    Smoothing
        For impossible data the log-likelihood is -inf, and whatever conditions on the impossible
        step is NaN.

    Examples
    --------
    >>> log_emission = np.log([[0.8, 0.3], [0.2, 0.7], [0.2, 0.7]])
    >>> result = forward_backward([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], log_emission)
    >>> result.smoothed[:, 0].round(4).tolist()
    [0.4014, 0.2249, 0.2136]
    """
    log_emission = np.asarray(log_emission, dtype=float)
    if log_emission.ndim != 2 or not log_emission.size:
        raise ValueError("log_emission must have shape (T, K), with at least one step")
    T, K = log_emission.shape
    with np.errstate(divide="ignore", invalid="ignore"):
        log_move = np.broadcast_to(np.log(transition), (T - 1, K, K))
        forward, backward = np.zeros((2, T, K))
        forward[0] = np.log(initial) + log_emission[0]
        for t in range(1, T):
            paths = forward[t - 1, :, None] + log_move[t - 1]
            forward[t] = np.logaddexp.reduce(paths, axis=0) + log_emission[t]
        for t in range(T - 2, -1, -1):
            paths = log_move[t] + log_emission[t + 1] + backward[t + 1]
            backward[t] = np.logaddexp.reduce(paths, axis=1)
        total = float(np.logaddexp.reduce(forward[-1]))
        pairs = forward[:-1, :, None] + log_move + (log_emission + backward)[1:, None, :]
        return Smoothing(
            total,
            softmax(forward, axis=1),
            softmax(forward + backward, axis=1),
            softmax(pairs, axis=(1, 2)).sum(axis=0),
        )
