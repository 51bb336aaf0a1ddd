"""The effects of a smooth or a group: normal, given their sds and correlations."""

from typing import NamedTuple

import numpy as np

from ..target import Values


class Effects(NamedTuple):
    """Each of the `sets` of cells has `size` effects for every level. Names begin with `start`."""

    start: str
    sets: list[np.ndarray]
    size: int
    is_group: bool

    def placed(self, x: np.ndarray) -> np.ndarray:
        """From (B, sets, m, n) to (B, *cells, m, n)."""
        return np.einsum("bsmn,s...->b...mn", x, np.array(self.sets, float))

    def picked(self, x: np.ndarray, inner: int = 2) -> np.ndarray:
        firsts = (np.argwhere(mask)[0] for mask in self.sets)
        return np.stack([x[..., *at, *[slice(None)] * inner] for at in firsts], axis=-1 - inner)

    def of(self, values: Values) -> np.ndarray:
        """(B, sets, level, effect)."""
        x = values[f"{self.start}_effects"]
        return self.picked(x if self.size > 1 else x[..., None])

    def as_value(self, effects: np.ndarray) -> np.ndarray:
        return self.placed(effects) if self.size > 1 else self.placed(effects)[..., 0]

    def sds(self, values: Values) -> np.ndarray:
        """(B, sets, 1, effect)."""
        sd = values[f"{self.start}_sd"]
        return self.picked(sd if self.size > 1 else sd[..., None], 1)[:, :, None]

    def log_prior(self, values: Values) -> np.ndarray:
        """(B,), but for a constant."""
        scores = self.of(values) / (sds := self.sds(values))
        squares, logs = scores**2, 2 * np.log(sds).sum(axis=(2, 3))
        if self.size > 1:
            correlation = self.picked(values[f"{self.start}_correlation"])
            squares = scores * np.linalg.solve(correlation, scores.mT).mT
            logs = logs + np.linalg.slogdet(correlation)[1]
        return -(squares.sum(axis=(2, 3)) + scores.shape[2] * logs).sum(axis=1) / 2
