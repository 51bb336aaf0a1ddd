"""Handing a fit to the reference, which states the model again by itself.

It gets the specification, the default priors in force and the data as read. The draws, the starts
and the relabelling rule only say where to look and which labelling is meant.
"""

from collections.abc import Callable, Hashable
from functools import partial
from itertools import islice

import numpy as np

from .. import reference
from ..binding.counted import Tallied
from ..binding.likelihood import Likelihood
from ..binding.model import KNOWN, prefix_of
from ..binding.relabel import Atlas
from ..binding.specification import emissions_of
from ..binding.symmetry import permuted
from ..components.varying import named_extras
from ..data import VALUE, design
from ..data.aligned import Labels
from ..data.formula import Group
from ..data.unseen import elapsed
from ..priors.parameter import Values
from ..queries.posterior import Posterior
from ..reference import Solved
from ..reference.gradients import means_by_gradients
from ..reference.statement.data import Design, Varying

_MOST_RELABELLINGS = 120  # that are summed over; with more, one labelling is integrated alone
# In steps x states x states, which each point pays for.
_COSTLY, _MOST_TO_SEARCH = 40_000, 4_000_000
AT_DRAWS = "the draws"  # ends the name of a solver that looks nowhere else


class _Records:
    """The fitted data, as `reference.Records`."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._data, self._model = likelihood.data, likelihood.model
        self.offsets, self.numbers = self._data.offsets, self._data.numbers

    def codes(self, key: Hashable, labels: Labels) -> np.ndarray:
        return self._data.labels(key, labels).codes

    def design(self, owner: str, base: str, formulas: list[str], steps: np.ndarray) -> Design:
        data = self._data
        read = design.Design(formulas, data, steps, self._model.defaults.transforms[owner])
        terms, z = (
            dict(zip(read.terms, read.matrix(data, steps).T, strict=True)),
            read.extras(data, steps),
        )
        varying = {
            name: Varying(x.name, z[:, x.columns], isinstance(x.kind, Group))
            for name, x in named_extras(base, read.extra).items()
        }
        return Design(terms, read.offsets, varying, read.parts, read.meant)

    def weights(self) -> np.ndarray:
        weights = self._data.step_weights
        return np.ones(self._data.n_steps) if weights is None else weights

    def times(self) -> np.ndarray:
        return elapsed(self._data)

    def subjects(self) -> np.ndarray:
        return self._data.subjects(self._model.specification.transition.by)[0]

    def known_states(self) -> np.ndarray | None:
        return self.codes(KNOWN, self._model.states) if KNOWN in self._data.columns else None


def statement_of(likelihood: Likelihood) -> reference.Statement:
    model, data = likelihood.model, _Records(likelihood)
    counts = likelihood.given if isinstance(likelihood, Tallied) else None
    return reference.Statement(
        model.specification,
        data if counts is None else reference.Tallies(counts.table, counts.longer),
        model.coords,
        {key: prefix_of(key) for key in emissions_of(model.specification) or [VALUE]},
        model.defaults.priors,
        model.defaults.centres,
    )


def solve(
    posterior: Posterior, modes: np.ndarray, tick: Callable[[], object]
) -> tuple[dict[str, Solved], str | None]:
    """Reference means by variable, and why any are missing. `modes` are those of the draws."""
    statement = statement_of(posterior.likelihood)
    exact, why_not = statement.exact_means(), None
    solved: dict[str, Solved] = {}
    if not exact:
        solved, why_not = _by_quadrature(statement, posterior, modes, tick)
        # The exact means of exchangeable states are all alike, unlike those of relabelled draws.
        if posterior.likelihood.symmetry.size == 1:
            exact = {
                name: solved.get(name, x)._replace(mean=x.mean, error=x.error, solver=x.solver)
                for name, x in statement.enumerated_means().items()
            }
    return solved | exact, why_not


def _by_quadrature(
    statement: reference.Statement,
    posterior: Posterior,
    modes: np.ndarray,
    tick: Callable[[], object],
) -> tuple[dict[str, Solved], str | None]:
    blocks, dims, symmetry = statement.blocks, posterior.model.dims, posterior.likelihood.symmetry
    if statement.unstated or not blocks:
        return {}, statement.unstated or "every parameter is fixed"

    if statement.effects:
        drawn = {name: posterior.values[name] for name in (*blocks, *statement.effects)}
        found = means_by_gradients(statement, drawn, tick)
        solved, why_not = _solved(found, f"gradients at {AT_DRAWS}")
        vague = bool(blocks.keys() - solved.keys())
        return solved, why_not or (
            "single effects of smooths and groups are too many to check"
            + ", and other gradients vary too widely for this number of draws" * vague
        )

    pooled = {name: posterior.values[name] for name in blocks}
    atlas = Atlas.of(posterior.model.features(pooled), modes, symmetry)

    def canonical(values: Values) -> Values:
        if symmetry.size == 1:
            return values
        return permuted(values, dims, atlas.place(posterior.model.features(values)).orders)

    def log_likelihood(values: Values) -> np.ndarray:
        tick()
        # Quadrature takes the prior block by block, so what joins the blocks is added here.
        return statement.log_likelihood(values) + statement.joint_log_prior(values)

    def statistics(values: Values) -> Values:
        return statement.completed(canonical(values))

    if statement.work >= _COSTLY and (not modes.any() or statement.work > _MOST_TO_SEARCH):
        near = reference.means_near(blocks, log_likelihood, pooled, statistics, canonical)
        if not near.problem or statement.work > _MOST_TO_SEARCH:
            return _solved(near, f"quadrature near {AT_DRAWS}")

    # The model's own starts keep corrupted draws from leading the search astray.
    rng = np.random.default_rng(0)
    parts = [*posterior.unflattened(np.arange(len(modes)))[:8]]
    if modes.any():  # a chain's median may then lie between modes
        parts = [np.flatnonzero(modes == mode) for mode in np.unique(modes)]
    starts = [{name: np.median(x[part], axis=0) for name, x in pooled.items()} for part in parts]
    many = symmetry.size > _MOST_RELABELLINGS
    result = reference.posterior_means(
        blocks,
        log_likelihood,
        [*starts, *(posterior.likelihood.start(rng) for _ in range(4))],
        statistics,
        [] if many else [partial(permuted, dims=dims, orders=p) for p in islice(symmetry, 1, None)],
        canonical if many else None,
    )
    return _solved(result, "quadrature")


def _solved(result: reference.Quadrature, solver: str) -> tuple[dict[str, Solved], str | None]:
    if result.problem:
        return {}, result.problem
    return {
        name: Solved(*result.estimates[name], sd, solver, kurtosis, result.effective_size)
        for name, (sd, kurtosis) in result.spreads.items()
    }, None
