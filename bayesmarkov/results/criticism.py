"""Does the data look like the model's? Pseudo-residuals and posterior predictive checks."""

from collections.abc import Callable
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from ..data import Sequences
from ..data.aligned import Labels, coordinate
from ..data.weights import unweighted
from ..emissions.channel import Channel
from ..queries.pointwise import both_messages
from ..queries.posterior import Posterior, step_coords
from ..queries.prediction import blanked

LEVEL = 0.01
_MOST_LABELS = 8  # rarer ones are counted together
_LAGS, _JUMPS = (1, 2, 3, 5, 10), (2, 3, 5, 10)
_STAYS = ("1", "2", "3 to 4", "5 to 8", "9 to 16", "17 to 32", "33 to 64", "over 64")
_MOST_WORK = 2e7
FEWEST_DRAWS = 200  # with under 100, no p-value could fall below the level


def _require_plain_steps(posterior: Posterior) -> None:
    if posterior.model.transition.has_densities:
        raise ValueError(
            "With exact entry times, when a step is recorded depends on the state, so data cannot "
            "be replicated at the same times. Check a fit without exact= instead."
        )


def residuals(posterior: Posterior, rng: np.random.Generator) -> xr.Dataset:
    """The normal quantile of each observation under its prediction from the earlier ones."""
    _require_plain_steps(posterior)
    model, encoded = posterior.model, posterior.encoded
    seen = dict(zip(model.channels, encoded.observations, strict=True))
    outputs = {name: c for name, c in posterior.model.outputs.items() if seen[c].size}

    def total(part: slice) -> list[np.ndarray]:
        before = [both_messages(tables, False)[0].T for tables in posterior.stream.tables(part)]
        weights, sums = special.softmax(np.array(before), axis=1), []
        for channel in outputs.values():
            tails = channel.tails(posterior.part(part), seen[channel].inputs)
            tails = tails if channel.parameters else tails[:, None]
            sums.append(
                np.einsum("sdt...k,dkt->st...", tails.take(seen[channel].codes, 2), weights)
            )
        return sums

    stream = posterior.stream_of(
        posterior.stream.entries + 2 * posterior.data.n_steps * model.space.size
    )
    sums = reduce(
        lambda a, b: [*map(np.add, a, b, strict=True)],
        (x for _, x in stream.over(total, "Residuals")),
    )
    variables, coords = {}, step_coords(posterior.data)
    for (name, channel), both in zip(outputs.items(), sums, strict=True):
        lower, higher = both / posterior.n_draws
        if channel.discrete or channel.has_masses:
            own = np.maximum(1 - lower - higher, 0) * channel.is_mass(posterior.data)
            share = rng.random(lower.shape)
            lower, higher = lower + share * own, higher + (1 - share) * own
        # The smaller tail keeps its precision.
        z = special.ndtri(np.clip(np.minimum(lower, higher), 1e-300, 1)) * np.sign(higher - lower)
        z[~encoded.scored | (seen[channel].codes < 0)] = np.nan
        variables[name] = ("step", *channel.event_dims), z
        coords |= {dim: coordinate(model.coords[dim]) for dim in channel.event_dims}
    return xr.Dataset(variables, coords)


