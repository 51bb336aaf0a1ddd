"""Curves against one covariate, with the others held still."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ..components.formula import formulas_in
from ..data.aligned import position
from ..data.columns import listing
from ..data.formula import Smooth
from ..keywords import documented
from ..queries.effects import parameters_at
from ..queries.matrices import matrices_at, periodic_stationary, rates_at, single_matrix
from ..queries.posterior import Posterior
from . import drawing
from .drawing import INTERVAL, colours, text

_MOST_IN_CYCLE = 2000
AX = """
Parameters
----------
ax : Axes, optional
    Where to draw; by default on a new figure.
"""


def pooled(array: xr.DataArray) -> np.ndarray:
    return array.values.reshape(-1, *array.shape[2:])


class Sweep:
    """A `frame` in which the covariate `name` runs through its range.

    The other `columns` stay as `held`, or at their median or commonest value. A group that is not
    named is left out, which stands for a typical member.
    """

    def __init__(
        self,
        posterior: Posterior,
        columns: Sequence[Hashable],
        name: Hashable,
        held: Mapping[str, object],
        subject: str,
    ) -> None:
        if name not in columns or set(held) - set(columns):
            raise ValueError(f"{subject} on {list(columns)}. Name some of those.")
        formulas = formulas_in(posterior.model.specification)
        groups = {x for f in formulas for x in f.groups} - {
            x for f in formulas for x in f.covariates
        }
        known = posterior.data.frame(x for x in columns if x == name or x not in groups)
        numeric = {key: x.dtype.kind in "iuf" and x.nunique() > 8 for key, x in known.items()}
        self._others = {
            key: x.quantile(0.5, "lower") if numeric[key] else x.mode()[0]
            for key, x in known.items()
        } | dict(held)
        self.name, self._values = name, known[name].dropna()
        self.is_numeric = numeric[name] and name not in groups
        self.grid = (
            np.linspace(self._values.min(), self._values.max(), 100)
            if self.is_numeric
            else np.sort(self._values.unique())[:40]
        )

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._others | {self.name: self.grid})

    def go_round(self, posterior: Posterior, period: float | None) -> bool:
        """Make the grid the steps of one cycle, if there is a `period` or a cyclic smooth."""
        smooths = (
            x.extras.get(f"s({self.name})")
            for x in formulas_in(posterior.model.specification.transition)
        )
        period = period or max((x.period for x in smooths if isinstance(x, Smooth)), default=0)
        if not period:
            return False
        values = posterior.data.numbers(self.name)
        advances = np.diff(values)[posterior.data.departures] % period
        usual = advances[advances <= np.nanquantile(advances, 0.9)]  # the rest may skip steps
        size = period / usual.mean() if usual.any() else np.inf
        if not (size <= _MOST_IN_CYCLE and abs(size - np.round(size)) < 0.05 * size**0.5):
            raise ValueError(
                f"{self.name!r} does not go round its period of {period:g} in a whole number of "
                f"steps, up to {_MOST_IN_CYCLE:,}. Pass one cycle to fit.periodic_stationary."
            )
        first = self._values.min()
        self.grid, self.is_numeric = first + np.arange(round(size)) * period / round(size), True
        # A coarse covariate, such as the hour in half-hourly data, keeps a value for several steps.
        if len(seen := np.unique(self._values)) < len(self.grid):
            self.grid = seen[seen.searchsorted(self.grid + 1e-9 * period) - 1]
        return True

    def draw(self, draws: np.ndarray, ax: Axes | None, label: str) -> Axes:
        """`draws` (D, grid, K), as a band or as intervals for each state."""
        ax, palette, grid = drawing.axes(ax, 7), colours(draws.shape[-1]), self.grid
        for k, (low, middle, high) in enumerate(np.quantile(draws, INTERVAL, 0).transpose(2, 0, 1)):
            if self.is_numeric:
                ax.fill_between(grid, low, high, color=palette[k], alpha=0.25, linewidth=0)
                ax.plot(grid, middle, color=palette[k])
            else:
                x = np.arange(len(grid)) + 0.4 * ((k + 0.5) / len(palette) - 0.5)
                ax.errorbar(x, middle, (middle - low, high - middle), fmt="o", color=palette[k])
                drawing.label_axis(ax.xaxis, grid)
        ax.set(xlabel=text(self.name), ylabel=label)
        return ax


@documented(AX)
class Curves:
    """The figures of a fit that can run along a covariate."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._model = posterior, posterior.model

    def stationary(
        self,
        ax: Axes | None = None,
        *,
        covariate: Hashable = None,
        period: float | None = None,
        interval: float | None = None,
        **held: object,
    ) -> Axes:
        """The long-run share of each state, against a covariate if the transitions have one.

        Parameters
        ----------
        covariate : column name, optional
            The shares are those if it stayed at each value, unless it is cyclic.
        period : float, optional
            Of a covariate that goes round, such as the hour; by default that of its cyclic smooth.
            The shares are then those at each step of the cycle.
        interval : float, optional
            For a cycle in continuous time, the time between its steps.
        **held
            Values of other covariates, by name. The rest stay at their median or commonest value.

        Returns
        -------
        Axes
        """
        posterior, model = self._posterior, self._model
        if covariate is not None or model.transition.predictors:
            sweep, few = (
                self._over_moves(covariate, held),
                posterior.thinned(min(posterior.n_draws, 1000)),
            )
            if cyclic := sweep.go_round(posterior, period):
                laws = periodic_stationary(few, sweep.frame, interval)
            elif model.transition.irregular:
                laws = rates_at(few, sweep.frame).stationary()
            else:
                laws = matrices_at(few, sweep.frame, None).stationary()
            ax = sweep.draw(pooled(laws), ax, "periodic " * cyclic + "stationary probability")
            drawing.state_legend(ax, model.states)
            return ax
        chain = (
            rates_at(posterior, None) if model.transition.irregular else single_matrix(posterior)
        )
        low, middle, high = np.quantile(model.space.summed(pooled(chain.stationary())), INTERVAL, 0)
        ax, places = drawing.axes(ax), np.arange(len(self._model.states))
        ax.bar(places, middle, color=colours(len(places)), yerr=(middle - low, high - middle))
        drawing.label_axis(ax.xaxis, self._model.states)
        ax.set(xlabel="state", ylabel="stationary probability")
        return ax

    def covariate(
        self,
        name: Hashable,
        from_state: Hashable = None,
        interval: float | None = None,
        ax: Axes | None = None,
        **held: object,
    ) -> Axes:
        """The probability of each move out of a state, against a covariate.

        Parameters
        ----------
        name : column name
            The covariate along the horizontal axis.
        from_state : state, optional
            The origin of the moves; by default the first state.
        interval : float, optional
            In continuous time, the time over which the probabilities are taken.
        **held
            Values of other covariates, by name. The rest stay at their median or commonest value.

        Returns
        -------
        Axes
        """
        sweep, states = self._over_moves(name, held), self._model.states
        origin = states[0] if from_state is None else from_state
        if origin not in states:
            raise ValueError(f"from_state must be one of {listing(states)}, not {origin!r}.")
        matrices = matrices_at(self._posterior, sweep.frame, interval)
        rows = pooled(matrices.probabilities)[:, :, states.index(origin)]
        ax = sweep.draw(rows, ax, f"probability of a move from {text(origin)}")
        drawing.state_legend(ax, states, title="to state")
        return ax

    def _over_moves(self, name: Hashable, held: dict[str, object]) -> Sweep:
        columns = self._posterior.reader.transition_columns
        return Sweep(self._posterior, columns, name, held, "The transitions depend")

    def parameter(
        self,
        name: str,
        covariate: Hashable,
        entry: Hashable = None,
        ax: Axes | None = None,
        **held: object,
    ) -> Axes:
        """A parameter of an emission, or "initial", against a covariate, for each state.

        Parameters
        ----------
        name : str
            As in ``fit.parameters_at``.
        covariate : column name
            Along the horizontal axis.
        entry : label, optional
            The symbol or dimension, if the parameter has those; by default the first.
        **held
            Values of other covariates, by name. The rest stay at their median or commonest value.

        Returns
        -------
        Axes
        """
        posterior = self._posterior.thinned(min(self._posterior.n_draws, 1000))
        sweep = Sweep(posterior, posterior.reader.covariates, covariate, held, "The model depends")
        if name not in (found := parameters_at(posterior, sweep.frame)).data_vars:
            raise ValueError(f"name must be one of {listing(list(found))}, not {name!r}.")
        draws, label = found[name], text(name)
        for dim in draws.dims[4:]:
            labels = self._model.coords[str(dim)]
            at = 0 if entry is None else position(entry, labels, "entry")
            draws, label = draws.isel({dim: at}), f"{text(name)} of {text(labels[at])}"
        ax = sweep.draw(pooled(draws), ax, label)
        drawing.state_legend(ax, self._model.states)
        return ax
