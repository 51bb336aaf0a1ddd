"""The result of fitting a model."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack
from zlib import crc32

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.counted import Counted, likelihood_of
from ..binding.likelihood import Likelihood
from ..binding.reader import DataKeywords, Reader
from ..data import Sequences
from ..data.aligned import Labels
from ..data.limits import whole_number
from ..keywords import documented
from ..priors.parameter import DRAW_KEYS
from ..queries.methods import Queries
from ..queries.parameters import ParameterQueries
from ..queries.posterior import Posterior, Seed, posterior_of
from ..queries.prediction import blanked
from ..sampling.diagnosis import modes_of, sampling_problems
from ..sampling.draws import reported
from .description import draws_of, priors_of, title_of
from .files import FilePath
from .maximum import MaximumLikelihood, maximum_likelihood
from .misused import misused_states
from .modes import modes_remarks, modes_table
from .names import naming_of, renamed
from .overruling import prior_conflicts

if TYPE_CHECKING:
    import pymc as pm

    from .check import Check
    from .plots import Plots


@documented(Queries.smooth)
class Fit(ParameterQueries):
    """Posterior draws, with the model and data that they came from.

    Methods that take `data` use the fitted data by default. New data takes the data keywords of
    `fit`, and inherits those that the fit had. They also take `draws=`, to use that many evenly
    spaced draws, and `progressbar=`.

    Attributes
    ----------
    idata : xarray.DataTree
        The draws, for ArviZ. Every method reads the draws that are in it when called.
    """

    _checked: tuple[object, "Check"] | None = None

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

    @property
    def modes(self) -> pd.DataFrame:
        """The posterior's modes, heaviest first, as numbered in ``idata.sample_stats["mode"]``.

        Each has its `probability` with a standard `error`, its number of `draws`, and the medians
        that it is `set_apart_by` from the heaviest other mode.
        """
        drawn = [p.name for p in self._likelihood.model.unknowns]
        return modes_table(self.idata, [name for name in drawn if name in self.idata["posterior"]])

    @cached_property
    def model(self) -> "pm.Model":
        """The `pymc.Model` whose posterior the draws represent."""
        from ..sampling.graph import build_model

        return build_model(self._likelihood)

    def __getstate__(self) -> dict[str, object]:
        """A PyMC model does not pickle, and is built again when needed."""
        return {name: x for name, x in vars(self).items() if name != "model"}

    def _posterior_on(self, data: Sequences | None) -> Posterior:
        posterior = posterior_of(self._likelihood, self._reader, self.idata)
        return posterior if data is None else posterior.on(data)

    # The draws

    def summary(self, **options: Any) -> pd.DataFrame:
        """Means, intervals and diagnostics of the draws.

        Parameters
        ----------
        **options
            Forwarded to `arviz.summary`, such as ``var_names`` or ``ci_prob``.

        Returns
        -------
        DataFrame
            One row for each entry of each posterior variable.
        """
        import arviz as az

        # Entries that the prior fixes have no R-hat.
        with np.errstate(invalid="ignore", divide="ignore"):
            return az.summary(self.idata, **options)

    def diagnose(self) -> str:
        """Problems with the draws or the priors in plain words, with what to try.

        Returns
        -------
        str
            One problem a line, or "Sampling went well.", and then any remarks on the data. A
            prior that overrules the data is such a problem, and so is a hidden state that is empty,
            or sits on an outlier or on repeated values.
        """
        problems = sampling_problems(self.idata)
        with suppress(ValueError):  # the user may have dropped variables from idata
            posterior = self._posterior()
            problems = misused_states(posterior) + problems + prior_conflicts(posterior)
        remarks = modes_remarks(self.idata) + self._likelihood.remarks()
        return "\n".join((problems or ["Sampling went well."]) + remarks)

    def rename_states(self, names: Mapping[Hashable, Hashable]) -> "Fit":
        """The same fit under other names. Each state keeps its place, its priors and its draws.

        Parameters
        ----------
        names : dict
            From old names to new ones. States that it leaves out keep theirs.

        Returns
        -------
        Fit
            A new one. States in data that you pass to it go by the new names.

        Examples
        --------
        >>> import bayesmarkov as bm
        >>> bm.MarkovChain().fit([0, 0, 1, 0]).rename_states({0: "dry", 1: "wet"}).states
        ('dry', 'wet')
        """
        likelihood, idata = renamed(self._likelihood, self.idata, names)
        reader = replace(self._reader, specification=likelihood.model.specification)
        return Fit(likelihood, reader, idata)

    def maximum_likelihood(self) -> MaximumLikelihood:
        """The maximum of the likelihood, in which no prior plays a part. Fixed values stay fixed.

        Where the likelihood has no bound, as with a Normal state on one point, this is the best
        local maximum and says so. If there is none near the posterior, it raises `ValueError`.

        Returns
        -------
        MaximumLikelihood
            With `log_likelihood`, `values` (named as in the posterior), `n_parameters`, `aic`,
            `bic`, the `n_observations` that BIC uses, and `notes`.

        Examples
        --------
        >>> import bayesmarkov as bm
        >>> bm.MarkovChain().fit("aaabbab").maximum_likelihood()
        Maximum log-likelihood -4.1589, with 2 parameters in transition, stationary
        AIC 12.32; BIC 11.90, for 6 observations
        """
        return self._maximum

    @cached_property
    def _maximum(self) -> MaximumLikelihood:
        return maximum_likelihood(self._posterior())

    def check(self, progressbar: bool = True) -> "Check":
        """Compare the posterior means with those of an independent, deterministic solver.

        Returns
        -------
        Check
            Its `verdict` is "agree", "disagree" or "inconclusive", its `reason` says why, and its
            `table` has a row for each entry checked.
        """
        from .check import check

        posterior = self._posterior(progressbar=progressbar)
        # The report reuses the verdict, as long as the draws are the same.
        drawn = (*posterior.values.values(), modes_of(self.idata))
        key = [crc32(np.ascontiguousarray(x).data) for x in drawn], [*self.idata["posterior"]]
        if self._checked is None or self._checked[0] != key:
            self._checked = key, check(posterior, self.idata)
        return self._checked[1]

    # Predictive draws and criticism

    def sample_posterior_predictive(
        self, draws: int | None = None, random_seed: Seed = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Simulate the fitted data again from each draw, for ArviZ.

        Returns
        -------
        DataTree
            `idata`, with the new groups `posterior_predictive`, (chain, draw, step), and
            `observed_data`, (step,).
        """
        return self._predict("posterior", self._posterior(None, draws, progressbar), random_seed)

    def sample_prior_predictive(
        self, draws: int = 500, random_seed: Seed = None, progressbar: bool = True
    ) -> xr.DataTree:
        """Draw parameters from the prior, and from each draw data like the fitted, for ArviZ.

        Parameters
        ----------
        draws : int
            How many to take from the prior.

        Returns
        -------
        DataTree
            `idata`, with the new groups `prior`, `prior_predictive`, (chain, draw, step) in one
            chain, and `observed_data`, (step,).
        """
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
        """The pointwise log-likelihood, for `arviz.loo`.

        Parameters
        ----------
        kind : {"observation", "sequence", "one_step"}, optional
            What each term leaves out, as for `bayesmarkov.compare`.

        Returns
        -------
        DataTree
            `idata`, with the new group `log_likelihood`, (chain, draw, step or sequence).
        """
        from .validation import log_likelihood_group

        self.idata["log_likelihood"] = log_likelihood_group(
            self._posterior(None, None, progressbar), kind
        )
        return self.idata

    def log_marginal_likelihood(self) -> float:
        """The exact log probability of the data under the prior, for a conjugate chain.

        Returns
        -------
        float

        Examples
        --------
        >>> import bayesmarkov as bm
        >>> fit = bm.MarkovChain().fit("aab")
        >>> round(float(np.exp(fit.log_marginal_likelihood())), 4)  # 1/2 for a to a, then 1/3
        0.1667
        """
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
        """One-step pseudo-residuals, which are standard normal if the model is right.

        They are randomised for discrete data, and NaN where the model predicts nothing.

        Returns
        -------
        Dataset
            A variable for each observed column, (step,), with one more dimension for a vector.
        """
        from .criticism import residuals

        return residuals(
            self._posterior(data, draws, progressbar, **keywords),
            np.random.default_rng(random_seed),
        )

    def fit_checks(
        self, draws: int = 400, random_seed: Seed = None, progressbar: bool = True
    ) -> pd.DataFrame:
        """Whether the data looks like data from the model.

        The checks are on residuals, dwell times, transition counts, autocorrelation and the
        Chapman-Kolmogorov equations.

        Parameters
        ----------
        draws : int
            The most data sets to simulate. A number too small for the p-values is raised.

        Returns
        -------
        DataFrame
            A row for each `check` and what it is `of`, with its `p_value`, whether it `passes`,
            and the statistic that strays `farthest`.
        """
        from .criticism import FEWEST_DRAWS, fit_checks

        posterior = self._posterior(
            None, max(whole_number(draws, "draws"), FEWEST_DRAWS), progressbar
        )
        return fit_checks(posterior, np.random.default_rng(random_seed))

    def prior_sensitivity(self, **options: Any) -> pd.DataFrame:
        """How much each entry leans on the prior and on the data, by ArviZ's power scaling.

        Parameters
        ----------
        **options
            Forwarded to `arviz.psense_summary`, such as ``var_names`` or ``threshold``.

        Returns
        -------
        DataFrame
            One row for each entry that varies.
        """
        from .sensitivity import prior_sensitivity

        return prior_sensitivity(self._posterior(), self.idata, **options)

    # Output

    @property
    def plot(self) -> "Plots":
        """Figures, as in ``fit.plot.transition()``."""
        from .plots import Plots

        return Plots(self._posterior())

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page: verdict, model, estimates, diagnostics and checks.

        Parameters
        ----------
        path : str or Path
            A file that is there already is replaced.
        """
        from .report import write_report

        write_report(self._posterior(), self.idata, self.check, path)

    def save(self, path: FilePath) -> None:
        """Write one netCDF file, which `bayesmarkov.load`, xarray and ArviZ open.

        Parameters
        ----------
        path : str or Path
            A file that is there already is replaced. The new one holds the data too.
        """
        from .storage import save

        save(self._likelihood, self._reader.keywords, self.idata, path)

    def __repr__(self) -> str:
        names = ", ".join(map(str, self.idata["posterior"]))
        parts = [f"{title_of(self._likelihood)}: {draws_of(self.idata)} of {names}"]
        with suppress(ValueError):  # the user may have cut idata
            parts += filter(None, [naming_of(self._likelihood, self.idata)])
        return f"<{'; '.join(parts)}>"
