"""Ranking fits of the same data by cross-validation."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.aligned import coordinate
from ..data.limits import require_room
from ..data.pairs import Pairs
from ..inference.encoding import counted
from ..inference.pointwise import Terms, is_unbroken, pointwise
from ..inference.problem import Problem
from ..inference.scene import KNOWN, Scene, step_coords
from ..priors.rows import Rows

if TYPE_CHECKING:
    from .fit import Fit

_NAMES = {
    "observation": "leave one observation out",
    "sequence": "leave one sequence out",
    "one_step": "one step ahead (not leave-future-out)",
}
_FEWEST_DRAWS = 25  # for a Pareto tail of five
_ENTRIES_AT_ONCE, _ENTRIES_IN_MEMORY = 2**21, 2**25


def compare(fits: Any, kind: str | None = None, progressbar: bool = True) -> pd.DataFrame:
    """Rank fits of the same data by ArviZ's Pareto-smoothed cross-validation, best first.

    All are scored on the steps that every one of them predicts.

    Parameters
    ----------
    fits : dict or list of Fit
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
    named: dict[Any, Fit] = dict(fits if isinstance(fits, Mapping) else enumerate(fits))
    if not named or not all(hasattr(fit, "_scene") for fit in named.values()):
        raise ValueError(
            "fits must be a dict of fits by name, such as {'two': fit2, 'three': fit3}."
        )
    scenes = {name: fit._scene(progressbar=progressbar) for name, fit in named.items()}
    _require_same_data(scenes)
    kind = kind or _default_kind(*scenes.values())
    scored = np.all([scene.encoded.scored for scene in scenes.values()], axis=0)
    if not scored.any():
        raise ValueError("No step is predicted by all of these fits. Use longer sequences.")
    if kind == "sequence" and len(next(iter(scenes.values())).data.names) < 2:
        raise ValueError("The data is one sequence, so none can be left out. Use kind='one_step'.")
    results = {name: _leave_out(scenes[name], kind, scored, fit) for name, fit in named.items()}
    # Stacking exponentiates the terms, and those of long sequences would underflow.
    best = np.max([result.elpd_i.values for result in results.values()], axis=0)
    for result in results.values():
        result.elpd_i = result.elpd_i - best
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        table = az.compare(dict(enumerate(results.values())), round_to="none")
    ranked = [list(named)[i] for i in table.index]
    table.index = pd.Index(ranked, tupleize_cols=False)
    table = table.assign(kind=_NAMES[kind], n_points=len(best))
    problems = {name: fit._problem for name, fit in named.items()}
    if all(p.conjugate is not None and p.data is not None for p in problems.values()):
        table["log_marginal"] = [log_marginal_likelihood(problems[x], scored) for x in ranked]
    return table


def _default_kind(*scenes: Scene) -> str:
    if any(scene.process.dynamics.has_densities for scene in scenes):
        return "sequence" if len(scenes[0].data.names) > 1 else "one_step"
    broken = any(scene.process.dynamics.order > 1 and not is_unbroken(scene) for scene in scenes)
    return "one_step" if broken else "observation"


def _observed(scene: Scene) -> dict[Any, np.ndarray]:
    """Each observed column, by name if the model names it."""
    columns = {}
    for channel in scene.process.channels:
        record = channel.recorded(scene.data).reshape(scene.data.n_steps, -1)
        if channel.labels is not None:
            labels = np.append(coordinate(channel.labels).astype(object), np.nan)
            record = labels[np.nan_to_num(record, nan=-1).astype(int)]
        names: Any = (
            channel.key if isinstance(channel.key, tuple) else scene.data.sources.get(channel.key)
        )
        for j, column in enumerate(record.T):
            named = isinstance(names, tuple) and len(names) == record.shape[1]
            columns[channel.key == KNOWN, str(names[j] if named else names), j * (not named)] = (
                column
            )
    return columns


def _require_same_data(scenes: dict[Any, Scene]) -> None:
    (name, first), *others = scenes.items()
    ours = _observed(first)
    for other, scene in others:
        theirs = _observed(scene)
        pairs = [(ours[k], theirs[k]) for k in ours] if ours.keys() == theirs.keys() else None
        same = len(ours) == len(theirs) and np.array_equal(first.data.offsets, scene.data.offsets)
        if not same or not all(
            ((a == b) | (pd.isna(a) & pd.isna(b))).all()
            for a, b in pairs or zip(ours.values(), theirs.values(), strict=True)
        ):
            raise ValueError(
                f"{name!r} and {other!r} were fitted to different data, so their predictive "
                "densities cannot be compared. Fit both to the same observations and sequences."
            )
        if len({sum(c.discrete for c in s.process.channels) for s in (first, scene)}) > 1:
            raise ValueError(
                f"One of {name!r} and {other!r} gives the data probabilities and the other "
                "densities, which cannot be compared. Use discrete families in both, or in neither."
            )
        exact = [getattr(s.process.dynamics, "exact", np.zeros(0)).any() for s in (first, scene)]
        if exact[0] != exact[1]:
            raise ValueError(
                f"Only one of {name!r} and {other!r} takes entry times as data. Give both exact=."
            )


