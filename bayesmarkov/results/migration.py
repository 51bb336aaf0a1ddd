"""Opening format 1, which stored a time zone only as text, and no default prior.

The rules here are those that its fits were made under. They never change with today's defaults.
"""

import datetime
import re
import zoneinfo
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..binding.model import Specification, prefix_of
from ..binding.specification import emissions_of
from ..data import VALUE, Sequences
from ..data.covariates import Covariates
from ..data.lazy import Counts
from ..data.unseen import elapsed
from ..priors.angles import thinnest, turned
from ..priors.defaults import Defaults, Floored, Standardised
from ..priors.named import Named, are_numbers
from .zones import StoredZone, is_key, key_in_path


def from_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    """The JSON contents, with times and zones as format 2 has them."""
    contents = _with_stored_times(contents)
    for group in contents["groups"].values():
        for note in group["variables"].values():
            if note.get("zone") is not None:
                note["zone"] = _zone(note["zone"])
    return contents


def _with_stored_times(value: Any) -> Any:
    match value:
        case {"timestamp": [str(text), key]}:
            # The text has the offset, which serves if the zone has no name.
            return {"timestamp": [text, ["zoneinfo", key] if key and is_key(key) else None, None]}
        case {"datetime": str(text)}:
            return {"datetime": [text, None]}
        case dict():
            return {key: _with_stored_times(item) for key, item in value.items()}
        case list():
            return [_with_stored_times(item) for item in value]
    return value


def _zone(text: str) -> StoredZone:
    """The zone that had this key, or else this `str`."""
    if text == "UTC":
        return ["timezone", 0.0, None]
    if text == "tzutc()":
        return ["tzutc"]
    if text == "tzlocal()":
        return ["tzlocal", None]
    if found := re.fullmatch(r"UTC([+-])(\d\d):(\d\d)(?::([\d.]+))?", text):
        seconds = 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4] or 0)
        return ["timezone", -seconds if found[1] == "-" else seconds, None]
    if found := re.fullmatch(r"tzoffset\((?:None|['\"](.*)['\"]), (-?\d+)\)", text):
        return ["tzoffset", float(found[2]), found[1]]
    if found := re.fullmatch(r"pytz\.FixedOffset\((-?\d+)\)", text):
        return ["timezone", 60.0 * int(found[1]), None]
    if found := re.fullmatch(r"(tzfile|zoneinfo\.ZoneInfo\.from_file)\(.*?'(.*)'>?\)", text):
        return ["tzfile" if found[1] == "tzfile" else "zoneinfo", key_in_path(found[2])]
    # "CET" names both a zone with summer time and a fixed offset, and "IST" three offsets.
    options: list[StoredZone] = [["zoneinfo", text]] if is_key(text) else []
    if "/" not in text:
        options += [["timezone", seconds, text] for seconds in _offsets_called(text)]
    return ["either", text, options] if options else ["unknown", text]


def _offsets_called(abbreviation: str) -> list[float]:
    zones = map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())
    days = (datetime.datetime(2025, month, 1, tzinfo=zone) for zone in zones for month in (1, 7))
    offsets = {day.utcoffset() for day in days if day.tzname() == abbreviation}
    return sorted(offset.total_seconds() for offset in offsets if offset is not None)


def defaults_of_format_1(model: Specification, data: Sequences | Counts) -> Defaults:
    """The default priors, centres and covariate transforms that the fit had."""
    found, transition = Defaults(sealed=True), model.transition
    if isinstance(data, Counts):
        return found
    if (kind := type(transition).__name__) == "Hierarchical":
        _fill(found, transition, "", {"population": 1.0, "concentration": _log_normal(2.5, 1.5)})
    elif kind in ("Logit", "Rates"):
        x = _terms(found, "transition", transition, data, data.departures, data.departures)
        if transition.coefficients is None and x.shape[1]:
            prior = Standardised(Named("Normal", (0.0, 2.5)), np.diag(1 / _scales(x)))
            found.priors["transition_coefficients"] = prior
    if kind == "Rates" and transition.rates is None:
        lengths = np.diff(elapsed(data))[data.departures]
        means = np.array([lengths.mean() if len(lengths) else 1.0])
        if not emissions_of(model):
            codes, states = data.labels(VALUE, model.states)
            own = (lengths[codes[data.departures] == k] for k in range(len(states)))
            means = np.array([x.mean() if len(x) else means[0] for x in own])
        found.priors["rates"] = Named("Gamma", (1.0, means[:, None] / 2))
    for key, emission in emissions_of(model).items():
        if type(emission).__name__ != "Categorical":
            _fill_emission(found, emission, data, key)
    return found


def _fill(found: Defaults, part: object, prefix: str, priors: dict[str, object]) -> None:
    found.priors |= {prefix + k: x for k, x in priors.items() if getattr(part, k, None) is None}


def _terms(
    found: Defaults, owner: str, part: Any, data: Sequences, used: np.ndarray, at: np.ndarray
) -> np.ndarray:
    covariates = Covariates(part.formula, data, None if are_numbers(part.coefficients) else used)
    x = covariates.matrix(data, at)
    found.transforms[owner], found.centres[owner] = covariates.learned, x.sum(0) / max(len(x), 1)
    return x


def _fill_emission(found: Defaults, emission: Any, data: Sequences, key: Hashable) -> None:
    kind, prefix, y = type(emission).__name__, prefix_of(key), data.numbers(key)
    if kind == "Regression":
        return _fill_regression(found, emission, data, y, prefix)
    stated = [getattr(emission, name) is not None for name in emission.domains]
    if kind == "MvNormal":
        columns = [x[~np.isnan(x)] for x in y.reshape(len(y), -1).T]
        if not stated[0]:
            found.priors[f"{prefix}mu"] = _stacked([_location(x) for x in columns])
        if not stated[1] and emission.sigma is None:
            own = [_spread(x) for x in columns]
            floors = np.array([x.floor for x in own])
            found.priors[f"{prefix}cov"] = Floored(_stacked([x.excess for x in own]), floors)
    elif not all(stated):
        _fill(found, emission, prefix, _family_priors(kind, y[~np.isnan(y)]))