def autocorrelations(
    z: np.ndarray, data: Sequences, lags: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Within sequences, with the number of pairs behind each."""
    z, found = (z - np.nanmean(z)) / (np.nanstd(z) or 1.0), []
    for lag in lags:
        products = (z[lag:] * z[: max(len(z) - lag, 0)])[data.positions[lag:] >= lag]
        count = np.isfinite(products).sum()
        found.append((np.nansum(products) / max(count, 1), count))
    return tuple(np.transpose(found))


def _normality(z: np.ndarray, data: Sequences) -> tuple[float, str]:
    z = z[np.isfinite(z)]
    return stats.kstest(z, "norm").pvalue, f"mean {z.mean():.2f}, sd {z.std():.2f}"


def _independence(z: np.ndarray, data: Sequences) -> tuple[float, str]:
    found, counts = autocorrelations(z, data, _LAGS)
    squares = counts * found**2
    detail = f"{found[squares.argmax()]:.3f} at lag {_LAGS[squares.argmax()]}"
    return stats.chi2.sf(squares.sum(), max((counts > 0).sum(), 1)), detail


_RESIDUAL_TESTS = {"residual distribution": _normality, "residual autocorrelation": _independence}


class _Series:
    """Statistics of labels at the steps that are `seen`, with a name for each."""

    def __init__(self, data: Sequences, seen: np.ndarray, names: list[str]) -> None:
        self.names, self.n, steps = names, len(names), np.flatnonzero(seen)

        def reaching(lag: int) -> np.ndarray:
            later = steps[data.positions[steps] >= lag]
            return later[seen[later - lag]]

        self.steps, self.ends = steps, {lag: reaching(lag) for lag in _LAGS}
        self.linked = np.isin(steps, self.ends[1])
        self.thirds = np.intersect1d(self.ends[1], self.ends[2])

    def _shares(self, rows: np.ndarray, n_rows: int, columns: np.ndarray, n: int) -> np.ndarray:
        counts = np.bincount(rows * n + columns, minlength=n_rows * n).reshape(n_rows, n)
        return ((counts + 0.5 / n) / (counts.sum(1, keepdims=True) + 0.5)).ravel()

    def _moves(self, x: np.ndarray, lag: int) -> np.ndarray:
        return self._shares(x[self.ends[lag] - lag], self.n, x[self.ends[lag]], self.n)

    def dwell_times(self, x: np.ndarray) -> np.ndarray:
        x = x[self.steps]
        firsts = np.flatnonzero((x != np.roll(x, 1)) | ~self.linked)
        bins = np.frexp(np.diff(firsts, append=len(x)) - 1)[1].clip(max=len(_STAYS) - 1)
        return self._shares(x[firsts], self.n, bins, len(_STAYS))

    def transitions(self, x: np.ndarray) -> np.ndarray:
        t = self.thirds
        triples = self._shares(x[t - 2] * self.n + x[t - 1], self.n**2, x[t], self.n)
        return np.append(self._moves(x, 1), triples)

    def jumps(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([self._moves(x, lag) for lag in _JUMPS])

    def repeats(self, x: np.ndarray) -> np.ndarray:
        chance = np.square(np.bincount(x[self.steps]) / len(self.steps)).sum()
        same = [(x[t] == x[t - lag]).sum() / max(len(t), 1) for lag, t in self.ends.items()]
        return (np.array(same) - chance) / (1 - chance or 1.0)

    def checks(self) -> dict[str, tuple[Callable, list[str]]]:
        names = self.names
        pairs = [f"{a} to {b}" for a, b in product(names, names)]
        triples = [f"{a}, {b} to {c}" for a, b, c in product(names, names, names)]
        return {
            "dwell times": (
                self.dwell_times,
                [f"stays in {a} that last {n}" for a in names for n in _STAYS],
            ),
            "transition counts": (self.transitions, [f"moves from {x}" for x in pairs + triples]),
            "Chapman-Kolmogorov": (
                self.jumps,
                [f"{n}-step moves from {x}" for n in _JUMPS for x in pairs],
            ),
            "autocorrelation": (self.repeats, [f"agreement at lag {lag}" for lag in _LAGS]),
        }


def _coarse(labels: Labels, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A table from codes to the commonest labels and "others", and their names."""
    if len(labels) <= _MOST_LABELS:
        return np.arange(len(labels)), list(map(str, labels))
    common = np.sort(np.argsort(-counts)[: _MOST_LABELS - 1])
    table = np.full(len(labels), len(common))
    table[common] = np.arange(len(common))
    return table, [*(str(labels[k]) for k in common), "others"]


def _binning(channel: Channel, record: np.ndarray) -> tuple[Callable, list[str]]:
    seen = record[~np.isnan(record)]
    if channel.labels is not None:
        counts = np.bincount(seen.astype(int), minlength=len(channel.labels))
        table, names = _coarse(channel.labels, counts)
        return lambda x: table[np.nan_to_num(x).astype(int)], names
    cuts = np.unique(np.quantile(seen, [1 / 3, 2 / 3], method="lower"))
    return cuts.searchsorted, ["low", "middle", "high"] if len(cuts) > 1 else ["low", "high"]


def _judged(actual: np.ndarray, replicated: np.ndarray, names: list[str]) -> tuple[float, str]:
    """The share of replicates (draws, statistics) that stray at least as far as the data."""
    pool = np.vstack([replicated, actual[:1]])
    centre, spread = pool.mean(0), pool.std(0) + 1e-12
    ours, theirs = (np.square((x - centre) / spread) for x in (actual, replicated))
    worst = ours.mean(0).argmax()
    detail = f"{names[worst]}: {actual[:, worst].mean():.3f} seen, {centre[worst]:.3f} expected"
    return ((theirs.sum(1) >= ours.sum(1) - 1e-9).sum() + 1) / (len(pool)), detail


def _predictive_checks(
    posterior: Posterior, rng: np.random.Generator
) -> dict[tuple[str, str], tuple[float, str]]:
    model, data, fresh = posterior.model, posterior.data, blanked(posterior)
    seed, steps = rng.integers(2**63), np.arange(data.n_steps)
    subjects = {}
    for name, channel in posterior.model.outputs.items():
        record = channel.recorded(data).reshape(data.n_steps, -1)[:, 0]
        if not np.isnan(record).all():
            to_codes, names = _binning(channel, record)
            subjects[name] = to_codes, _Series(data, ~np.isnan(record), names).checks(), record
    if model.emissions:
        counts = np.bincount(
            posterior.stream.paths(slice(0, 1), rng)[0], minlength=model.space.size
        )
        table, names = _coarse(model.states, counts)
        on_paths = _Series(data, np.ones(data.n_steps, bool), names).checks()
        on_paths = {key: on_paths[key] for key in ("dwell times", "transition counts")}
    else:
        table, on_paths = steps, {}

    def measure(part: slice) -> dict[tuple[str, str], list[list[np.ndarray]]]:
        own = np.random.default_rng([seed, part.start])
        paths = fresh.stream.paths(part, own)
        found: dict[tuple[str, str], list[list[np.ndarray]]] = {}
        for name, (to_codes, checks, _) in subjects.items():
            channel = posterior.model.outputs[name]
            kept = channel.recorded(fresh.data).reshape(data.n_steps, -1)[:, 0]
            gaps, copies = np.isnan(kept), np.tile(kept, (len(paths), 1))
            drawn = channel.generate(fresh.part(part), paths, fresh.data, steps[gaps], own)
            copies[:, gaps] = drawn.reshape(len(paths), gaps.sum(), -1)[..., 0]
            codes = to_codes(copies)
            found |= {(k, name): [[f(x)] for x in codes] for k, (f, _) in checks.items()}
        if on_paths:
            both = list(zip(table[paths], table[posterior.stream.paths(part, own)], strict=True))
            found |= {
                (k, "hidden states"): [[f(x) for x in xs] for xs in both]
                for k, (f, _) in on_paths.items()
            }
        return found

    parts = [
        found
        for _, found in posterior.stream_of(posterior.stream.entries + data.n_steps).over(
            measure, "Checking"
        )
    ]
    results = {}
    for check, subject in parts[0]:
        values = np.concatenate([found[check, subject] for found in parts])
        if values.shape[1] == 2:
            actual, names = values[:, 1], on_paths[check][1]
        else:
            to_codes, checks, record = subjects[subject]
            actual, names = checks[check][0](to_codes(record))[None], checks[check][1]
        results[check, subject] = _judged(actual, values[:, 0], names)
    return results


def fit_checks(posterior: Posterior, rng: np.random.Generator) -> pd.DataFrame:
    if posterior.data.weights is not None:
        posterior = posterior.on(unweighted(posterior.data, rng))

    def thinned(most: int) -> Posterior:
        return posterior.thinned(min(posterior.n_draws, most))

    results = {}
    for name, array in residuals(thinned(100), rng).items():
        columns = [z for z in array.values.reshape(len(array), -1).T if np.isfinite(z).any()]
        for check, test in _RESIDUAL_TESTS.items():
            # The dimensions of a vector share one false-alarm rate.
            p_value, detail = min((test(z, posterior.data) for z in columns), default=(1.0, ""))
            results[check, str(name)] = min(p_value * max(len(columns), 1), 1.0), detail
    results |= _predictive_checks(
        thinned(max(FEWEST_DRAWS, int(_MOST_WORK / posterior.data.n_steps))), rng
    )
    table = pd.DataFrame.from_dict(results, "index", columns=["p_value", "farthest"])
    table.index = pd.MultiIndex.from_tuples(table.index, names=["check", "of"])
    table.insert(1, "passes", table["p_value"] >= LEVEL)
    return table
