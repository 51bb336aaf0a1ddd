"""Several fits at once, one after another or on any `concurrent.futures.Executor`."""

import warnings
from collections.abc import Hashable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..data.frames import as_frame
from ..data.ids import rank_ids
from ..data.reader import complete_rows
from ..keywords import documented
from ..results.comparison import compare
from ..results.fit import Fit
from ..sampling.diagnosis import SamplingWarning
from ..sampling.settings import Settings
from .hmm import HMM
from .model import FitKeywords, Model

_NEGLIGIBLE = 4.0  # a difference in elpd


def _fit(
    name: Hashable, model: Model, data: object, keywords: FitKeywords
) -> tuple[Fit, list[str]]:
    try:
        return model.fit_quietly(data, **keywords)
    except ValueError as error:
        raise ValueError(f"In the fit for {name!r}, counting its own rows: {error}") from error


def _fit_all[Name: Hashable](
    jobs: dict[Name, tuple[Model, object]], executor: Executor | None, keywords: FitKeywords
) -> dict[Name, tuple[Fit, list[str]]]:
    seeds = np.random.default_rng(keywords.get("random_seed")).integers(2**63, size=len(jobs))
    quiet: FitKeywords = {} if executor is None else {"progressbar": False}
    own = [quiet | keywords | {"random_seed": seed} for seed in seeds.tolist()]
    mapped = map if executor is None else executor.map
    # Limit BLAS threads once for all fits. The limit is global, so fits that each set and undid
    # it from their own thread could leave the wrong one in place.
    with threadpool_limits(1, user_api="blas"):
        results = mapped(_fit, list(jobs), *zip(*jobs.values(), strict=True), own)
        return dict(zip(jobs, results, strict=True))


@documented(Model.fit, compare, defaults=vars(Settings))
def choose_states(
    model: HMM,
    data: object,
    states: Iterable[int] = range(1, 6),
    *,
    kind: str | None = None,
    executor: Executor | None = None,
    **keywords: Unpack[FitKeywords],
) -> pd.DataFrame:
    """Fit `model` with each number of `states`, and compare the fits.

    The rule: choose the fewest states whose elpd is within 4, or within two standard errors of
    the difference, of the best.

    Parameters
    ----------
    model : HMM
        Its own number of states is ignored, so its priors must suit any number.
    states : iterable of int
        The numbers of states to try.
    executor : concurrent.futures.Executor, optional
        Runs the fits. Results do not depend on it.

    Returns
    -------
    DataFrame
        The table of `compare` by number of states, with `chosen`, whether each fit `sampled_well`,
        and the `fit`.
    """
    if not isinstance(model, HMM) or not np.iterable(states):
        raise ValueError("Call choose_states(bm.HMM(1, emission), data, range(1, 6)).")
    if (view := as_frame(data)) is not None and not view.ordered:
        view.require_order(keywords.get("time"))
        data = view.as_dict()  # collected once, so that all fits see the same rows
    results = _fit_all({n: (replace(model, states=n), data) for n in states}, executor, keywords)
    fits = {n: fit for n, (fit, _) in results.items()}
    table = compare(fits, kind, keywords.get("progressbar", True)).rename_axis("states")
    close = table["elpd_diff"].abs() <= np.maximum(2 * table["dse"], _NEGLIGIBLE)
    chosen = table.index[close].min()
    # Too many states are expected to sample badly, so only the chosen fit warns.
    for message in results[chosen][1]:
        warnings.warn(f"With {chosen} states: {message}", SamplingWarning, stacklevel=2)
    well = [not results[n][1] for n in table.index]
    return table.assign(chosen=table.index == chosen, sampled_well=well, fit=pd.Series(fits))


@documented(choose_states, defaults=vars(Settings))
def fit_groups(
    model: Model,
    data: object,
    by: Hashable,
    *,
    executor: Executor | None = None,
    **keywords: Unpack[FitKeywords],
) -> dict[Hashable, Fit]:
    """Fit `model` to each group of a frame's rows by itself.

    Parameters
    ----------
    model : MarkovChain or HMM
        Declare its `states=` or `symbols=` if a group might lack some.
    data : long frame
        The rows of all groups.
    by : column name
        The group of each row.

    Returns
    -------
    dict of Fit
        By group, in sorted order.

    Examples
    --------
    >>> import bayesmarkov as bm
    >>> frame = pd.DataFrame({"city": list("aaabbb"), "wet": [0, 1, 1, 0, 0, 1]})
    >>> list(fit_groups(bm.MarkovChain(), frame, "city", value="wet"))
    ['a', 'b']
    """
    if (view := as_frame(data)) is None:
        raise ValueError("data must be a frame, with the groups in the column by=.")
    view.require_order(keywords.get("time"))
    codes, names = rank_ids(view.column(by, "by"), by)
    complete_rows(view, {f"by= column {by!r}": codes})
    groups = pd.Series(codes).groupby(codes).indices
    rows = {name: groups[i] for i, name in enumerate(names.tolist()) if i in groups}
    if isinstance(data, pd.DataFrame):
        jobs = {name: (model, data.iloc[at]) for name, at in rows.items()}
    else:
        columns = view.as_dict()
        jobs = {name: (model, {k: x[at] for k, x in columns.items()}) for name, at in rows.items()}
    if keywords.get("sequence") is None:
        keywords["sequence"] = view.sequence
    results = _fit_all(jobs, executor, keywords)
    for name, (_, messages) in results.items():
        for message in messages:
            warnings.warn(f"In group {name!r}: {message}", SamplingWarning, stacklevel=2)
    return {name: fit for name, (fit, _) in results.items()}