def _fill_regression(
    found: Defaults, model: Any, data: Sequences, y: np.ndarray, prefix: str
) -> None:
    owner, lags = f"{prefix}coefficients", range(model.lags + 1)
    rows = np.column_stack([np.where(data.positions >= n, np.roll(y, n), np.nan) for n in lags])
    used = np.flatnonzero(~np.isnan(rows).any(1))
    x = _terms(found, owner, model, data, np.flatnonzero(~np.isnan(y)), used)
    y, x = y[used], np.column_stack([x, rows[used, 1:]])
    found.centres[owner] = x.sum(0) / max(len(x), 1)
    if all(getattr(model, name) is not None for name in model.domains):
        return
    widths, level = 2 * y.std() / _scales(x), _location(y)
    widths[len(widths) - model.lags :] = 1.0
    standard = (x - x.mean(0)) / _scales(x)
    residuals = y - standard @ np.linalg.lstsq(standard, y - y.mean(), rcond=1e-6)[0]
    sigma = _spread(y, 1.0, noise := max(residuals.std(), 1e-6 * y.std()))
    floor = min(_floor(y - x[:, -model.lags]), noise / 2) if model.lags else 0.0
    priors: dict[str, object] = {
        "coefficients": Named("Normal", (0.0, widths)),
        "sigma": Floored(sigma.excess, max(float(sigma.floor), floor)),
    }
    if "intercept" in model.shared and "coefficients" not in model.shared:
        reach = np.hypot(level.arguments[1], np.linalg.norm(widths * x.mean(0)))
        priors["intercept"] = Named("Normal", (y.mean(), reach))
    elif model.intercept is None:
        priors["level"] = level
    _fill(found, model, prefix, priors)


def _family_priors(kind: str, y: np.ndarray) -> dict[str, object]:
    match kind:
        case "Normal" | "LogNormal":
            y = y if kind == "Normal" else np.log(y)
            return {"mu": _location(y), "sigma": _spread(y)}
        case "StudentT":
            sigma = _spread(y, 1.0, np.clip(y, *np.quantile(y, [0.01, 0.99])).std())
            return {"nu": Named("Gamma", (2.0, 0.1)), "mu": _location(y), "sigma": sigma}
        case "Gamma":
            variation = min(np.log(y).std(), 2.0)
            centre, width = _level(y.mean(), np.log(y)).arguments
            beta = _log_normal(-2 * np.log(variation / 2) - centre, np.hypot(2.5, width))
            return {"alpha": _spread(np.log(y), -2, variation), "beta": beta}
        case "Exponential":
            positive = np.sort(y[y > 0])
            floor = positive[min((y == 0).sum(), len(positive) // 10)] / 2 * (not y.all())
            return {"lam": Floored(_level(y.mean(), np.log(positive)), floor, -1)}
        case "Beta":
            total, floor = y.mean() * (1 - y.mean()) / y.var() - 1, _floor(np.log(y) - np.log1p(-y))
            shares = np.array([y.mean(), 1 - y.mean()])
            return {
                name: Floored(
                    _log_normal(np.log(max(total * mean, 0.25) ** -0.5 / 2), 1.25),
                    floor * other**0.5,
                    -2,
                )
                for name, mean, other in zip(("alpha", "beta"), shares, shares[::-1], strict=True)
            }
        case "VonMises":
            cut = thinnest(y := turned(y, -np.pi))
            kappa = _spread(turned(y, cut), -2)
            return {"mu": Named("Uniform", (cut, cut + 2 * np.pi)), "kappa": kappa}
        case "Poisson" | "NegativeBinomial":
            mean = (y.sum() + 0.5) / len(y)
            mu = _level(mean, np.log(np.where(y > 0, y, min(mean, 1) / 10)))
            alpha = _log_normal(np.log(max(4 * mean**2 / max(y.var() - mean, mean / 4), 2)), 2.0)
            return {"mu": mu} if kind == "Poisson" else {"mu": mu, "alpha": alpha}
    return {"p": Named("Beta", (1.0, 1.0))}


def _log_normal(mu: float, sigma: float) -> Named:
    return Named("LogNormal", (mu, sigma))


def _stacked(priors: list[Named]) -> Named:
    return Named(priors[0].name, tuple(np.transpose([prior.arguments for prior in priors])))


def _scales(x: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(x, axis=0) > 0, x.std(0), 1.0) if len(x) else np.ones(x.shape[1])


def _location(y: np.ndarray) -> Named:
    return Named("Normal", (y.mean(), max(2 * y.std(), np.abs(y - y.mean()).max() / 2)))


def _level(typical: float, logs: np.ndarray) -> Named:
    farthest = np.abs(logs - np.log(typical)).max()
    return _log_normal(np.log(typical), max(1.0, 2 * logs.std(), farthest / 2))


def _floor(y: np.ndarray) -> float:
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return 0.0
    others = np.sort(y[y != values[counts.argmax()]])
    span = min(int(counts.max()), len(others) // 10)
    return float(
        max((others[span:] - others[: len(others) - span]).min() / 2, np.diff(values).min() / 4)
    )


def _spread(y: np.ndarray, power: float = 1.0, typical: float = 0.0) -> Floored:
    typical = typical or y.std()
    return Floored(_log_normal(np.log(typical / 2), 1.25), min(_floor(y), typical / 2), power)
