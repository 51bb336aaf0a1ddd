"""Posterior means from the gradient of the log posterior at some draws.

This is for models with many group or smooth effects, where quadrature fails. For a normal
posterior with covariance S, ``z + S @ gradient(z)`` is the mean, wherever z lies. For any other,
the gradient still averages 0, and its product with ``z - mean`` averages minus the identity
(Stein's identities). So the draws are corrected, and right draws need no correction.
"""

from collections.abc import Callable

import numpy as np

from .estimate import Estimate
from .quadrature import Quadrature
from .statement import Statement
from .target import Target, Values

_BATCH, _FEWEST_BATCHES = 200, 3
_MOST_WORK = 500_000_000  # steps x states x states
_WANTED_ERROR, _LARGEST_ERROR = 0.07, 0.15  # in posterior sds
_STEP = 1e-5


class _Coordinates:
    """Those of the statement's blocks, and then each effect over about its posterior sd."""

    def __init__(self, statement: Statement, draws: Values) -> None:
        self.statement, self.outer = statement, Target(statement.blocks, statement.log_likelihood)
        self.information, whole = {}, statement.completed(draws)
        for name, effects in statement.effects.items():
            x = effects.of(whole)
            x = x - x.mean(axis=2, keepdims=True) * effects.is_group  # the intercept takes that up
            prior = np.square(effects.sds(whole)).mean(axis=0)
            self.information[name] = np.fmax(1 / x.var(axis=0) - 1 / prior, 0)

    def _scale(self, name: str, values: Values) -> np.ndarray:
        return (self.statement.effects[name].sds(values) ** -2.0 + self.information[name]) ** -0.5

    def of(self, values: Values) -> np.ndarray:
        whole, parts = self.statement.completed(values), [self.outer.unconstrain(values)]
        for name, effects in self.statement.effects.items():
            parts.append((effects.of(whole) / self._scale(name, whole)).reshape(len(parts[0]), -1))
        return np.hstack(parts)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        (values, total), at = self.outer.constrain(z[:, : self.outer.size]), self.outer.size
        whole = self.statement.with_fixed(values)
        for name, effects in self.statement.effects.items():
            scale = self._scale(name, whole)
            own, at = z[:, at : at + scale[0].size].reshape(scale.shape), at + scale[0].size
            values[name] = whole[name] = effects.as_value(own * scale)
            total = total + effects.log_prior(whole) + np.log(scale).sum(axis=(1, 2, 3))
        return (
            total + self.statement.log_likelihood(values) + self.statement.joint_log_prior(values)
        )


def means_by_gradients(
    statement: Statement, draws: Values, tick: Callable[[], object]
) -> Quadrature:
    """Means and sds, but not of single effects, nor where the gradients vary too widely.

    No other mode is looked for.
    """
    with np.errstate(all="ignore"):
        space = _Coordinates(statement, draws)
        z, m = space.of(draws), space.outer.size
        if len(z) < _BATCH or not np.isfinite(z).all() or not np.ptp(z, axis=0).all():
            return Quadrature({}, 0.0, "the draws are too few, or too alike, to take gradients at")
        values = {k: x for k, x in statement.completed(draws).items() if k not in statement.effects}
        g = np.hstack([x.reshape(len(z), -1) for x in values.values()])
        mean, sd = g.mean(axis=0), g.std(axis=0) * (np.ptp(g, axis=0) > 0)
        centred, moving = z - z.mean(axis=0), sd > 1e-12 * abs(mean)

        # Each direction is the covariance of all coordinates with one whitened outer coordinate.
        scores = (
            np.linalg.svd(centred[:, :m] / centred[:, :m].std(axis=0), False)[0] * len(z) ** 0.5
        )
        directions, loadings = scores.T @ centred / len(z), scores.T @ (g - mean) / len(z)
        order, slopes = np.random.default_rng(0).permutation(len(z)), np.zeros((0, m))
        n_batches = max(_FEWEST_BATCHES, _MOST_WORK // (statement.work * _BATCH * (m + 1)))
        for picks in np.array_split(order, len(z) // _BATCH)[:n_batches]:
            tick()
            points = z[picks, None] + _STEP * np.vstack([0 * directions[:1], directions])
            heights = space.log_density(points.reshape(-1, z.shape[1])).reshape(len(picks), -1)
            slopes = np.vstack([slopes, (heights[:, 1:] - heights[:, :1]) / _STEP])
            used, pulls = order[: len(slopes)], slopes @ loadings
            # Where the posterior is normal, this takes all the noise out of the pulls.
            corrections = (slopes + scores[used]) @ loadings
            error = corrections.std(axis=0) / len(used) ** 0.5
            if (error / sd)[moving].max(initial=0) < _WANTED_ERROR:
                break
        # The variance of the draws over the true one, along each statistic.
        lines = scores[used] @ loadings
        excess = -(lines * (lines + pulls)) / np.square(loadings).sum(axis=0)
        ratio = np.where(moving, 1 + excess.mean(axis=0), 1.0)
        kurtosis = np.where(moving, 3 + excess.var(axis=0) / 2, 3.0)
        found = mean + corrections.mean(axis=0), error, sd / np.sqrt(ratio.clip(1e-4)), kurtosis
    edges = np.cumsum([x[0].size for x in values.values()])[:-1]
    parts = zip(values.items(), *(np.split(x, edges) for x in found), strict=True)
    each = {name: [a.reshape(x.shape[1:]) for a in own] for (name, x), *own in parts}
    vague = np.split(moving & ~(error < _LARGEST_ERROR * sd), edges)
    each = {name: x for (name, x), own in zip(each.items(), vague, strict=True) if not own.any()}
    estimates = {name: Estimate(*x[:2]) for name, x in each.items()}
    return Quadrature(estimates, len(used), None, {k: (x[2], x[3]) for k, x in each.items()})
