"""Class scores from absorption probabilities, which a long walk flattens towards their means."""

import numpy as np


def balanced(chances: np.ndarray, labelled: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Scores (n, classes), up to a factor a row, if the classes have the proportions `shares`.

    A walk that forgets its start gives about ``mean + memory * (p - share)`` to a point whose
    true class probability is p. Each column is divided by the value it has where all classes
    tie, at p = 1 / classes. With equal shares that is its mean.
    """
    found = chances.any(1)
    means = chances[found].mean(0)
    imbalance = 1 - shares.min() / shares.max()
    if imbalance == 0:
        return chances / means
    # The memory is a column's spread over the spread it would have if it held only 0 and 1.
    # Labelled points remember everything.
    free = chances[found & ~labelled]
    spread = free.std(0) / np.sqrt(shares * (1 - shares)) if len(free) else 0.0
    memory = (labelled.sum() + len(free) * spread) / found.sum()
    even = 1 / len(shares)
    # The bound keeps a common class's tie positive: its column is never scaled past its share.
    ties = np.maximum(means + memory * (even - shares), means * np.minimum(even / shares, 1))
    scores = chances / ties
    # Flat scores would still give a rare class nearly 1 / classes everywhere. A power changes no
    # point's class, and brings the average point's odds to the shares'. It fades out as the
    # shares become equal.
    power = 1 + imbalance * max(np.log(shares).std() / np.log(means / ties).std() - 1, 0)
    scores[found] /= scores[found].max(1, keepdims=True)
    return scores**power
