"""The result of fitting a model."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.matrix import TransitionMatrix
from ..data import Sequences, read, unseen
from ..data.aligned import Labels, coordinate
from ..data.frames import as_frame
from ..data.limits import require_room, whole_number
from ..inference.diagnosis import sampling_problems, unlearned_rows
from ..inference.encoding import whole_contexts
from ..inference.problem import Problem
from ..inference.process import Process
from ..inference.queries import Queries, blanked
from ..inference.sampling import reported
from ..inference.scene import Scene
from ..priors.parameter import DRAW_KEYS, Values

if TYPE_CHECKING:
    from ..analysis.rates import RateMatrix
    from .check import Check
    from .plots import Plots


class Fit(Queries):
    """Posterior draws, with the model and data that they came from.

    Methods that take `data` use the fitted data by default. New data takes the data keywords of
    `fit`, and inherits those that the fit had. They also take `draws=`, to use that many evenly
    spaced draws, and `progressbar=`.

    Attributes
    ----------
    idata : xarray.DataTree
        The draws, for ArviZ. Every method reads the draws that are in it when called.
    """

    def __init__(
        self, model: Any, keywords: dict[str, Any], problem: Problem, idata: xr.DataTree
    ) -> None:
        self._model, self._keywords, self._problem = model, keywords, problem
        self.idata = idata

    @property
    def states(self) -> Labels:
        return self._problem.process.states

    @cached_property
    def model(self) -> Any:
        """The `pymc.Model` whose posterior the draws represent."""
        from ..inference.graph import build_model

        return build_model(self._problem)

    @property
    def _lead(self) -> dict[str, np.ndarray]:
        return {dim: self.idata["posterior"].coords[dim].values for dim in ("chain", "draw")}

    @property
    def _keys(self) -> np.ndarray:
        """They follow a draw's labels, and so stay with it when others are left out."""
        seed = crc32(str(self.idata["posterior"].attrs.get("random_seed")).encode())
        chains, draws = (pd.util.hash_array(x) for x in self._lead.values())
        keys = (3 * chains[:, None] + draws + np.uint64(seed)).astype(np.int64)
        return np.stack([keys, keys], axis=-1)

    def __getstate__(self) -> dict[str, Any]:
        """A PyMC model does not pickle, and is built again when needed."""
        return {name: x for name, x in vars(self).items() if name != "model"}

    def _values(self) -> Values:
        """Every parameter, fixed ones too, as (chains, draws, ...)."""
        process, posterior = self._problem.process, self.idata["posterior"]
        values = {
            name: posterior[name].transpose("chain", "draw", *dims).values
            for name, dims in process.dims.items()
            if name in posterior.data_vars
        }
        return process.completed(values, (posterior.sizes["chain"], posterior.sizes["draw"]))

    def _bound(self, data: Sequences) -> tuple[Process, Values, dict[str, np.ndarray]]:
        return self._problem.process, self._values() | {DRAW_KEYS: self._keys}, self._lead

    def _sequences(
        self, data: Any, keywords: dict[str, Any], values: bool | None = True
    ) -> Sequences:
        fitted = self._problem.data
        if data is None:
            if fitted is None:
                raise ValueError(
                    "This fit saw only counts, and no sequences. Pass data where the method takes "
                    "it, or else fit the sequences in a frame that is not lazy."
                )
            if keywords and values is not False:
                raise ValueError(f"{next(iter(keywords))}= applies only to new data. Pass data.")
            return fitted
        inherited: dict[str, Any] = {"missing": self._keywords.get("missing")}
        if (frame := as_frame(data)) is not None:
            data = frame  # so that a lazy one is collected once
            # Known states are optional, and so are ids and times beside covariates alone.
            optional = ["known_state"] if values else ["known_state", "sequence", "time"]
            inherited = {
                key: name
                for key, name in (self._keywords | ({} if values else keywords)).items()
                if key not in optional or frame.has(name)
            }
            keywords = keywords if values else {}
            if (inherited | keywords).get("time") is None:
                inherited.pop("step", None)
            elif fitted is not None and fitted.spacing is not None:
                inherited.setdefault("step", fitted.spacing)
        known = "known_state" in self._keywords
        found = self._model.read(data, values=values, may_know=known, **inherited | keywords)
        if self._model.irregular and fitted is not None and found.times is not None:
            unseen.like(found.times, fitted.times, "the new data")  # or the unit would change
        return found

    def _opening(self, scene: Scene) -> np.ndarray:
        problem, size = self._problem, self._problem.process.size
        if problem.data is None and "stationary" in scene.values:
            return scene.values["stationary"]
        if problem.data is None:
            raise ValueError("This chain has no single stationary distribution. Pass start=.")
        contexts = whole_contexts(problem.encoded, size)
        counts = np.bincount(contexts[problem.encoded.given & (contexts >= 0)], minlength=size)
        return counts / counts.sum()

    # Transitions

    def _drawn_matrices(self, matrices: np.ndarray, **extra: Any) -> xr.DataArray:
        process = self._problem.process
        states = process.coords["context"] if process.dynamics.order > 1 else process.states
        coords = self._lead | extra | dict.fromkeys(("from_state", "to_state"), coordinate(states))
        return xr.DataArray(matrices, coords, tuple(coords))

    @property
    def transition(self) -> TransitionMatrix:
        """The transition matrix of every draw; between contexts, in a chain of higher order."""
        process, dynamics = self._problem.process, self._problem.process.dynamics
        if dynamics.instead is not None:
            raise ValueError(f"There is no single matrix, since it depends on {dynamics.instead}.")
        shape = (*map(len, self._lead.values()), process.size, process.size)
        require_room(shape, "The matrices", "Read fit.idata.posterior['transition'] instead.")
        allowed = dynamics.steady(np, {"transition": 1.0 * dynamics.support}) > 0
        draws = self._drawn_matrices(dynamics.steady(np, self._values()))
        return TransitionMatrix.from_draws(draws, allowed)

    def _inputs_at(self, frame: Any) -> np.ndarray:
        columns = self._model.transition_columns
        if frame is None and columns:
            raise ValueError(f"The transitions depend on {list(columns)}. Pass a frame of them.")
        if frame is None or not columns:
            view = None if frame is None else as_frame(frame)
            return np.zeros((1 if view is None else view.n_rows, 0))
        inputs = self._problem.process.dynamics.inputs_at(read(frame, columns=columns))
        shape = (*map(len, self._lead.values()), len(inputs), *[len(self.states)] * 2)
        require_room(shape, "The matrices", "Ask for fewer rows at once.")
        return inputs

    def transition_at(self, frame: Any = None, interval: Any = None) -> TransitionMatrix:
        """The matrix at each row of `frame`: (chain, draw, row, from_state, to_state).

        `frame` holds covariates or subjects; a subject that was not fitted is a new one. In
        continuous time, `interval` is the time that passes, and `frame` may be left out.
        """
        if self._model.irregular != (interval is not None):
            raise ValueError("interval= is needed in continuous time, and only there.")
        if interval is not None:
            return self.rates_at(frame).transition(interval)
        dynamics, inputs = self._problem.process.dynamics, self._inputs_at(frame)
        if dynamics.instead is None:
            raise ValueError("This model has one matrix for all steps. Use fit.transition.")
        matrices = dynamics.matrices(np, self._values() | {DRAW_KEYS: self._keys}, inputs)
        draws = self._drawn_matrices(matrices, row=np.arange(len(inputs)))
        return TransitionMatrix.from_draws(draws, dynamics.support)

    @property
    def rates(self) -> "RateMatrix":
        """A continuous-time chain without covariates: P(t), sojourn and passage times."""
        return self.rates_at(None)

    def rates_at(self, frame: Any) -> "RateMatrix":
        """A continuous-time chain at each `row` of the covariates in `frame`."""
        from ..analysis.rates import RateMatrix

        dynamics: Any = self._problem.process.dynamics
        if not self._model.irregular:
            raise ValueError("Only bm.transitions.Rates has rates. Use fit.transition.")
        if frame is None and self._model.transition_columns:
            raise ValueError("The rates depend on the covariates. Call rates_at(frame).")
        inputs = self._inputs_at(frame)
        rates = dynamics.rates_at(np, self._values(), inputs)
        rates = rates - np.eye(len(self.states)) * rates.sum(-1, keepdims=True)
        draws = self._drawn_matrices(rates, row=np.arange(len(inputs))).rename("rates")
        return RateMatrix.from_draws(
            draws.isel(row=0, drop=True) if frame is None else draws, dynamics.allowed
        )

    # The draws

    def summary(self, **options: Any) -> pd.DataFrame:
        """Means, intervals and diagnostics of every entry; keywords go to `arviz.summary`."""
        import arviz as az

        # Entries that the prior fixes have no R-hat.
        with np.errstate(invalid="ignore", divide="ignore"):
            return az.summary(self.idata, **options)

    def diagnose(self) -> str:
        """Problems with the draws in plain words, one a line, with what to try."""
        problems = sampling_problems(self.idata) or ["Sampling went well."]
        return "\n".join(problems + unlearned_rows(self._problem))

    def check(self, progressbar: bool = True) -> "Check":
        """Compare the posterior means with those of an independent, deterministic solver."""
        from .check import check

        return check(self._problem, self.idata, self._values(), progressbar)

    # Predictive draws and criticism

    def sample_posterior_predictive(
        self, draws: int | None = None, random_seed: Any = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the groups `posterior_predictive` and `observed_data` to `idata`, and return it."""
        return self._predict("posterior", self._scene(None, draws, progressbar), random_seed)

    def sample_prior_predictive(
        self, draws: int = 500, random_seed: Any = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the groups `prior`, `prior_predictive` and `observed_data`, and return `idata`."""
        rng, process = np.random.default_rng(random_seed), self._problem.process
        process = replace(process, dynamics=process.dynamics.before_data())
        values = process.prior_draws(rng, (1, whole_number(draws, "draws")))
        flat = {name: x[0] for name, x in values.items()}
        flat[DRAW_KEYS] = rng.integers(2**63, size=(draws, 2))
        lead = {"chain": np.arange(1), "draw": np.arange(draws)}
        self._predict(
            "prior", Scene(process, flat, lead, self._sequences(None, {}), progressbar), rng
        )
        self.idata["prior"] = reported(process, values)
        return self.idata

    def _predict(self, source: str, scene: Scene, random_seed: Any) -> xr.DataTree:
        drawn = blanked(scene).drawn(np.arange(scene.data.n_steps), random_seed)
        self.idata[f"{source}_predictive"] = drawn.drop_vars("states")
        self.idata["observed_data"] = scene.recorded()
        return self.idata

    def compute_log_likelihood(
        self, kind: str | None = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the group `log_likelihood` to `idata`, for `arviz.loo`, and return `idata`.

        `kind` is as for `bayesmarkov.compare`.
        """
        from .comparison import log_likelihood_group

        self.idata["log_likelihood"] = log_likelihood_group(
            self._scene(None, None, progressbar), kind
        )
        return self.idata

    def log_marginal_likelihood(self) -> float:
        """The exact log probability of the data under the prior, for a conjugate chain."""
        from .comparison import log_marginal_likelihood

        return log_marginal_likelihood(self._problem)

    def residuals(
        self, data: Any = None, *, random_seed: Any = None, draws: int | None = 200, **keywords: Any
    ) -> xr.Dataset:
        """One-step pseudo-residuals (step,) of each channel: standard normal if the model is right.

        They are randomised for discrete data, and NaN where the model predicts nothing.
        """
        from .criticism import residuals

        return residuals(self._scene(data, draws, **keywords), np.random.default_rng(random_seed))

    def fit_checks(
        self, draws: int = 400, random_seed: Any = None, progressbar: bool = True
    ) -> pd.DataFrame:
        """Whether the data looks like the model's: residuals, dwell times, transition counts,
        autocorrelation and Chapman-Kolmogorov, each with a `p_value` and whether it `passes`.
        """
        from .criticism import FEWEST_DRAWS, fit_checks

        scene = self._scene(None, max(whole_number(draws, "draws"), FEWEST_DRAWS), progressbar)
        return fit_checks(scene, np.random.default_rng(random_seed))

    def prior_sensitivity(self, **options: Any) -> pd.DataFrame:
        """ArviZ's power-scaling summary: how much each entry leans on the prior and on the data."""
        from .sensitivity import prior_sensitivity

        return prior_sensitivity(self, **options)

    # Output

    @property
    def plot(self) -> "Plots":
        """Figures, as in ``fit.plot.transition()``."""
        from .plots import Plots

        return Plots(self)

    def report(self, path: Any) -> None:
        """Write one self-contained HTML page: verdict, model, estimates, diagnostics and checks."""
        from .report import write_report

        write_report(self, path)

    def save(self, path: Any) -> None:
        """Write one netCDF file, which `bayesmarkov.load`, xarray and ArviZ open."""
        from .storage import save

        save(self._model, self._keywords, self._problem, self.idata, path)

    def __repr__(self) -> str:
        posterior, process = self.idata["posterior"], self._problem.process
        kind = "hidden Markov model" if process.hidden else "Markov chain"
        method = "NUTS" if "sample_stats" in self.idata else "exact"
        return (
            f"<Fit of a {kind} with {len(self.states)} states: {posterior.sizes['chain']} x "
            f"{posterior.sizes['draw']} {method} draws of {', '.join(map(str, posterior))}>"
        )
