"""What can be asked of a model whose parameters are known or drawn."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from ..analysis.labelling import Labelling
from ..data import VALUE, Sequences, read, unseen
from ..data.aligned import coordinate
from ..data.limits import whole_number
from ..priors.parameter import DRAW_KEYS, Values
from .encoding import whole_contexts
from .pointwise import pointwise
from .process import Process
from .scene import Scene, step_coords


class Queries(ABC):
    """Methods of every fit, and of `HiddenChain`.

    `data` is by default the fitted data. New data takes the data keywords of `fit`, and inherits
    those that the fit had. Per-step results run along `step`, sequence after sequence, with
    `sequence` and `time` coordinates. Probabilities are averaged over the draws, which new data
    does not reweight. `draws=` takes that many, evenly spaced, as one chain.
    """

    _model: Any

    @abstractmethod
    def _sequences(
        self, data: Any, keywords: dict[str, Any], values: bool | None = True
    ) -> Sequences:
        """`data` as the model reads it. `values` is as for `Model.read`."""

    @abstractmethod
    def _bound(self, data: Sequences) -> tuple[Process, Values, dict[str, np.ndarray]]:
        """The process, its completed values with leading axes, and their coordinates."""

    def _scene_of(self, data: Sequences, draws: int | None, progressbar: bool) -> Scene:
        process, values, lead = self._bound(data)
        total = int(np.prod([len(x) for x in lead.values()]))
        values = {DRAW_KEYS: np.zeros(2, np.int64)} | values
        values = {name: x.reshape(total, *x.shape[len(lead) :]) for name, x in values.items()}
        if draws is not None:
            process.require_room((whole_number(draws, "draws"),))
            picks = np.arange(draws) * total // draws
            values = {
                name: x[picks] if total > 1 else np.broadcast_to(x, (draws, *x.shape[1:]))
                for name, x in values.items()
            }
            lead = ({"chain": np.arange(1)} if lead else {}) | {"draw": np.arange(draws)}
        return Scene(process, values, lead, data, progressbar)

    def _scene(
        self, data: Any = None, draws: int | None = None, progressbar: bool = True, **keywords: Any
    ) -> Scene:
        return self._scene_of(self._sequences(data, keywords), draws, progressbar)

    # The likelihood

    def score(self, data: Any = None, **keywords: Any) -> xr.DataArray:
        """Each sequence's log predictive density, (sequence,): the log of its mean likelihood."""
        scene = self._scene(data, **keywords)
        total = np.full(len(scene.data.names), -np.inf)
        for _, terms in pointwise(scene, "sequence").parts:
            total = np.logaddexp(total, logsumexp(terms, axis=0))
        return xr.DataArray(
            total - np.log(scene.n_draws), {"sequence": scene.data.names}, name="score"
        )

    def log_likelihood(self, data: Any = None, **keywords: Any) -> xr.DataArray:
        """The log probability of all the data together: one number."""
        scene = self._scene(data, **keywords)
        return _log_mean(pointwise(scene, "sequence").parts, "log_likelihood")

    def _path_terms(self, path: Any, data: Any, keywords: dict[str, Any], given: bool) -> Any:
        scene = self._scene(data, **keywords)
        stream, states = scene.stream, read(np.asarray(path) if hasattr(path, "dims") else path)
        codes = states.labels(VALUE, scene.process.states).codes
        fitting = len(codes) == scene.data.n_steps and set(states.offsets) <= set(
            scene.data.offsets
        )
        if not scene.process.hidden or not fitting or codes.min() < 0:
            raise ValueError(
                f"path must hold a hidden state for each of the data's {scene.data.n_steps:,} "
                "steps. For an observed chain, use log_likelihood(path)."
            )

        def terms(part: slice) -> np.ndarray:
            if not given:
                return stream.log_joints(part, codes)
            total = stream.log_likelihoods(part)
            stream.require_possible(stream.tables(part)[0], total)
            return stream.log_joints(part, codes) - total

        return stream.over(terms, "Scoring")

    def log_joint(self, path: Any, data: Any = None, **keywords: Any) -> xr.DataArray:
        """log p(path, data), for a `path` with a state for every step."""
        return _log_mean(self._path_terms(path, data, keywords, given=False), "log_joint")

    def path_probability(
        self, path: Any, data: Any = None, *, log: bool = False, **keywords: Any
    ) -> xr.DataArray:
        """p(path | data), or its `log`, which long paths need."""
        found = _log_mean(self._path_terms(path, data, keywords, given=True), "path_probability")
        return found if log else found.copy(data=np.exp(found.values))

    # Hidden states

    def filter(self, data: Any = None, **keywords: Any) -> xr.DataArray:
        """p(state | the data up to its step), (step, state).

        On the fitted data, the parameters were still learned from all of it.
        """
        scene = self._scene(data, **keywords)
        return _where_defined(scene, scene.by_state(scene.stream.filtered()))

    def smooth(self, data: Any = None, **keywords: Any) -> xr.DataArray:
        """p(state | all the data), (step, state)."""
        scene = self._scene(data, **keywords)
        return _where_defined(scene, scene.by_state(scene.stream.smoothed()))

    def viterbi(self, data: Any = None, **keywords: Any) -> xr.DataArray:
        """The most probable path, (step,).

        For a posterior it is the path whose log probability is highest on average over the
        draws: one path that is possible in every draw. It is not each step's likeliest state.
        """
        scene = self._scene(data, **keywords)
        states = scene.process.states
        path = coordinate(states)[scene.stream.best_path() % len(states)]
        return _where_defined(scene, xr.DataArray(path, step_coords(scene.data), "step", "states"))

    def sample_paths(
        self, data: Any = None, *, random_seed: Any = None, **keywords: Any
    ) -> xr.DataArray:
        """Joint draws of the states given the data, (..., step): one for each draw."""
        scene = self._scene(data, **keywords)
        found = scene.drawn(np.arange(scene.data.n_steps), random_seed, observed=False)
        return _where_defined(scene, found["states"])

    # Unseen observations

    def impute(self, data: Any = None, *, random_seed: Any = None, **keywords: Any) -> xr.Dataset:
        """Draws of `states` and the observations, (..., step): the data, with its gaps filled."""
        scene = self._scene(data, **keywords)
        return _where_defined(scene, scene.drawn(np.arange(scene.data.n_steps), random_seed))

    def forecast(
        self,
        steps: int,
        data: Any = None,
        *,
        future: Any = None,
        interval: float | None = None,
        random_seed: Any = None,
        **keywords: Any,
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
        steps, scene = whole_number(steps, "steps"), self._scene(data, **keywords)
        scene, model, interval = _recent(scene), self._model, self._checked(interval)
        placing = {k: x for k, x in keywords.items() if k in ("sequence", "time", "step")}
        ahead = None if future is None else self._sequences(future, placing, values=False)
        if ahead is not None:
            known = {key: x for key, x in ahead.columns.items() if key in model.covariates}
            ahead = replace(ahead, columns=known)
        longer = unseen.extended(scene.data, steps, ahead, model.held, interval, model.irregular)
        if model.irregular and longer.times is None:
            raise ValueError("In continuous time a forecast needs interval=, or times in future=.")
        horizon = longer.positions - np.repeat(scene.data.lengths - 1, longer.lengths)
        at = np.flatnonzero(horizon > 0)
        found = replace(scene, data=longer).drawn(at, random_seed, filtered=True)
        return found.assign_coords(horizon=("step", horizon[at]))

    def simulate(
        self,
        steps: int | None = None,
        data: Any = None,
        *,
        sequences: int = 1,
        start: Any = None,
        interval: float | None = None,
        random_seed: Any = None,
        draws: int | None = None,
        progressbar: bool = True,
        **keywords: Any,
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
        if steps is None:
            frame = self._sequences(data, keywords, values=None)
        else:
            sizes = whole_number(sequences, "sequences"), whole_number(steps, "steps")
            frame = unseen.blank(*sizes, self._model.keys, self._checked(interval))
            new = np.repeat(np.array([f"new subject {i}" for i in range(sizes[0])], object), steps)
            frame.columns.update(dict.fromkeys(self._model.held, new))
        scene = self._scene_of(frame, draws, progressbar)
        scene = blanked(scene, keep_first=start is None or scene.process.hidden)
        rng, keys = np.random.default_rng(random_seed), scene.values[DRAW_KEYS].copy()
        if self._model.held:
            keys[:, 1] = rng.integers(2**63, size=len(keys))
        scene = replace(scene, values=scene.values | {DRAW_KEYS: keys})
        law: Any
        if start is not None:
            states = (
                scene.process.coords.get("context") if scene.process.dynamics.order > 1 else None
            )
            law = Labelling(states or scene.process.states, xr.Coordinates()).laws(start, "start")
        else:
            law = self._opening(scene) if _unstarted(scene).any() else None
        if law is not None:
            initial = np.broadcast_to(law, (scene.n_draws, scene.process.size))
            scene = replace(scene, values=scene.values | {"initial": initial})
        return scene.drawn(np.arange(frame.n_steps), rng)

    def _opening(self, scene: Scene) -> np.ndarray:
        """Where simulations start, in a chain that has no initial distribution."""
        raise NotImplementedError

    def _checked(self, interval: Any) -> Any:
        if interval is not None and not self._model.irregular:
            raise ValueError("interval= is for continuous time. Here a step is a step: remove it.")
        number = isinstance(interval, Real) and not isinstance(interval, np.timedelta64)
        if interval is not None and not (number and 0 < float(interval) < np.inf):
            raise ValueError(
                f"interval must be a positive number (days, for dates), not {interval!r}."
            )
        return interval


def _log_mean(parts: Any, name: str) -> xr.DataArray:
    totals = np.concatenate([terms.sum(1) for _, terms in parts])
    return xr.DataArray(logsumexp(totals) - np.log(len(totals)), name=name)


def _unstarted(scene: Scene) -> np.ndarray:
    """The steps before the first whole context of a chain that has no initial distribution."""
    if "initial" in scene.values:
        return np.zeros(scene.data.n_steps, bool)
    gaps = np.isnan(scene.process.channels[0].recorded(scene.data))
    return scene.encoded.given & gaps


def _where_defined[T: (xr.DataArray, xr.Dataset)](scene: Scene, result: T) -> T:
    """NaN at gaps that come before anything that the model conditions on."""
    undefined = _unstarted(scene)
    if "initial" not in scene.values and scene.process.dynamics.order > 1:
        raise ValueError("A chain of higher order has no hidden states. Use forecast() or score().")
    return result.where(xr.DataArray(~undefined, dims="step")) if undefined.any() else result


def _recent(scene: Scene) -> Scene:
    """An observed chain forgets all before its last whole context."""
    if scene.process.hidden:
        return scene
    lasts = scene.data.last(whole_contexts(scene.encoded, scene.process.size) >= 0)
    if lasts.min() >= 0:
        order, anywhere = max(scene.process.dynamics.order, 1), np.ones(scene.process.size)
        values = scene.values | {
            "initial": np.broadcast_to(anywhere, (scene.n_draws, len(anywhere)))
        }
        return replace(scene, values=values, data=unseen.tails(scene.data, lasts - order + 1))
    if "initial" not in scene.values:
        raise ValueError(
            f"Sequence {scene.data.names[lasts.argmin()]!r} never shows enough states in a row to "
            "forecast from. Leave it out, or fit with initial=."
        )
    return scene


def blanked(scene: Scene, keep_first: bool = True) -> Scene:
    """The scene with gaps for all observations but the first ones, which the model is given."""
    data, encoded = scene.data, scene.encoded
    keys: list[Hashable] = []
    for channel in scene.process.channels:
        keys += [channel.key] if channel.key in data.columns else channel.key  # type: ignore[arg-type]
    kept = data.until(encoded.scored) & encoded.given & keep_first
    return replace(scene, data=unseen.erased(data, keys, kept))
