"""The result of fitting a model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.matrix import TransitionMatrix
from ..data.aligned import Labels
from ..inference.diagnosis import sampling_problems, unlearned_rows
from ..inference.problem import Problem
from ..inference.sampling import labelled
from ..priors.parameter import Values

if TYPE_CHECKING:
    from .check import Check


class Fit:
    """Posterior draws, with the model and data that they came from.

    Attributes
    ----------
    idata : xarray.DataTree
        The draws, for ArviZ. Every method reads the draws that are in it when called.
    """

    def __init__(self, problem: Problem, idata: xr.DataTree) -> None:
        self._problem = problem
        self.idata = idata

    @property
    def states(self) -> Labels:
        return self._problem.process.states

    @cached_property
    def model(self) -> Any:
        """The `pymc.Model` whose posterior the draws represent."""
        from ..inference.graph import build_model

        return build_model(self._problem)

    def _values(self) -> Values:
        """Every parameter, fixed ones too, as (chains, draws, ...)."""
        process, posterior = self._problem.process, self.idata["posterior"]
        values = {
            name: posterior[name].transpose("chain", "draw", *dims).values
            for name, dims in process.dims.items()
            if name in posterior
        }
        return process.completed(values, (posterior.sizes["chain"], posterior.sizes["draw"]))

    @property
    def transition(self) -> TransitionMatrix:
        """The transition matrix of every draw."""
        process = self._problem.process
        draws = labelled(process, {"transition": self._values()["transition"]})["transition"]
        axes = {dim: self.idata["posterior"][dim] for dim in ("chain", "draw")}
        return TransitionMatrix.from_draws(draws.assign_coords(axes), process.dynamics.support)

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

    def check(self) -> "Check":
        """Compare the posterior means with those of an independent, deterministic solver."""
        from .check import check

        return check(self._problem, self.idata, self._values())

    def __repr__(self) -> str:
        posterior, process = self.idata["posterior"], self._problem.process
        kind = "hidden Markov model" if process.hidden else "Markov chain"
        method = "NUTS" if "sample_stats" in self.idata else "exact"
        return (
            f"<Fit of a {kind} with {len(self.states)} states: {posterior.sizes['chain']} x "
            f"{posterior.sizes['draw']} {method} draws of {', '.join(map(str, posterior))}>"
        )
