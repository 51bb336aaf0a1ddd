"""What can be asked of a model whose parameters are known or drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from ..binding.reader import DataKeywords, Reader
from ..data import VALUE, Sequences, read
from ..data.aligned import coordinate
from ..keywords import documented
from . import prediction
from .pointwise import pointwise, weighted
from .posterior import Posterior, Seed, step_coords
from .prediction import where_defined

type Parts = Iterator[tuple[slice, np.ndarray]]


class QueryKeywords(DataKeywords, total=False):
    """How to read data, and which draws to use.

    Parameters
    ----------
    draws : int, optional
        Use that many evenly spaced draws of a fit, as one chain; None uses all. For a
        `HiddenChain`, it is the number of draws to make.
    """

    draws: int | None
    progressbar: bool


_SHARED = """
Parameters
----------
data : sequence, list of sequences or long frame, optional
    By default the fitted data. New data inherits the data keywords that the fit had, and does
    not reweight the draws.
path : sequence or list of sequences
    A hidden state for every step of the data.
interval : float, optional
    In continuous time, the time between steps.
"""


@documented(_SHARED, QueryKeywords, defaults={"draws": None, "progressbar": True})
class Queries(ABC):
    """Methods of every fit, and of `HiddenChain`.

    Per-step results run along `step`, sequence after sequence, with `sequence` and `time`
    coordinates. Probabilities are averaged over the draws. A `HiddenChain` has no `chain`, and has
    `draw` only if `draws` is given.
    """

    _reader: Reader

    @abstractmethod
    def _posterior_on(self, data: Sequences | None) -> Posterior:
        """All draws, with `data` or else the fitted data."""

    def _posterior(
        self,
        data: object = None,
        draws: int | None = None,
        progressbar: bool = True,
        **keywords: Unpack[DataKeywords],
    ) -> Posterior:
        if data is None and keywords:
            raise ValueError(f"{next(iter(keywords))}= applies only to new data. Pass data.")
        if data is not None and not isinstance(data, Sequences):
            data = self._reader.read(data, **keywords)
        return replace(self._posterior_on(data).thinned(draws), progressbar=progressbar)

    # The likelihood

    def score(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """Each sequence's log predictive density: the log of its mean likelihood over the draws.

        Returns
        -------
        DataArray, (sequence,)
        """
        posterior = self._posterior(data, **keywords)
        total = np.full(len(posterior.data.names), -np.inf)
        for _, terms in pointwise(posterior, "sequence").parts:
            total = np.logaddexp(total, logsumexp(terms, axis=0))
        return xr.DataArray(
            total - np.log(posterior.n_draws), {"sequence": posterior.data.names}, name="score"
        )

    def log_likelihood(
        self, data: object = None, **keywords: Unpack[QueryKeywords]
    ) -> xr.DataArray:
        """The log probability of all the data together: the log of its mean over the draws.

        Returns
        -------
        DataArray, ()
        """
        posterior = self._posterior(data, **keywords)
        return _log_mean(weighted(posterior), "log_likelihood")

    def _path_terms(
        self, path: object, data: object, keywords: QueryKeywords, given: bool
    ) -> Parts:
        posterior = self._posterior(data, **keywords)
        stream, states = posterior.stream, read(np.asarray(path) if hasattr(path, "dims") else path)
        codes = states.labels(VALUE, posterior.model.states).codes
        fitting = len(codes) == posterior.data.n_steps and set(states.offsets) <= set(
            posterior.data.offsets
        )
        if not posterior.model.emissions or not fitting or codes.min() < 0:
            raise ValueError(
                f"path must hold a hidden state for each of the data's {posterior.data.n_steps:,} "
                "steps. For an observed chain, use log_likelihood(path)."
            )

        def terms(part: slice) -> np.ndarray:
            if not given:
                return stream.log_joints(part, codes)
            total = stream.log_likelihoods(part)
            stream.require_possible(stream.tables(part)[0], total)
            return stream.log_joints(part, codes) - total

        return stream.over(terms, "Scoring")

    def log_joint(
        self, path: object, data: object = None, **keywords: Unpack[QueryKeywords]
    ) -> xr.DataArray:
        """log p(path, data): the log of its mean over the draws.

        Returns
        -------
        DataArray, ()
        """
        return _log_mean(self._path_terms(path, data, keywords, given=False), "log_joint")

    def path_probability(
        self,
        path: object,
        data: object = None,
        *,
        log: bool = False,
        **keywords: Unpack[QueryKeywords],
    ) -> xr.DataArray:
        """p(path | data), averaged over the draws.

        Parameters
        ----------
        log : bool
            Give its logarithm, which long paths need.

        Returns
        -------
        DataArray, ()
        """
        found = _log_mean(self._path_terms(path, data, keywords, given=True), "path_probability")
        return found if log else found.copy(data=np.exp(found.values))

    # Hidden states

    def filter(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """p(state | the data up to its step), averaged over the draws.

        On the fitted data, the parameters were still learned from all of it.

        Returns
        -------
        DataArray, (step, state)
        """
        posterior = self._posterior(data, **keywords)
        return where_defined(posterior, posterior.by_state(posterior.stream.filtered()))

    def smooth(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """p(state | all the data), averaged over the draws.

        Returns
        -------
        DataArray, (step, state)
            Sequence after sequence, with `sequence` and `time` coordinates along `step`.

        Examples
        --------
        >>> import bayesmarkov as bm
        >>> known = bm.HiddenChain([[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]], [0.5, 0.5])
        >>> known.smooth([0, None, 1]).sel(state=1).values.round(2)
        array([0.41, 0.5 , 0.6 ])
        """
        posterior = self._posterior(data, **keywords)
        return where_defined(posterior, posterior.by_state(posterior.stream.smoothed()))

    def viterbi(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """The most probable path.

        For a posterior it is the path whose log probability is highest on average over the
        draws: one path that is possible in every draw. It is not each step's likeliest state.

        Returns
        -------
        DataArray of state labels, (step,)
        """
        posterior = self._posterior(data, **keywords)
        space = posterior.model.space
        path = coordinate(space.states)[space.shown][posterior.stream.best_path()]
        return where_defined(
            posterior, xr.DataArray(path, step_coords(posterior.data), "step", "states")
        )

    def sample_paths(
        self, data: object = None, *, random_seed: Seed = None, **keywords: Unpack[QueryKeywords]
    ) -> xr.DataArray:
        """Joint draws of the states given the data: one path for each draw of the parameters.

        Returns
        -------
        DataArray of state labels, (chain, draw, step)
            For a `HiddenChain`, (step,), or (draw, step) if `draws` is given.
        """
        posterior = self._posterior(data, **keywords)
        found = posterior.drawn(np.arange(posterior.data.n_steps), random_seed, observed=False)
        return where_defined(posterior, found["states"])

    # Unseen observations

    def impute(
        self, data: object = None, *, random_seed: Seed = None, **keywords: Unpack[QueryKeywords]
    ) -> xr.Dataset:
        """Draws of the data with its gaps filled, and of the states behind it.

        Returns
        -------
        Dataset
            `states` and the observations, (chain, draw, step) for a fit.
        """
        posterior = self._posterior(data, **keywords)
        return where_defined(
            posterior, posterior.drawn(np.arange(posterior.data.n_steps), random_seed)
        )

    def forecast(
        self,
        steps: int,
        data: object = None,
        *,
        future: object = None,
        interval: float | None = None,
        random_seed: Seed = None,
        **keywords: Unpack[QueryKeywords],
    ) -> xr.Dataset:
        """The next `steps` steps of each sequence, given its history.

        Parameters
        ----------
        steps : int
            How far to look past the end of each sequence.
        future : frame, optional
            Covariates, and times if you like, for those steps: for each sequence, or once for all.

        Returns
        -------
        Dataset
            Draws of `states` and the observations, (chain, draw, step) for a fit, and the exact
            `probability` of each state, (step, state). The coordinate `horizon` counts from 1.
        """
        posterior = self._posterior(data, **keywords)
        placing = {
            k: x for k, x in keywords.items() if k in ("sequence", "time", "step", "missing")
        }
        return prediction.forecast(posterior, steps, future, interval, random_seed, placing)

    def simulate(
        self,
        steps: int | None = None,
        data: object = None,
        *,
        sequences: int = 1,
        start: object = None,
        interval: float | None = None,
        random_seed: Seed = None,
        draws: int | None = None,
        progressbar: bool = True,
        **keywords: Unpack[DataKeywords],
    ) -> xr.Dataset:
        """New states and observations: one data set for each draw.

        Parameters
        ----------
        steps : int, optional
            The length of each sequence. Without it, a data set has the lengths, times and
            covariates of `data`, and keeps any first values that the model conditions on.
        sequences : int
            How many sequences of `steps` steps a data set has.
        start : state or probabilities, optional
            In place of the initial distribution. A chain that has none starts as the fitted
            sequences did.

        Returns
        -------
        Dataset
            `states` and the observations, (chain, draw, step) for a fit.
        """
        if steps is not None and data is not None:
            raise ValueError("steps and data both set the length. Give one of them.")
        if (steps is None and sequences != 1) or (steps is not None and keywords):
            raise ValueError(
                f"{next(iter(keywords), 'sequences')}= does not apply here. Give steps with "
                "sequences=, or data with its keywords; the seed is random_seed=."
            )
        if steps is not None:
            data = prediction.blank(self._reader, sequences, steps, interval)
        elif data is not None:
            data, keywords = self._reader.read(data, "optional", **keywords), {}
        posterior = self._posterior(data, draws, progressbar, **keywords)
        return prediction.simulate(posterior, start, self._posterior, random_seed)


def posterior_of(fit: Queries, data: object = None, **keywords: Unpack[QueryKeywords]) -> Posterior:
    """The draws of a fit, with its own data or with `data`, for functions of several fits."""
    return fit._posterior(data, **keywords)


def _log_mean(parts: Parts, name: str) -> xr.DataArray:
    totals = np.concatenate([terms.sum(1) for _, terms in parts])
    return xr.DataArray(logsumexp(totals) - np.log(len(totals)), name=name)
