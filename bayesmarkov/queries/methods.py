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
from . import prediction
from .pointwise import pointwise
from .posterior import Posterior, Seed, step_coords
from .prediction import where_defined

type Parts = Iterator[tuple[slice, np.ndarray]]


class QueryKeywords(DataKeywords, total=False):
    """How to read data, and which draws to use.

    Parameters
    ----------
    draws : int, optional
        Use that many evenly spaced draws, as one chain. By default all are used.
    progressbar : bool, default True
        Whether work that lasts more than a moment shows its progress.
    """

    draws: int | None
    progressbar: bool


class Queries(ABC):
    """Methods of every fit, and of `HiddenChain`.

    `data` is by default the fitted data. New data takes the data keywords of `fit`, and inherits
    those that the fit had. Per-step results run along `step`, sequence after sequence, with
    `sequence` and `time` coordinates. Probabilities are averaged over the draws, which new data
    does not reweight. `draws=` takes that many, evenly spaced, as one chain.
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
        """Each sequence's log predictive density, (sequence,): the log of its mean likelihood."""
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
        """The log probability of all the data together: one number."""
        posterior = self._posterior(data, **keywords)
        return _log_mean(pointwise(posterior, "sequence").parts, "log_likelihood")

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
        """log p(path, data), for a `path` with a state for every step."""
        return _log_mean(self._path_terms(path, data, keywords, given=False), "log_joint")

    def path_probability(
        self,
        path: object,
        data: object = None,
        *,
        log: bool = False,
        **keywords: Unpack[QueryKeywords],
    ) -> xr.DataArray:
        """p(path | data), or its `log`, which long paths need."""
        found = _log_mean(self._path_terms(path, data, keywords, given=True), "path_probability")
        return found if log else found.copy(data=np.exp(found.values))

    # Hidden states

    def filter(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """p(state | the data up to its step), (step, state).

        On the fitted data, the parameters were still learned from all of it.
        """
        posterior = self._posterior(data, **keywords)
        return where_defined(posterior, posterior.by_state(posterior.stream.filtered()))

    def smooth(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """p(state | all the data), (step, state)."""
        posterior = self._posterior(data, **keywords)
        return where_defined(posterior, posterior.by_state(posterior.stream.smoothed()))

    def viterbi(self, data: object = None, **keywords: Unpack[QueryKeywords]) -> xr.DataArray:
        """The most probable path, (step,).

        For a posterior it is the path whose log probability is highest on average over the
        draws: one path that is possible in every draw. It is not each step's likeliest state.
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
        """Joint draws of the states given the data, (..., step): one for each draw."""
        posterior = self._posterior(data, **keywords)
        found = posterior.drawn(np.arange(posterior.data.n_steps), random_seed, observed=False)
        return where_defined(posterior, found["states"])

    # Unseen observations

    def impute(
        self, data: object = None, *, random_seed: Seed = None, **keywords: Unpack[QueryKeywords]
    ) -> xr.Dataset:
        """Draws of `states` and the observations, (..., step): the data, with its gaps filled."""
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
        future : frame, optional
            Covariates, and times if you like, for those steps: for each sequence, or once for all.
        interval : float, optional
            In continuous time, the time between steps.

        Returns
        -------
        Dataset
            Draws of `states` and the observations, (..., step), and the exact `probability` of
            each state, (step, state). The coordinate `horizon` counts from 1.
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
        """New `states` and observations, (..., step): one data set for each draw.

        Parameters
        ----------
        steps, sequences : int
            The size of a data set. Without `steps`, it has the lengths, times and covariates of
            `data`, and keeps any first values that the model conditions on.
        start : state or probabilities, optional
            In place of the initial distribution. A chain that has none starts as the fitted
            sequences did.
        interval : float, optional
            In continuous time, the time between steps.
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
