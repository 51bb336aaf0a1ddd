"""Posterior means by importance-weighted Sobol points around the modes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from . import proposal
from .blocks import Block
from .estimate import Estimate
from .modes import HOPELESS, Mode, climb, precision
from .proposal import Component, Mixture
from .target import BATCH, Target, Values
from .warp import mode_warp, prior_warp, sample_warp

type Symmetries = Sequence[Callable[[Values], Values]]
type Spreads = Mapping[str, tuple[np.ndarray, np.ndarray]]

SMALL_BATCH = 1024
MAX_PARAMETERS = 150
MAX_MODES = 10
MAX_ADAPTATIONS = 8
MAX_BATCHES = 8
WANTED_SIZE = 2500
MIN_SIZE = 400
MAX_WEIGHT = 0.02
MAX_TAIL_INDEX = 0.7
GOOD_FIT = 0.5
FLATTENING = 0.6
# An irregular posterior can hide a little mass where no point lands, which the weights cannot
# show. Its errors get this allowance, in posterior standard deviations.
UNSEEN = 0.03


class Quadrature(NamedTuple):
    """Posterior means, the effective number of points behind them, and any reason for doubt.

    `spreads` has each statistic's posterior sd and kurtosis.
    """

    estimates: dict[str, Estimate]
    effective_size: float
    problem: str | None
    spreads: Spreads = MappingProxyType({})


def posterior_means(
    blocks: Mapping[str, Block],
    log_likelihood: Callable[[Values], np.ndarray],
    starts: Sequence[Values],
    statistics: Callable[[Values], Values] | None = None,
    symmetries: Symmetries = (),
    canonical: Callable[[Values], Values] | None = None,
) -> Quadrature:
    """Integrate statistics over a posterior, deterministically and with standard errors.

    A mixture of Student-t densities is laid over the modes and adapted while that pays. The
    answer comes from fresh points, so that choosing the mixture cannot flatter its error. As with
    any local method, a distant mode that no start leads to can be missed unnoticed.

    Parameters
    ----------
    blocks : dict of Block
        The priors, with at most `MAX_PARAMETERS` coordinates in all.
    log_likelihood : callable
        Maps a dict of (B, *shape) values to (B,). NaN counts as impossible.
    starts : list of dict
        Unbatched values from which to look for modes. They may be poor; a few draws from the
        prior are always added.
    statistics : callable, optional
        Maps batched values to a dict of (B, ...) quantities to average; by default the values.
    symmetries : list of callable
        Every relabelling of batched values, other than the identity, that leaves the prior, the
        likelihood and ``statistics`` unchanged.
    canonical : callable, optional
        In place of ``symmetries``, where they are too many: maps all relabellings of batched values
        to the same one. Only values that it leaves unchanged are then integrated over.

    Returns
    -------
    Quadrature
        Trust it only if ``problem`` is None. ``estimates`` is empty if nothing was integrated.

    Examples
    --------
    >>> from bayesmarkov.reference import Rows
    >>> result = posterior_means({"p": Rows([1, 1])}, lambda v: np.log(v["p"]) @ [7, 1], [])
    >>> result.estimates["p"].mean.round(2).tolist(), result.problem
    ([0.8, 0.2], None)
    """
    target = Target(blocks, log_likelihood)
    if target.size > MAX_PARAMETERS:
        return _refusal(
            f"the model has {target.size} free parameters, and quadrature is limited to "
            f"{MAX_PARAMETERS}"
        )
    # Searches and heavy tails visit extreme points on purpose; those get zero weight.
    with np.errstate(all="ignore"):
        if target.size:
            mixture = _first_mixture(target, starts, symmetries, canonical)
            if canonical:
                target = Target(blocks, partial(_if_canonical, log_likelihood, canonical))
            if isinstance(mixture, str):
                return _refusal(mixture)
            adapted = _adapted(target, mixture, symmetries)
            allowance = 0.0 if adapted is mixture else UNSEEN
            z, weight = _final_points(target, adapted, symmetries)
        else:
            z, allowance = np.zeros((1, 0)), 0.0
            weight = np.isfinite(target.log_density(z)).astype(float)
        if not weight.any():
            return _refusal("the data are impossible at every point tried")
        estimates, spreads = _averages(target, statistics or dict, z, weight, allowance)

    return _judged(estimates, spreads, weight, MIN_SIZE if target.size else 0)


def means_near(
    blocks: Mapping[str, Block],
    log_likelihood: Callable[[Values], np.ndarray],
    draws: Values,
    statistics: Callable[[Values], Values],
    canonical: Callable[[Values], Values],
) -> Quadrature:
    """Integrate as `posterior_means` does, but with few points, laid around some `draws`.

    This is for likelihoods that are costly, and so nearly normal. The draws only shape the
    proposal: if they are wrong, the weights either correct that or collapse. No other mode is
    looked for.
    """
    target = Target(blocks, partial(_if_canonical, log_likelihood, canonical))
    with np.errstate(all="ignore"):
        z = target.unconstrain(draws)
        z = z[np.isfinite(z).all(axis=1)]
        if len(z) < 5 * target.size or not np.ptp(z, axis=0).all():
            return _refusal("the draws are too few, or too alike, to lay points around")
        warp = sample_warp(z)
        correlation = np.atleast_2d(np.corrcoef(warp.to_scores(z)[0].T)) + 1e-9 * np.eye(
            target.size
        )
        mixture = [
            Component(share, warp, np.zeros(target.size), width * correlation, tails=4.0)
            for share, width in ((0.95, 1.0), (0.05, 1.5))
        ]
        batches = []
        for seed in range(MAX_BATCHES):
            batches.append(_weighted_points(target, mixture, (), SMALL_BATCH, seed))
            weight = _normalised(np.hstack([log_weight for _, log_weight in batches]))
            size = _effective_size(weight)
            if size >= MIN_SIZE or size < 0.03 * len(weight):
                break
        if not weight.any():
            return _refusal("the data are impossible at every point tried")
        estimates, spreads = _averages(
            target, statistics, np.vstack([z for z, _ in batches]), weight, 0.0
        )
    return _judged(estimates, spreads, weight, MIN_SIZE)


def _judged(
    estimates: dict[str, Estimate], spreads: Spreads, weight: np.ndarray, least: int
) -> Quadrature:
    """With the reason for any doubt. A model with no unknowns needs `least` = 0 points."""
    size, problem = _effective_size(weight), None
    if not all(np.isfinite(estimate).all() for estimate in estimates.values()):
        problem = "a statistic is not finite at some points of the posterior"
    elif not least:
        size = np.inf
    elif size < MIN_SIZE:
        problem = (
            f"the quadrature weights collapsed (effective size {size:.0f}, where {MIN_SIZE} is "
            "needed): the posterior is too irregular, as when states are weakly identified"
        )
    elif weight.max() > MAX_WEIGHT or _tail_index(weight) > MAX_TAIL_INDEX:
        problem = (
            f"the quadrature weights have a heavy tail (index {_tail_index(weight):.2f}, largest "
            f"weight {weight.max():.1%}), so part of the posterior is poorly covered"
        )
    return Quadrature(estimates, size, problem, spreads)


def _if_canonical(
    log_likelihood: Callable[[Values], np.ndarray],
    canonical: Callable[[Values], Values],
    values: Values,
) -> np.ndarray:
    moved = [(x != values[k]).reshape(len(x), -1).any(axis=1) for k, x in canonical(values).items()]
    kept = ~np.any(moved, axis=0)
    result = np.full(len(kept), -np.inf)
    if kept.any():
        result[kept] = log_likelihood({name: x[kept] for name, x in values.items()})
    return result


def _refusal(problem: str) -> Quadrature:
    return Quadrature({}, 0.0, problem)


def _first_mixture(
    target: Target,
    starts: Sequence[Values],
    symmetries: Symmetries,
    canonical: Callable[[Values], Values] | None,
) -> Mixture | str:
    """Return a component for each distinct competitive mode and the guards, or why not."""
    d = target.size
    centre = climb(target.log_prior, np.zeros((1, d)))
    if not centre:
        return "the prior density is zero at the origin of its coordinates"
    prior = Component(0.05, prior_warp(target.log_prior, centre[0]), np.zeros(d), np.eye(d), True)
    scouts = proposal.draw([prior], 256, seed=0)
    points = scouts[np.argsort(-target.log_density(scouts))[:4]]
    if starts:
        given = np.array([target.unconstrain(start) for start in starts])
        # A start on a boundary has no gradient to leave by, so it is pulled in.
        given = np.where(np.isfinite(given), given, centre[0].point)
        given = np.where(abs(given) > 600, np.sign(given) * 10, given)
        points = np.vstack([given, points])
    modes = climb(target.log_density, points)
    if not modes:
        return "the data are impossible at every starting point"

    if canonical:
        tops = np.array([mode.point for mode in modes if mode.height > modes[0].height - HOPELESS])
        modes = climb(target.log_density, target.unconstrain(canonical(target.constrain(tops)[0])))

    kept: list[tuple[Mode, np.ndarray]] = []
    for mode in modes:
        if mode.height < modes[0].height - HOPELESS:
            break
        values = target.constrain(mode.point[None])[0]
        copies = np.vstack([mode.point, *(target.unconstrain(g(values)) for g in symmetries)])
        gaps = [(copies - other.point, matrix) for other, matrix in kept]
        if any(((gap @ matrix) * gap).sum(axis=1).min() < 1 for gap, matrix in gaps):
            continue
        if len(kept) == MAX_MODES:
            return f"the posterior has more than {MAX_MODES} competitive modes"
        matrix = precision(target.log_density, mode)
        if matrix is None:
            return "the Hessian at a posterior mode is unusable: the density is not smooth there"
        kept.append((mode, matrix))

    masses = softmax([mode.height - np.linalg.slogdet(matrix)[1] / 2 for mode, matrix in kept])
    shares = (masses + 0.02) / (masses + 0.02).sum()
    mixture = [prior]
    for (mode, matrix), share in zip(kept, shares, strict=True):
        warp = mode_warp(target.log_density, target.log_prior, mode, matrix)
        covariance = np.linalg.inv(matrix)
        sd = np.sqrt(np.diag(covariance))
        correlation = covariance / np.outer(sd, sd)
        mixture.append(Component(0.85 * share, warp, np.zeros(d), correlation))
        mixture.append(Component(0.1 * share, warp, np.zeros(d), 2 * correlation, guard=True))
    return mixture


def _weighted_points(
    target: Target, mixture: Mixture, symmetries: Symmetries, n: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, d) points and their log weights against the symmetrised mixture.

    Invariant statistics cannot tell a point from its copies, so drawing from the mixture is as
    good as drawing from its average over relabellings. The weighted points then favour the copy
    that the mixture sits on, which is the folding that adaptation needs.
    """
    z = proposal.draw(mixture, n, seed)
    values, log_prior = target.constrain(z)
    likelihood = target.log_density(z) - log_prior
    # Density relative to the prior needs no Jacobian under relabelling.
    cover = proposal.log_density(mixture, z) - log_prior

    def cover_of(copies: Values) -> np.ndarray:
        points = target.unconstrain(copies)
        return proposal.log_density(mixture, points) - target.log_prior(points)

    # Most of K! copies are usually too far away to matter. The heaviest points, which lie
    # furthest out, and a sample of the rest tell which.
    ranked = np.argsort(cover - likelihood)
    probes = np.concatenate([ranked[:128], ranked[128 :: n // 128]])
    sample = {name: value[probes] for name, value in values.items()}
    own, importance = cover[probes], np.nan_to_num(likelihood - cover, nan=-np.inf)[probes]
    importance -= importance[127]
    for relabel in symmetries:
        effect = np.minimum(cover_of(relabel(sample)) - own, 0) + np.minimum(importance, 0)
        if not np.all(effect < np.log(1e-3)):
            cover = np.logaddexp(cover, cover_of(relabel(values)))
    log_weight = likelihood - cover
    return z, np.where(np.isfinite(log_weight), log_weight, -np.inf)


def _normalised(log_weight: np.ndarray) -> np.ndarray:
    return np.nan_to_num(softmax(log_weight))


def _effective_size(weight: np.ndarray) -> float:
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def _tail_index(weight: np.ndarray) -> float:
    """Hill's estimate of the Pareto index: past 1/2 the weights' variance is in doubt."""
    tail = np.sort(weight[weight > 0])[-int(3 * np.sqrt(len(weight))) :]
    return float(np.log(tail / tail[0]).mean())


def _adapted(target: Target, mixture: Mixture, symmetries: Symmetries) -> Mixture:
    """Return the mixture if it fits already, and otherwise explore before refitting it.

    Adapting straight to an irregular posterior never finds the regions that the modes miss, such
    as those where two states merge, and the weights look healthy all the same. A flattened
    likelihood joins those regions up, so a mixture is fitted to that first and kept as a guard.
    """
    pilot = _weighted_points(target, mixture, symmetries, BATCH // 2, seed=1)[1]
    if _effective_size(_normalised(pilot)) > GOOD_FIT * len(pilot):
        return mixture
    prior = mixture[0]
    flat = Target(target.blocks, lambda values: FLATTENING * target.likelihood(values))
    wide = [replace(p, share=p.share / 2, scatter=p.scatter / FLATTENING) for p in mixture[1:]]
    wide = [part for part in wide if not part.guard]
    explorer = replace(prior, share=0.95 - sum(part.share for part in wide), guard=False)
    wide = _refitted(flat, [prior, explorer, *wide], symmetries, seed=10)
    guards = [replace(part, share=0.3 * part.share, guard=True) for part in wide]
    local = [replace(p, share=0.35 * p.share) for p in wide + mixture if not p.guard]
    return _refitted(target, local + guards, symmetries, seed=30)


def _refitted(target: Target, mixture: Mixture, symmetries: Symmetries, seed: int) -> Mixture:
    """Refit the mixture to its own weighted points for as long as that improves it."""
    best, best_size, failures = mixture, 0.0, 0
    points, weights = [], []
    for turn in range(1, MAX_ADAPTATIONS + 1):
        z, log_weight = _weighted_points(target, mixture, symmetries, BATCH, seed + turn)
        weight = _normalised(log_weight)
        if not weight.any():
            break
        # Capping the largest weights steadies both the fit and the measure of progress.
        capped = np.minimum(weight, np.sort(weight[weight > 0])[-48:][0])
        size = _effective_size(capped)
        failures = 0 if size > 1.1 * best_size else failures + 1
        if size > best_size:
            best, best_size = mixture, size
        if _effective_size(weight) > 0.3 * BATCH or failures == 2 or turn == MAX_ADAPTATIONS:
            break
        points.append(z)
        weights.append(capped / capped.sum() * size)
        mixture = proposal.adapt(mixture, np.vstack(points[-3:]), np.hstack(weights[-3:]))
    return best


def _final_points(
    target: Target, mixture: Mixture, symmetries: Symmetries
) -> tuple[np.ndarray, np.ndarray]:
    """Gather batches of fresh points until there are enough, or no hope of enough."""
    batches = []
    for count in range(1, MAX_BATCHES + 1):
        batches.append(_weighted_points(target, mixture, symmetries, BATCH, 100 + count))
        weight = _normalised(np.hstack([log_weight for _, log_weight in batches]))
        size = _effective_size(weight)
        if size >= WANTED_SIZE or (count > 1 and size / count * MAX_BATCHES < MIN_SIZE / 8):
            break
    return np.vstack([z for z, _ in batches]), weight


def _averages(
    target: Target,
    statistics: Callable[[Values], Values],
    z: np.ndarray,
    weight: np.ndarray,
    allowance: float,
) -> tuple[dict[str, Estimate], Spreads]:
    # Sample variances run low as the tail of the weights grows, so errors are widened with it.
    caution = np.interp(_tail_index(weight), [0.4, MAX_TAIL_INDEX], [1, 2])
    # Statistics see all the points at once, but not the absurd ones that carry no weight.
    matters = weight > 1e-14
    weight = weight[matters] / weight[matters].sum()
    estimates, spreads = {}, {}
    for name, x in statistics(target.constrain(z[matters])[0]).items():
        x = np.asarray(x, dtype=float)
        # Centring on one point keeps a constant entry exact, with an error of exactly 0.
        anchor = x[weight.argmax()]
        mean = anchor + np.tensordot(weight, x - anchor, 1)
        squares = (x - mean) ** 2
        # Both formulas treat the points as independent, which is cautious for Sobol points. The
        # second covers entries for which the heavy points happen to lie near the mean.
        spread = np.tensordot(weight, squares, 1)
        variance = np.maximum(np.tensordot(weight**2, squares, 1), spread * (weight @ weight))
        error = np.sqrt(caution**2 * variance + allowance**2 * spread)
        estimates[name] = Estimate(np.asarray(mean), np.asarray(error))
        fourth = np.tensordot(weight, np.nan_to_num(squares / spread) ** 2, 1)
        spreads[name] = np.sqrt(spread), np.maximum(fourth, 1)
    return estimates, spreads
