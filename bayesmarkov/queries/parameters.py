"""The methods of a fit that give its matrices and parameters, at covariates if it has any."""

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..analysis.matrix import TransitionMatrix
from ..analysis.rates import RateMatrix
from . import matrices
from .effects import effects, parameters_at
from .methods import Queries


class ParameterQueries(Queries):
    # Transitions

    @property
    def transition(self) -> TransitionMatrix:
        """The transition matrix of every draw; between contexts, in a chain of higher order."""
        return matrices.single_matrix(self._posterior())

    def transition_at(
        self, frame: object = None, interval: ArrayLike | None = None
    ) -> TransitionMatrix:
        """The transition matrix at each row of `frame`.

        Parameters
        ----------
        frame : frame, optional
            Covariates or subjects; a subject that was not fitted is a new one, and without a
            formula's group column its effects are 0. In continuous time with no covariates the
            frame may be left out.
        interval : float or list of floats, optional
            The time that passes. It is needed in continuous time, and only there.

        Returns
        -------
        TransitionMatrix, (chain, draw, row, from_state, to_state)
            With no `row` if `frame` is left out, and with `interval` if there are several. The
            frame's columns are coordinates along `row`.
        """
        return matrices.matrices_at(self._posterior(), frame, interval)

    @property
    def rates(self) -> RateMatrix:
        """A continuous-time chain without covariates: P(t), sojourn and passage times."""
        return self.rates_at(None)

    def rates_at(self, frame: object) -> RateMatrix:
        """A continuous-time chain at each row of `frame`.

        Parameters
        ----------
        frame : frame
            The covariates that the rates depend on.

        Returns
        -------
        RateMatrix, (chain, draw, row, from_state, to_state)
        """
        return matrices.rates_at(self._posterior(), frame)

    def periodic_stationary(self, frame: object, interval: float | None = None) -> xr.DataArray:
        """The long-run share of each state at each step of a cycle that repeats for ever.

        Parameters
        ----------
        frame : frame
            The covariates of one whole cycle, a row for each of its steps, in order.
        interval : float, optional
            In continuous time, the time from each row to the next.

        Returns
        -------
        DataArray, (chain, draw, row, state)
        """
        return matrices.periodic_stationary(self._posterior(), frame, interval)

    # Covariates

    def parameters_at(self, frame: object) -> xr.Dataset:
        """The emissions' parameters and the initial distribution at each row of `frame`.

        Parameters
        ----------
        frame : frame
            Covariates and subjects. A parameter is left out if the frame lacks one of its
            covariates. Without a group's column its effects are 0; a new member has its own.

        Returns
        -------
        Dataset, (chain, draw, row, state)
            Named as in the posterior, with the frame's columns as coordinates along `row`.
        """
        return parameters_at(self._posterior(), frame)

    def effects(self, ci_prob: float = 0.95) -> pd.DataFrame:
        """What one more unit of each term does: an odds, hazard or plain ratio, or a difference.

        Parameters
        ----------
        ci_prob : float
            The probability in each equal-tailed interval.

        Returns
        -------
        DataFrame
            By `parameter`, the states or moves that it is `of`, and `term`: the kind of `effect`,
            its `median`, and its interval from `lower` to `upper`.
        """
        return effects(self._posterior(), ci_prob)
