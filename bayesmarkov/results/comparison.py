"""Ranking fits of the same data by cross-validation."""

import warnings
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from ..binding.counted import Counted
from ..binding.model import KNOWN
from ..data.aligned import coordinate
from ..keywords import documented
from ..queries.methods import posterior_of
from ..queries.posterior import Posterior
from .fit import Fit
from .validation import KIND_NAMES, default_kind, leave_out


@documented()
def compare[Name: Hashable](
    fits: Mapping[Name, Fit] | Iterable[Fit], kind: str | None = None, progressbar: bool = True
) -> pd.DataFrame:
    """Rank fits of the same data by ArviZ's Pareto-smoothed cross-validation, best first.

    All are scored on the steps that every one of them predicts.

    Parameters
    ----------
    fits : dict or list of Fit
        The keys, or the positions, name the table's rows.
    kind : {"observation", "sequence", "one_step"}, optional
        What is left out: one observation, given all others before and after it; one sequence;
        or one observation's term given only the earlier ones. By default an observation, or a
        sequence where entry times are exact.

    Returns
    -------
    DataFrame
        The columns of `arviz.compare`, with `kind` and `n_points`. If every fit is conjugate,
        `log_marginal` is the exact marginal likelihood of the same steps.

    Examples
    --------
    >>> import bayesmarkov as bm
    >>> data = [[0, 1, 0], [2, 1, 2]] * 20
    >>> compare({n: bm.MarkovChain(order=n).fit(data) for n in (0, 1, 2)}).index[0]
    np.int64(2)
    """
    import arviz as az

    fits = fits if np.iterable(fits) else ()
    named: dict[Hashable, Fit] = dict(
        fits.items() if isinstance(fits, Mapping) else enumerate(fits)
    )
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise ValueError(
            "fits must be a dict of fits by name, such as {'two': fit2, 'three': fit3}."
        )
    posteriors = {name: posterior_of(fit, progressbar=progressbar) for name, fit in named.items()}
    _require_same_data(posteriors)
    kind = kind or default_kind(*posteriors.values())
    scored = np.all([posterior.encoded.scored for posterior in posteriors.values()], axis=0)
    if not scored.any():
        raise ValueError("No step is predicted by all of these fits. Use longer sequences.")
    if kind == "sequence" and len(next(iter(posteriors.values())).data.names) < 2:
        raise ValueError("The data is one sequence, so none can be left out. Use kind='one_step'.")
    results = {
        name: leave_out(posteriors[name], kind, scored, fit.idata) for name, fit in named.items()
    }
    # Stacking exponentiates the terms, and those of long sequences would underflow.
    best = np.max([result.elpd_i.values for result in results.values()], axis=0)
    for result in results.values():
        result.elpd_i = result.elpd_i - best
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        table = az.compare(dict(enumerate(results.values())), round_to="none")
    ranked = [list(named)[i] for i in table.index]
    table.index = pd.Index(ranked, tupleize_cols=False)
    table = table.assign(kind=KIND_NAMES[kind], n_points=len(best))
    chains = [x for name in ranked if isinstance(x := posteriors[name].likelihood, Counted)]
    if len(chains) == len(ranked) and all(x.conjugate is not None for x in chains):
        table["log_marginal"] = [x.log_marginal(scored) for x in chains]
    return table


def _observed(posterior: Posterior) -> dict[Hashable, np.ndarray]:
    """Each observed column, by name if the model names it."""
    columns: dict[Hashable, np.ndarray] = {}
    for channel in posterior.model.channels:
        record = channel.recorded(posterior.data).reshape(posterior.data.n_steps, -1)
        if channel.labels is not None:
            labels = np.append(coordinate(channel.labels).astype(object), np.nan)
            record = labels[np.nan_to_num(record, nan=-1).astype(int)]
        names = (
            channel.key
            if isinstance(channel.key, tuple)
            else posterior.data.sources.get(channel.key)
        )
        for j, column in enumerate(record.T):
            own = names if isinstance(names, tuple) and len(names) == record.shape[1] else None
            columns[channel.key == KNOWN, str(own[j] if own else names), j * (not own)] = column
    return columns


def _weights(posterior: Posterior) -> list[float]:
    weights = posterior.data.weights
    return [] if weights is None or (weights == 1).all() else weights.tolist()


def _masses(posterior: Posterior) -> np.ndarray:
    """How many of each step's observations have a probability, and not a density."""
    data, channels = posterior.data, posterior.model.channels
    return np.sum([x.is_mass(data).reshape(data.n_steps, -1).sum(1) for x in channels], 0)


def _require_same_data(posteriors: dict[Hashable, Posterior]) -> None:
    (name, first), *others = posteriors.items()
    ours = _observed(first)
    for other, posterior in others:
        theirs = _observed(posterior)
        pairs = [(ours[k], theirs[k]) for k in ours] if ours.keys() == theirs.keys() else None
        same = len(ours) == len(theirs) and np.array_equal(
            first.data.offsets, posterior.data.offsets
        )
        same &= _weights(first) == _weights(posterior)
        if not same or not all(
            ((a == b) | (pd.isna(a) & pd.isna(b))).all()
            for a, b in pairs or zip(ours.values(), theirs.values(), strict=True)
        ):
            raise ValueError(
                f"{name!r} and {other!r} were fitted to different data, so their predictive "
                "densities cannot be compared. Fit both to the same observations, sequences and "
                "weights."
            )
        if not np.array_equal(_masses(first), _masses(posterior)):
            raise ValueError(
                f"One of {name!r} and {other!r} gives the data probabilities and the other "
                "densities, which cannot be compared. Use discrete families in both or in neither, "
                "and likewise Hurdle, and Censored with the same limits."
            )
        if first.model.transition.has_densities != posterior.model.transition.has_densities:
            raise ValueError(
                f"Only one of {name!r} and {other!r} takes entry times as data. Give both exact=."
            )
