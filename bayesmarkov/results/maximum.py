"""The maximum of the likelihood, with AIC and BIC."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..binding.counted import Tallied
from ..binding.likelihood import Likelihood
from ..binding.model import BoundModel
from ..data.columns import listing
from ..kernels.elimination import FLOOR
from ..priors.deviations import Deviations
from ..priors.parameter import Values
from ..queries.pointwise import weighted
from ..queries.posterior import Posterior
from ..sampling.draws import reported
from .tallies import Tally, tallies


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihood:
    """The parameters under which the data is most probable. No prior plays a part.

    Attributes
    ----------
    log_likelihood : float
        At `values`.
    values : xarray.Dataset
        Named, labelled and ordered as in the posterior, without `chain` and `draw`.
    n_parameters : int
        Those that the model leaves free, including any whose estimate is 0.
    n_observations : int
        The steps that the model predicts: neither gaps nor those it conditions on.
    notes : tuple of str
        Whether the maximum is only local, and which values are infinite or have no data.
    """

    log_likelihood: float
    values: xr.Dataset
    n_parameters: int
    n_observations: int
    notes: tuple[str, ...] = ()

    @property
    def aic(self) -> float:
        """``-2 log_likelihood + 2 n_parameters``."""
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """``-2 log_likelihood + log(n_observations) n_parameters``."""
        penalty = float(np.log(max(self.n_observations, 1)))
        return -2 * self.log_likelihood + penalty * self.n_parameters

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"Maximum log-likelihood {self.log_likelihood:.4f}, with {self.n_parameters:,} "
                f"parameters in {', '.join(map(str, self.values))}",
                f"AIC {self.aic:.2f}; BIC {self.bic:.2f}, for {self.n_observations:,} observations",
                *self.notes,
            ]
        )


type _Found = tuple[float, Values, int, list[str]]
"""The log-likelihood, the values with a first axis of length 1, their number, and notes."""


def maximum_likelihood(posterior: Posterior) -> MaximumLikelihood:
    likelihood, model = posterior.likelihood, posterior.model
    if any(isinstance(parameter, Deviations) for parameter in model.unknowns):
        raise ValueError(
            "Group effects and smooths cannot be integrated out exactly, so there is no likelihood "
            "to maximise. Compare models with bm.compare, or use C(id) and bs(x) in their place."
        )
    if any(parameter.is_conditional for parameter in model.unknowns):
        raise ValueError(
            "With hidden states or gaps, the subjects' matrices of Hierarchical cannot be "
            "integrated out, so there is no likelihood of the population to maximise. Compare "
            "models with bm.compare, or fit one matrix for all with bm.Dirichlet()."
        )
    if (counted := tallies(likelihood)) is not None:
        height, values, n_parameters, notes = _in_closed_form(model, counted)
    else:
        height, values, n_parameters, notes = _by_climbing(posterior)
    if model.space.is_expanded and model.conditions:
        notes.append(
            "A higher order predicts fewer steps, so do not set its AIC or BIC against another "
            "order's. bm.compare scores all on the same steps."
        )
    labelled = reported(model, {name: x[None] for name, x in values.items()})
    labelled = labelled.isel(chain=0, draw=0, drop=True)
    return MaximumLikelihood(height, labelled, n_parameters, _n_observed(likelihood), (*notes,))


def _n_observed(likelihood: Likelihood) -> int:
    if isinstance(likelihood, Tallied):
        return round(likelihood.counts.sum() + likelihood.stretches.weights.sum())
    weights, scored = likelihood.data.step_weights, likelihood.encoded.scored
    return round(scored.sum() if weights is None else weights @ scored)


def entry_name(model: BoundModel, name: str, at: tuple[int, ...]) -> str:
    """Such as ``transition[sun, rain]``; a shorter `at` names a row."""
    labels = [str(model.coords[dim][i]) for dim, i in zip(model.dims[name], at, strict=False)]
    return f"{name}[{', '.join(labels)}]" if labels else name


def _in_closed_form(model: BoundModel, counted: list[Tally]) -> _Found:
    values = {tally.name: tally.estimate()[None] for tally in counted}
    unseen = [
        entry_name(model, tally.name, tuple(at))
        for tally in counted
        for at in np.argwhere(tally.unseen.any(-1))
    ]
    if unseen:
        notes = [f"No data bears on {listing(unseen)}, so the values there are NaN."]
        derived = {
            name: np.full([1, *(len(model.coords[dim]) for dim in dims)], np.nan)
            for name, dims in model.dims.items()
            if name not in values
        }
    else:
        # As in the draws, an allowed move keeps a trace of probability, so the long run is unique.
        traces = {x.name: values[x.name] + FLOOR * x.free for x in counted}
        notes, derived = [], model.derived(np, traces)
    height = sum(tally.log_likelihood() for tally in counted)
    impossible = counted[-1].freedom[~model.space.possible(model.transition.support)]
    n_parameters = int(sum(tally.freedom.sum() for tally in counted) - impossible.sum())
    return height, values | derived, n_parameters, notes


def _by_climbing(posterior: Posterior) -> _Found:
    from ..sampling.ascent import Ascent, Collapse

    model, notes = posterior.model, []
    if not model.unknowns:
        one = posterior.thinned(1)
        height = sum(float(x.sum()) for _, x in weighted(one))
        return height, model.completed({}, (1,)), 0, []
    ascent = Ascent(posterior.likelihood, posterior.values)
    try:
        peak, collapsed = ascent.highest_peak()
    except Collapse as collapse:
        raise ValueError(
            "The likelihood has no bound, and no local maximum near the posterior: it grows "
            f"without limit in {ascent.chart.names[collapse.args[0]]} as a state narrows onto one "
            "observation or onto equal ones. Share that parameter between states with shared=, "
            "fix it, use fewer states, or compare models with bm.compare. The posterior is "
            "not affected if its prior keeps the spread from 0, as the default does."
        ) from None
    if not np.isfinite(peak.height):
        raise ValueError("The likelihood is undefined at every start tried. Use bm.compare.")
    if collapsed or ascent.chart.can_collapse:
        notes.append(
            "This is a local maximum, the best that was found. The likelihood itself has no bound, "
            "since a state can narrow onto one observation or onto equal ones."
        )
    values = ascent.values(peak.position)
    if (shift := ascent.runaway(peak)) is not None:
        notes.append(
            _runaway_note(model, ascent.draws, values, ascent.values(peak.position + shift))
        )
    completed = model.completed({name: x[None] for name, x in values.items()}, (1,))
    return peak.height, completed, ascent.chart.n_parameters, notes


def _runaway_note(model: BoundModel, draws: Values, values: Values, onward: Values) -> str:
    moved = {
        name: np.abs(onward[name] - x) / np.maximum(draws[name].std(0), 1e-3 * np.abs(x) + 1e-100)
        for name, x in values.items()
    }
    least = min(max(x.max() for x in moved.values()), 1.0) / 10
    entries = [
        entry_name(model, name, tuple(at))
        for name, x in moved.items()
        for at in np.argwhere(x >= least)
    ]
    return (
        f"The estimates of {listing(entries)} are infinite, or at an end of their range, as when "
        "a covariate separates the outcomes. The likelihood only levels off: log_likelihood is its "
        "limit, and their values are where the search stopped. Report their posterior instead."
    )