def _by_point(terms: Terms, n_draws: int) -> Iterator[np.ndarray]:
    """Blocks (points, draws) of terms that arrive by draw; through a file if they are many."""
    width = max(1, _ENTRIES_AT_ONCE // n_draws)
    firsts = range(0, terms.size, width)
    with tempfile.SpooledTemporaryFile(8 * _ENTRIES_IN_MEMORY) as file:
        if terms.size * n_draws > _ENTRIES_IN_MEMORY:
            file.rollover()
        for part, values in terms.parts:
            for first in firsts:
                block = values[:, first : first + width]
                file.seek(8 * (first * n_draws + part.start * block.shape[1]))
                file.write(block.tobytes())
        file.seek(0)
        for first in firsts:
            size = min(width, terms.size - first)
            yield np.frombuffer(file.read(8 * size * n_draws)).reshape(n_draws, size).T.copy()


def _leave_out(scene: Scene, kind: str, scored: np.ndarray, fit: "Fit") -> Any:
    import arviz as az
    from arviz_stats.utils import ELPDDataLOO

    terms, n_draws = pointwise(scene, kind, scored), scene.n_draws
    if n_draws < _FEWEST_DRAWS:
        raise ValueError(f"Cross-validation needs at least {_FEWEST_DRAWS} draws. Fit with more.")
    efficiency = 1.0
    if "sample_stats" in fit.idata and "lp" in fit.idata["sample_stats"]:
        efficiency = min(
            1.0, float(az.ess(fit.idata["sample_stats"]["lp"], method="mean")) / n_draws
        )
    found = []
    for block in _by_point(terms, n_draws):
        elpd, shape, top = block[:, 0].copy(), np.zeros(len(block)), block.max(1)
        # A term that no parameter affects is its own estimate, and has no tail to fit.
        if (varies := _has_tail(block)).any():
            tree = xr.DataTree.from_dict(
                {
                    "log_likelihood": xr.Dataset(
                        {"y": (("point", "chain", "draw"), block[varies, None])}
                    )
                }
            )
            with warnings.catch_warnings(action="ignore"):
                result = az.loo(tree, pointwise=True, reff=efficiency)
            elpd[varies], shape[varies] = result.elpd_i.values, result.pareto_k.values
        fitted = np.log(np.exp(block - top[:, None]).mean(1)) + top
        found.append([elpd, shape, fitted - elpd])
    elpd, shape, cost = np.concatenate(found, axis=1)[:, terms.points]
    good = min(1 - 1 / np.log10(n_draws), 0.7)
    return ELPDDataLOO(
        elpd=elpd.sum(),
        se=np.sqrt(len(elpd) * elpd.var(ddof=len(elpd) > 1)),
        p=cost.sum(),
        n_samples=n_draws,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((shape > good).any()),
        good_k=good,
        elpd_i=xr.DataArray(elpd, dims="point"),
        pareto_k=xr.DataArray(shape, dims="point"),
    )


def _has_tail(block: np.ndarray) -> np.ndarray:
    return np.ptp(block, axis=1) > 1e-10


def log_likelihood_group(scene: Scene, kind: str | None) -> xr.Dataset:
    """The terms that depend on the parameters, (chain, draw, step or sequence)."""
    kind, scored = kind or _default_kind(scene), scene.encoded.scored
    terms = pointwise(scene, kind, scored)
    way_out = "Use bm.compare, which needs no such table, or kind='sequence'."
    require_room((scene.n_draws, len(terms.points)), "The log-likelihood", way_out)
    table = np.empty((scene.n_draws, terms.size))
    for part, values in terms.parts:
        table[part] = values
    kept = _has_tail(table.T)[terms.points]
    if not kept.all() or len(kept) > terms.size:
        table = table[:, terms.points[kept]]
    dim, coords = "step", step_coords(scene.data, np.flatnonzero(scored))
    if kind == "sequence":
        dim, coords = "sequence", {"sequence": ("sequence", scene.data.names)}
    coords = {key: (dim, x[kept]) for key, (_, x) in coords.items()}
    shape = [*map(len, scene.lead.values()), -1]
    variables = {"observations": ((*scene.lead, dim), table.reshape(shape))}
    return xr.Dataset(variables, scene.lead | coords, {"kind": _NAMES[kind]})


def log_marginal_likelihood(problem: Problem, scored: np.ndarray | None = None) -> float:
    """Of all that the model predicts, or only of the `scored` steps."""
    process, encoded, pairs = problem.process, problem.encoded, problem.pairs
    if problem.conjugate is None or pairs is None:
        raise ValueError(
            "The marginal likelihood is exact only for a conjugate chain. Use bm.compare."
        )
    firsts = problem.firsts if isinstance(process.initial, Rows) else None
    if scored is not None:
        pairs = _scored_pairs(problem, scored)
        starts = encoded.offsets[:-1]
        firsts = np.bincount(encoded.rows[starts[scored[starts]]], minlength=process.size)
    total = process.dynamics.log_evidence(encoded.design.inputs, pairs)
    if isinstance(process.initial, Rows):
        total += process.initial.log_evidence(np.asarray(firsts))
    return total


def _scored_pairs(problem: Problem, scored: np.ndarray) -> Pairs:
    """Count moves into other steps as an added kind of move, and drop that."""
    encoded, process = problem.encoded, problem.process
    inputs, moves = encoded.design
    design = encoded.design._replace(moves=np.where(np.roll(scored, -1), moves, len(inputs)))
    rows = np.where(scored, encoded.rows, process.size)
    pairs = counted(
        encoded._replace(design=design, rows=rows), len(process.states), process.dynamics.order
    )
    return Pairs(*(x[pairs.moves < len(inputs)] for x in pairs))
