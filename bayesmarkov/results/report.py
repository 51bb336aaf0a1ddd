"""A fit as one self-contained HTML page."""

import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import resources
from importlib.metadata import version

import jinja2
import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..binding.counted import Tallied
from ..binding.specification import emissions_of
from ..components.formula import texts_in
from ..queries.posterior import Posterior
from ..sampling.diagnosis import by_entry, entry_names, modes_of, sampling_problems, varies
from .check import Check
from .criticism import fit_checks
from .description import draws_of, title_of
from .drawing import text
from .files import FilePath, replacing
from .misused import misused_states
from .modes import modes_remarks, modes_table
from .names import naming_of
from .overruling import prior_conflicts
from .plots import Plots

_MOST_ENTRIES, _MOST_TRACES, _MOST_DRAWN_STATES = 150, 4, 60
_PACKAGES = ("bayesmarkov", "pymc", "pytensor", "nutpie", "arviz", "numpy", "numba")


def write_report(
    posterior: Posterior, idata: xr.DataTree, check: Callable[[], Check], path: FilePath
) -> None:
    with replacing(path) as unfinished:
        unfinished.touch()  # so that a wrong path fails before the work
        source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        page = environment.from_string(source).render(_contents(posterior, idata, check()))
        unfinished.write_text(page, encoding="utf-8", errors="replace")


def _contents(posterior: Posterior, idata: xr.DataTree, check: Check) -> dict[str, object]:
    likelihood, attrs = posterior.likelihood, idata["posterior"].attrs
    sampling = sampling_problems(idata)
    conflicts, misused = prior_conflicts(posterior), misused_states(posterior)
    estimates, traces, n_entries = _estimates(idata)
    try:
        quiet = replace(posterior, progressbar=False).thinned(400)
        checks, why_not = fit_checks(quiet, np.random.default_rng(0)), None
    except ValueError as error:
        checks, why_not = pd.DataFrame({"passes": np.zeros(0, bool)}), str(error)
    failed = [f"{name} of {subject}" for name, subject in checks.index[~checks["passes"]]]
    if sampling or check.verdict == "disagree":
        verdict = "bad", "Do not rely on these estimates yet: the draws have problems."
    elif conflicts:
        verdict = "doubtful", "The computation is sound, but a prior is overruling the data."
    elif misused:
        verdict = "doubtful", "The computation is sound, but a state describes no regime."
    elif failed:
        verdict = "doubtful", "The computation is sound, but the model misses features of the data."
    elif check.verdict == "inconclusive" or why_not:
        verdict = "doubtful", "No problem was found, but not every check could be made."
    else:
        verdict = "good", "The draws are sound, an independent solver agrees, and the model fits."
    statistics, drawn = idata.get("sample_stats"), [p.name for p in posterior.model.unknowns]
    return {
        "title": title_of(likelihood),
        "verdict": verdict,
        "sampling": misused + sampling + conflicts + modes_remarks(idata) + likelihood.remarks(),
        "check": check,
        "check_table": _html(check.table[:_MOST_ENTRIES]),
        "failed": failed,
        "why_not": why_not,
        "checks": _html(checks),
        "model": _model(posterior, idata),
        "modes": _html(modes_table(idata, drawn)) if modes_of(idata).any() else "",
        "data": _data(posterior),
        "estimates": _html(estimates),
        "omitted": n_entries - len(estimates),
        "figures": _figures(posterior, why_not is None),
        "divergences": None if statistics is None else int(statistics["diverging"].sum()),
        "traces": None if statistics is None else _svg(traces, 9, 1.3 * _MOST_TRACES),
        "run": {
            "random seed": attrs.get("random_seed"),
            "draws": draws_of(idata),
        }
        | {"fitted with bayesmarkov": attrs.get("inference_library_version")}
        | {name: version(name) for name in _PACKAGES},
    }


def _html(table: pd.DataFrame) -> Markup:
    return Markup(
        table.to_html(border=0, float_format="{:.4g}".format, na_rep="") if len(table) else ""
    )


def _model(posterior: Posterior, idata: xr.DataTree) -> dict[str, str]:
    model, specification = posterior.model, posterior.reader.specification
    parts = {"states": ", ".join(map(str, model.states[:200]))}
    if naming := naming_of(posterior.likelihood, idata):
        parts["states"] += f" ({naming}; see rename_states)"

    def on(part: object) -> str:
        return f", on {texts}" if (texts := "; ".join(dict.fromkeys(texts_in(part)))) else ""

    parts["transition model"] = (
        f"{type(specification.transition).__name__}, order {getattr(specification, 'order', 1)}"
        + on(specification.transition)
    )
    if start := model.initial.description or on(specification.initial).lstrip(", "):
        parts["start"] = start
    for key, emission in emissions_of(specification).items():
        parts[f"emission of {posterior.data.subject(key)}"] = _kind(emission) + on(emission)
    return parts | {f"prior on {p.name}": p.describe() for p in model.parameters}


