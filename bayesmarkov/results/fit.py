"""The result of fitting a model."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from ..binding.counted import Counted, likelihood_of
from ..binding.likelihood import Likelihood
from ..binding.reader import DataKeywords, Reader
from ..data import Sequences
from ..data.aligned import Labels
from ..data.limits import whole_number
from ..priors.parameter import DRAW_KEYS
from ..queries import matrices
from ..queries.methods import Queries
from ..queries.posterior import Posterior, Seed, drawn_values
from ..queries.prediction import blanked
from ..sampling.diagnosis import sampling_problems
from ..sampling.draws import reported
from .description import draws_of, priors_of, title_of
from .files import FilePath

if TYPE_CHECKING:
    import pymc as pm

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

    def __init__(self, likelihood: Likelihood, reader: Reader, idata: xr.DataTree) -> None:
        self._likelihood, self._reader, self.idata = likelihood, reader, idata

    @property
    def states(self) -> Labels:
        """The labels of the states, in the order of the posterior's dimensions."""
        return self._likelihood.model.states

    @property
    def priors(self) -> pd.DataFrame:
        """Each parameter's `prior` in force, and whether it is a `default`."""
        return priors_of(self._likelihood.model)

    @cached_property
    def model(self) -> "pm.Model":
        """The `pymc.Model` whose posterior the draws represent."""
        from ..sampling.graph import build_model

        return build_model(self._likelihood)

    def __getstate__(self) -> dict[str, object]:
        """A PyMC model does not pickle, and is built again when needed."""
        return {name: x for name, x in vars(self).items() if name != "model"}

    def _posterior_on(self, data: Sequences | None) -> Posterior:
        model, draws = self._likelihood.model, self.idata["posterior"]
        values = drawn_values(model, self.idata)
        if lost := [p.name for p in model.unknowns if p.name not in values]:
            raise ValueError(
                f"idata's posterior has no draws of {lost}. Put them back, or fit again."
            )
        lead = {dim: draws.coords[dim].values for dim in ("chain", "draw")}
        # A key follows its draw's labels, and so stays with it when others are left out.
        seed = np.uint64(crc32(str(draws.attrs.get("random_seed")).encode()))
        chains, steps = map(pd.util.hash_array, lead.values())
        keys = (3 * chains[:, None] + steps + seed).astype(np.int64).reshape(-1, 1)
        values[DRAW_KEYS] = keys.repeat(2, axis=1)
        likelihood = self._likelihood if data is None else likelihood_of(model, data)
        return Posterior(likelihood, self._reader, model.completed(values, (len(keys),)), lead)

    # Transitions

    @property
    def transition(self) -> TransitionMatrix:
        """The transition matrix of every draw; between contexts, in a chain of higher order."""
        return matrices.single_matrix(self._posterior())

    def transition_at(
        self, frame: object = None, interval: ArrayLike | None = None
    ) -> TransitionMatrix:
        """The matrix at each row of `frame`: (chain, draw, row, from_state, to_state).

        `frame` holds covariates or subjects; a subject that was not fitted is a new one. In
        continuous time, `interval` is the time that passes, and `frame` may be left out.
        """
        return matrices.matrices_at(self._posterior(), frame, interval)

    @property
    def rates(self) -> RateMatrix:
        """A continuous-time chain without covariates: P(t), sojourn and passage times."""
        return self.rates_at(None)

    def rates_at(self, frame: object) -> RateMatrix:
        """A continuous-time chain at each `row` of the covariates in `frame`."""
        return matrices.rates_at(self._posterior(), frame)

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
        return "\n".join(problems + self._likelihood.remarks())

    def check(self, progressbar: bool = True) -> "Check":
        """Compare the posterior means with those of an independent, deterministic solver."""
        from .check import check

        return check(self._posterior(progressbar=progressbar), self.idata)

    # Predictive draws and criticism

    def sample_posterior_predictive(
        self, draws: int | None = None, random_seed: Seed = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the groups `posterior_predictive` and `observed_data` to `idata`, and return it."""
        return self._predict("posterior", self._posterior(None, draws, progressbar), random_seed)

    def sample_prior_predictive(
        self, draws: int = 500, random_seed: Seed = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the groups `prior`, `prior_predictive` and `observed_data`, and return `idata`."""
        rng, fitted = np.random.default_rng(random_seed), self._posterior()
        model = replace(fitted.model, transition=fitted.model.transition.before_data())
        values = model.prior_draws(rng, (1, whole_number(draws, "draws")))
        flat = {name: x[0] for name, x in values.items()}
        flat[DRAW_KEYS] = rng.integers(2**63, size=(draws, 2))
        lead, likelihood = (
            {"chain": np.arange(1), "draw": np.arange(draws)},
            likelihood_of(model, fitted.data),
        )
        self._predict("prior", Posterior(likelihood, self._reader, flat, lead, progressbar), rng)
        self.idata["prior"] = reported(model, values)
        return self.idata

    def _predict(self, source: str, posterior: Posterior, random_seed: Seed) -> xr.DataTree:
        drawn = blanked(posterior).drawn(np.arange(posterior.data.n_steps), random_seed)
        self.idata[f"{source}_predictive"] = drawn.drop_vars("states")
        self.idata["observed_data"] = posterior.recorded()
        return self.idata

    def compute_log_likelihood(
        self, kind: str | None = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Add the group `log_likelihood` to `idata`, for `arviz.loo`, and return `idata`.

        `kind` is as for `bayesmarkov.compare`.
        """
        from .validation import log_likelihood_group

        self.idata["log_likelihood"] = log_likelihood_group(
            self._posterior(None, None, progressbar), kind
        )
        return self.idata

    def log_marginal_likelihood(self) -> float:
        """The exact log probability of the data under the prior, for a conjugate chain."""
        if not isinstance(self._likelihood, Counted) or self._likelihood.conjugate is None:
            raise ValueError(
                "The marginal likelihood is exact only for a conjugate chain. Use bm.compare."
            )
        return self._likelihood.log_marginal()

    def residuals(
        self,
        data: object = None,
        *,
        random_seed: Seed = None,
        draws: int | None = 200,
        progressbar: bool = True,
        **keywords: Unpack[DataKeywords],
    ) -> xr.Dataset:
        """One-step pseudo-residuals (step,) of each channel: standard normal if the model is right.

        They are randomised for discrete data, and NaN where the model predicts nothing.
        """
        from .criticism import residuals

        return residuals(
            self._posterior(data, draws, progressbar, **keywords),
            np.random.default_rng(random_seed),
        )

    def fit_checks(
        self, draws: int = 400, random_seed: Seed = None, progressbar: bool = True
    ) -> pd.DataFrame:
        """Whether the data looks like the model's: residuals, dwell times, transition counts,
        autocorrelation and Chapman-Kolmogorov, each with a `p_value` and whether it `passes`.
        """
        from .criticism import FEWEST_DRAWS, fit_checks

        posterior = self._posterior(
            None, max(whole_number(draws, "draws"), FEWEST_DRAWS), progressbar
        )
        return fit_checks(posterior, np.random.default_rng(random_seed))

    def prior_sensitivity(self, **options: Any) -> pd.DataFrame:
        """ArviZ's power-scaling summary: how much each entry leans on the prior and on the data."""
        from .sensitivity import prior_sensitivity

        return prior_sensitivity(self._posterior(), self.idata, **options)

    # Output

    @property
    def plot(self) -> "Plots":
        """Figures, as in ``fit.plot.transition()``."""
        from .plots import Plots

        return Plots(self._posterior())

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page: verdict, model, estimates, diagnostics and checks."""
        from .report import write_report

        write_report(self._posterior(), self.idata, path)

    def save(self, path: FilePath) -> None:
        """Write one netCDF file, which `bayesmarkov.load`, xarray and ArviZ open."""
        from .storage import save

        save(self._likelihood, self._reader.keywords, self.idata, path)

    def __repr__(self) -> str:
        names = ", ".join(map(str, self.idata["posterior"]))
        return f"<{title_of(self._likelihood)}: {draws_of(self.idata)} of {names}>"
