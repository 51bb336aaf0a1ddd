"""A whole model: initial distribution x transition x emissions, on its data."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, cast

import numpy as np
from scipy import stats

from ..blocks import Block, Rows
from ..counts import dirichlet_moments
from ..enumeration import MAX_PATHS, enumerate_posterior
from ..stationary import stationary_by_solve, stationary_mean
from ..target import Values
from . import specification as spec
from .data import Labels, Records, Tallies
from .emissions import Emission, Shown, emission_of
from .likelihoods import Hidden, Observed, Tallied
from .specification import Setting, is_a
from .start import Start
from .transitions import Constant, Hierarchical, Transition, transition_of

_MOST_ENTRIES = 2**23  # of the matrices of all points at once


class Solved(NamedTuple):
    """A posterior mean, its standard error, the posterior sd (0 if unknown) and the solver.

    `kurtosis` says how far a sample's sd may stray, and `size` how many independent draws this sd
    is worth.
    """

    mean: np.ndarray
    error: np.ndarray
    sd: np.ndarray
    solver: str
    kurtosis: np.ndarray | float = 3.0
    size: float = np.inf


class Statement:
    """A model's priors and likelihood, from its specification and none of the sampler's code.

    Values are dicts of (B, ...) arrays, named and shaped as in the posterior.

    Parameters
    ----------
    specification : MarkovChain or HMM
    data : Records or Tallies
    coords : dict
        The labels along each dimension of the posterior.
    prefixes : dict
        For each observed key, in the order of the emissions, how its parameters' names start.
    defaults : dict
        By posterior name, the prior in force where the specification leaves one out.
    centres : dict
        Under "transition", or the name of a regression's coefficients: the values of the terms at
        which default priors hold.

    Attributes
    ----------
    blocks : dict of Block
        The prior of each unknown parameter that has a SciPy form.
    effects : dict of Effects
        The prior of each smooth's and group's effects, given their spreads in `blocks`.
    unstated : str or None
        Why `blocks` lacks a parameter, if it does.
    work : int
        The steps x states x states that the likelihood of one point costs.
    """

    def __init__(
        self,
        specification: object,
        data: Records | Tallies,
        coords: Mapping[str, Labels],
        prefixes: Mapping[Hashable, str],
        defaults: Mapping[str, object],
        centres: Mapping[str, np.ndarray],
    ) -> None:
        model, setting = cast(spec.Model, specification), Setting(coords, defaults, centres)
        self._order = model.order if is_a(model, spec.MarkovChain) else 1
        self._transition, self._emissions, self._likelihood = _parts(model, setting, data, prefixes)
        # The first of independent steps is like any other.
        self._starts_stationary = isinstance(model.initial, str) or not self._order

        self._starts = [] if isinstance(self._likelihood, Tallied) else [self._likelihood.start]
        self._priors = {name: p for x in self._starts for name, p in x.priors.items()}
        self._priors |= self._transition.priors
        parts: list[Start | Transition | Emission] = [*self._starts, *self._emissions]
        parts.append(self._transition)
        self.effects = {
            k: x for part in parts for own in part.linear for k, x in own.effects.items()
        }
        for emission in self._emissions:
            self._priors |= emission.priors
        pooled = self._likelihood.pooled if isinstance(self._likelihood, Observed) else None
        if isinstance(self._transition, Hierarchical) and not pooled:
            self._priors["subject_transition"] = None

        stated = {name: block for name, block in self._priors.items() if block is not None}
        self.blocks: dict[str, Block] = {name: x for name, x in stated.items() if x.size}
        self._fixed = {
            name: x.constrain(np.zeros((1, 0)))[0][0] for name, x in stated.items() if not x.size
        }
        missing = [name for name in self._priors if name not in stated]
        self.unstated = f"the prior on {missing[0]} has no SciPy form" if missing else None

        kinds, steps = self._transition.kinds, self._likelihood.steps
        matrix = len(setting.states) ** (2 * self._order if steps else self._order + 1)
        self._entries = pooled.size if pooled else matrix * (len(kinds.rows) if kinds else 1)
        self.work = max(steps * matrix, self._entries)

    def completed(self, values: Values) -> Values:
        """Add to the unknowns the fixed parameters, and all that the posterior derives."""
        return self._completed(values, stationary=True)

    def with_fixed(self, values: Values) -> Values:
        """Add the fixed parameters alone."""
        B = _batch_size(values)
        return {k: np.broadcast_to(x, (B, *x.shape)) for k, x in self._fixed.items()} | values

    def _completed(self, values: Values, stationary: bool) -> Values:
        values = self.with_fixed(values)
        for start in self._starts:
            values |= start.derived(values)
        for emission in self._emissions:
            values |= emission.derived(values)
        if stationary and (matrix := self._transition.steady(values)) is not None:
            values["stationary"] = stationary_by_solve(matrix)
            if self._starts_stationary:
                values["initial"] = values["stationary"]
        return values

    def log_likelihood(self, values: Values) -> np.ndarray:
        """Return the (B,) log-likelihood of the unknowns: -inf or NaN where they are impossible."""
        # A recursion pays for each call, step by step. Without one, small parts stay in the cache.
        room = _MOST_ENTRIES if self._likelihood.steps else _MOST_ENTRIES // 32
        most, parts = max(1, room // max(1, self._entries)), []
        with np.errstate(all="ignore"):
            for low in range(0, _batch_size(values), most):
                part = {name: x[low : low + most] for name, x in values.items()}
                parts.append(self._likelihood(self._completed(part, self._starts_stationary)))
        return np.concatenate([np.zeros(0), *parts])

    def joint_log_prior(self, values: Values) -> np.ndarray:
        """Return the (B,) terms of the log prior that join several `blocks`."""
        total, values = np.zeros(_batch_size(values)), self._completed(values, stationary=False)
        with np.errstate(all="ignore"):
            for emission in self._emissions:
                total += emission.joint_log_prior(values)
        return total

    def exact_means(self) -> dict[str, Solved]:
        """Return the posterior means of a chain with conjugate Dirichlet rows, or else nothing."""
        likelihood, transition = self._likelihood, self._transition
        if (
            isinstance(likelihood, Hidden)
            or likelihood.steps
            or not isinstance(transition, Constant)
            or not isinstance(self._priors["transition"], Rows)
            or (self._starts_stationary and self._order)
            or any(start.linear for start in self._starts)
        ):
            return {}
        counts = {"transition": likelihood.table}
        if isinstance(likelihood, Observed):
            counts["initial"] = likelihood.firsts[0]
        solved = {}
        for name, rows in cast(dict[str, Rows], self._priors).items():
            posterior = rows.concentration + rows.free * counts[name]
            mean, sd = dirichlet_moments(posterior, rows.fixed)
            rest = posterior.sum(axis=-1, keepdims=True) - posterior
            with np.errstate(all="ignore"):
                kurtosis = np.where(sd > 0, 3 + stats.beta.stats(posterior, rest, moments="k"), 3)
            solved[name] = Solved(mean, 0 * mean, sd, "closed form", kurtosis)
            if name == "transition" and not self._order:
                row = Solved(mean[0], 0 * mean[0], sd[0], "closed form", kurtosis[0])
                solved |= {"stationary": row, "initial": row}
            elif name == "transition" and transition.has_stationary:
                mean, error = stationary_mean(posterior, rows.fixed)
                solved["stationary"] = Solved(mean, error, 0 * mean, "quadrature")
        return solved

    def enumerated_means(self) -> dict[str, Solved]:
        """Return a short categorical HMM's means over all hidden paths, or else nothing.

        States are not relabelled, so exchangeable states all get the same means.
        """
        if not isinstance(self._likelihood, Hidden) or self._likelihood.symbols is None:
            return {}
        emission, sequences = self._likelihood.symbols
        names = {"initial": "initial", "transition": "transition", "emission": emission}
        rows = [x for name in names.values() if isinstance(x := self._priors.get(name), Rows)]
        if len(rows) < 3 or rows[0].shape[0] ** min(sum(map(len, sequences)), 64) > MAX_PATHS:
            return {}
        means = enumerate_posterior(sequences, *rows)
        return {names[k]: Solved(x, 0 * x, 0 * x, "enumeration") for k, x in means.items()}


def _parts(
    model: spec.Model, setting: Setting, data: Records | Tallies, prefixes: Mapping[Hashable, str]
) -> tuple[Transition, list[Emission], Hidden | Observed | Tallied]:
    K = len(setting.states)
    if isinstance(data, Tallies):
        return Constant(model.transition, setting, 1), [], Tallied(data)
    if is_a(model, spec.MarkovChain):
        codes = data.codes(next(iter(prefixes)), setting.states)
        transition = transition_of(model.transition, setting, data, codes >= 0, model.order)
        start = Start(model.initial, setting, data, transition)
        return transition, [], Observed(data.offsets, codes, transition, K, model.order, start)
    given = cast(spec.HMM, model).emission
    each = given.values() if isinstance(given, Mapping) else [given]
    emissions = [
        emission_of(emission, setting, data, key, prefix)
        for emission, (key, prefix) in zip(each, prefixes.items(), strict=True)
    ]
    if (known := data.known_states()) is not None:
        emissions.append(Shown(known, K, K))
    seen = np.any([emission.observed.of_step >= 0 for emission in emissions], axis=0)
    transition = transition_of(model.transition, setting, data, seen, 1)
    start = Start(model.initial, setting, data, transition)
    return transition, emissions, Hidden(data.offsets, seen, transition, emissions, start)


def _batch_size(values: Values) -> int:
    """A model with no unknowns has one point."""
    return len(next(iter(values.values()))) if values else 1