def _kind(emission: object) -> str:
    inner = vars(emission).get("family")
    return type(emission).__name__ + (f"({_kind(inner)})" if inner else "")


def _data(posterior: Posterior) -> dict[str, str]:
    likelihood, data = posterior.likelihood, posterior.likelihood.data
    if isinstance(likelihood, Tallied):
        return {"counted moves": f"{likelihood.counts.sum():,g}"}
    facts = {
        "sequences": f"{len(data.names):,}, of {data.lengths.min()} to {data.lengths.max()} steps",
        "steps": f"{data.n_steps:,}",
    }
    if data.weights is not None:
        facts["sum of weights"] = f"{data.weights.sum():,g}"
    for channel in likelihood.model.channels:
        y = channel.recorded(data)
        seen = y[~np.isnan(y)]
        if channel.labels is not None:
            counts = np.bincount(seen.astype(int), minlength=len(channel.labels))
            what = ", ".join(
                f"{channel.labels[k]}: {counts[k]:,}" for k in np.argsort(-counts)[:20]
            )
        else:
            what = (
                f"{seen.min():.4g} to {seen.max():.4g}, mean {seen.mean():.4g}" if len(seen) else ""
            )
        facts[data.subject(channel.key)] = f"{what} ({y.size - len(seen):,} gaps)"
    return facts


def _estimates(idata: xr.DataTree) -> tuple[pd.DataFrame, Callable, int]:
    arrays = list(idata["posterior"].to_dataset().values())
    arrays.sort(key=lambda x: str(x.name).endswith("_effects"))  # which are many, and say least
    names = np.concatenate([entry_names(array)[:_MOST_ENTRIES] for array in arrays])
    draws = np.concatenate([by_entry(array)[:_MOST_ENTRIES] for array in arrays])
    flat, moving = draws.reshape(len(draws), -1), varies(draws) & (draws.shape[2] >= 8)
    low, median, high = np.quantile(flat, [0.05, 0.5, 0.95], axis=1)
    columns = {"mean": flat.mean(1), "sd": flat.std(1), "5%": low, "median": median, "95%": high}
    table = pd.DataFrame(columns, names).assign(**{"R-hat": np.nan, "bulk ESS": np.nan})
    if "sample_stats" in idata and moving.any():
        with np.errstate(all="ignore"):
            table.loc[moving, "bulk ESS"] = array_stats.ess(draws[moving]).round()
            if draws.shape[1] > 1:
                table.loc[moving, "R-hat"] = array_stats.rhat(draws[moving])
    worst = np.argsort(table["bulk ESS"].to_numpy())[:_MOST_TRACES]

    def traces(ax: Axes) -> None:
        figure = ax.figure
        ax.remove()
        for own, i in zip(
            figure.subplots(len(worst), squeeze=False, sharex=True)[:, 0], worst, strict=True
        ):
            own.plot(draws[i].T, linewidth=0.4, alpha=0.7, rasterized=True)
            own.set_title(text(names[i], 80), fontsize=9, loc="left")

    return table.dropna(axis=1, how="all"), traces, sum(x[0, 0].size for x in arrays)


def _figures(posterior: Posterior, with_residuals: bool) -> list[tuple[str, Markup]]:
    plot, model, n = Plots(posterior), posterior.model, len(posterior.model.states)
    if model.space.size > _MOST_DRAWN_STATES:
        return []
    side, title = min(3.2 + 0.3 * n, 7), "Transitions"
    if posterior.reader.transition_columns:
        title += " at average covariates" if model.transition.predictors else " of the population"
    figures: list[tuple[str, Callable, float, float]] = [(title, plot.transition, side + 1.2, side)]
    if "stationary" in model.dims:
        figures.append(("Stationary distribution", plot.stationary, 4.4, 3.4))
    if model.emissions:
        figures.append(("Hidden states", partial(plot.states, draws=100), 9, 3.2))
    for channel, seen in zip(model.channels, posterior.encoded.observations, strict=True):
        if channel in model.emissions and seen.codes.max() >= 0:
            densities = partial(plot.densities, channel.key, 100)
            figures.append(("Emissions over the data", densities, 6, 3.4))
    if with_residuals:
        residuals = partial(plot.residuals, draws=100, random_seed=0)
        figures.append(("Pseudo-residuals", residuals, 3.6, 3.4))
    return [(figure[0], _svg(*figure[1:])) for figure in figures]


def _svg(draw: Callable, width: float, height: float) -> Markup:
    """Text stays text, so the browser's fonts show labels that matplotlib's lack."""
    figure, out = Figure((width, height), layout="constrained"), io.StringIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        draw(ax=figure.subplots())
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(out, format="svg", dpi=120, metadata=metadata)
    return Markup(out.getvalue()[out.getvalue().index("<svg") :])
