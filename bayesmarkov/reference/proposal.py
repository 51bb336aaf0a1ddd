"""Mixtures of warped Student-t densities, and their adaptation to weighted points."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincinv, ndtri, softmax

from .estimate import sobol_points
from .warp import Warp

MAX_COMPONENTS = 12


@dataclass(frozen=True, eq=False)
class Component:
    """A Student-t in the scores of a warp. A guard covers the tails and is never adapted."""

    share: float
    warp: Warp
    centre: np.ndarray
    scatter: np.ndarray
    guard: bool = False
    tails: float = 1.0  # how many times the usual degrees of freedom

    @property
    def freedom(self) -> float:
        # Heavy tails waste more of the points as the dimension grows.
        return self.tails * (6 + len(self.centre) / 2)

    def log_density(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log(share * density) of (B, d) scores up to a constant, and squared distances."""
        root = np.linalg.cholesky(self.scatter)
        white = (x - self.centre) @ np.linalg.inv(root).T
        distance = np.einsum("bi,bi->b", white, white)
        shape = -(self.freedom + len(root)) / 2 * np.log1p(distance / self.freedom)
        return np.log(self.share) - np.log(np.diag(root)).sum() + shape, distance


type Mixture = list[Component]


def draw(mixture: Mixture, n: int, seed: int) -> np.ndarray:
    """Push n scrambled Sobol points through the mixture, giving (n, d)."""
    u = sobol_points(n, len(mixture[0].centre) + 2, seed)
    shares = np.cumsum([part.share for part in mixture])
    choice = np.searchsorted(shares / shares[-1], u[:, 0])
    z = ndtri(u[:, 2:])
    for i, part in enumerate(mixture):
        mine, half = choice == i, part.freedom / 2
        stretch = np.sqrt(half / gammaincinv(half, u[mine, 1:2]))
        x = part.centre + stretch * z[mine] @ np.linalg.cholesky(part.scatter).T
        z[mine] = part.warp.from_scores(x)
    return z


def log_density(mixture: Mixture, z: np.ndarray) -> np.ndarray:
    """Return the (B,) log density of the mixture, up to a constant."""
    return np.logaddexp.reduce(_terms(mixture, _scores(mixture, z))[0], axis=0)


def adapt(mixture: Mixture, z: np.ndarray, weight: np.ndarray) -> Mixture:
    """Refit the mixture to (B, d) points whose weights sum to their effective number."""
    d = z.shape[1]
    useful = weight > 1e-3 * weight.mean()
    z, weight = z[useful], weight[useful]
    scores = _scores(mixture, z)
    guards = [part for part in mixture if part.guard]
    parts = [part for part in mixture if not part.guard]
    available = 1 - sum(part.share for part in guards)

    # New components start at the heaviest points, where the mixture is thinnest, but only as
    # many as there is evidence to fit.
    room = min(MAX_COMPONENTS, 1 + int(weight.sum() / (d * (d + 3)))) - len(parts)
    owner = _terms(mixture, scores)[0].argmax(axis=0)
    for i in np.argsort(-weight)[: np.clip(room, 0, 3)]:
        parent = mixture[owner[i]]
        centre = scores[parent.warp][0][i]
        parts.append(Component(0.1, parent.warp, centre, parent.scatter / 2))

    # Shrinking to the old fit keeps a few heavy points from collapsing a component onto them.
    anchors, inertia = parts, 2.0 * d
    for _ in range(6):
        terms, distances = _terms(parts + guards, scores)
        owned = softmax(terms, axis=0)[: len(parts)] * weight
        shares = owned.sum(axis=1) + 0.002 * weight.sum()
        parts = []
        for old, w, distance, share in zip(anchors, owned, distances, shares, strict=False):
            x = scores[old.warp][0]
            pull = w * (old.freedom + d) / (old.freedom + distance)
            centre = (pull @ x + 2 * old.centre) / (pull.sum() + 2)
            spread = (pull * (x - centre).T) @ (x - centre)
            scatter = (1.1 * spread + inertia * old.scatter) / (w.sum() + inertia)
            share = available * share / shares.sum()
            parts.append(replace(old, share=share, centre=centre, scatter=scatter))
    return parts + guards


def _scores(mixture: Mixture, z: np.ndarray) -> dict[Warp, tuple[np.ndarray, np.ndarray]]:
    return {warp: warp.to_scores(z) for warp in {part.warp for part in mixture}}


def _terms(
    mixture: Mixture, scores: dict[Warp, tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's log density term and squared distance, both (C, B)."""
    terms, distances = zip(*(p.log_density(scores[p.warp][0]) for p in mixture), strict=True)
    return np.array(terms) + [scores[part.warp][1] for part in mixture], np.array(distances)
