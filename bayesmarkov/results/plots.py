"""The figures of a fit."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from ..binding.model import output_name
from ..binding.reader import DataKeywords
from ..components.component import picked
from ..data import VALUE
from ..data.aligned import coordinate
from ..data.columns import listing
from ..emissions.channel import Channel
from ..emissions.shares import ShareChannel
from ..keywords import documented
from ..queries.matrices import matrices_at, rates_at
from ..queries.methods import Queries
from ..queries.posterior import Posterior, Seed
from ..queries.prediction import forecast
from . import drawing
from .criticism import residuals
from .curves import AX, Curves, pooled
from .drawing import INTERVAL, colours, text

_MOST_POINTS = 2000


def _times(values: np.ndarray | pd.Index) -> np.ndarray | pd.Index:
    index = pd.Index(values)
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind == "m":
        return index / pd.Timedelta(days=1)
    return index if index.dtype.kind in "iufM" else np.arange(len(index))


_SHARED = """
Parameters
----------
column : column name, optional
    Which of a dict of emissions to show; by default the first.
sequence : label, optional
    Which sequence to show; by default the first.
frame : frame, optional
    Covariates or a subject, in its first row. By default the transitions are those at average
    covariates, or of the population.
"""


@documented(AX, _SHARED, Queries.forecast)
class Plots(Curves):
    """The figures of a fit, as in ``fit.plot.transition()``. Intervals hold 90%."""

    def _channel(self, column: Hashable) -> Channel:
        channels = {channel.key: channel for channel in self._model.channels}
        if column is not None and column not in channels:
            raise ValueError(f"column must be one of the emission's keys, not {column!r}.")
        return channels[column] if column is not None else self._model.channels[0]

    def _title(self, posterior: Posterior, channel: Channel) -> str:
        source = posterior.data.sources.get(channel.key, channel.key)
        source = source[0] if isinstance(source, tuple) else source
        return "observation" if source in ("data", VALUE) else text(source)

    def _sequence(self, posterior: Posterior, sequence: Hashable) -> tuple[int, slice]:
        names = posterior.data.names.tolist()
        if sequence is not None and sequence not in names:
            raise ValueError(f"sequence must be one of {listing(names)}, not {sequence!r}.")
        n = 0 if sequence is None else names.index(sequence)
        return n, slice(*posterior.data.offsets[n : n + 2])

    def _moves(self, frame: object) -> tuple[np.ndarray, str]:
        """Draws (D, origins, K) of the transitions, and what they are."""
        posterior, transition = self._posterior, self._model.transition
        if frame is None:
            draws = transition.typical(posterior.values, posterior.encoded.moves)
        elif transition.irregular:
            draws = pooled(rates_at(posterior, frame).rates)[:, 0]
        else:
            draws = pooled(matrices_at(posterior, frame, None).probabilities)[:, 0]
        if transition.irregular:
            return np.where(np.eye(len(self._model.states), dtype=bool), np.nan, draws), "rate"
        return draws, "probability"

    def transition(self, frame: object = None, ax: Axes | None = None) -> Axes:
        """A heat map of the transition probabilities or rates, with intervals.

        Returns
        -------
        Axes
        """
        draws, what = self._moves(frame)
        side = min(3.2 + 0.35 * len(self._model.states), 7)
        ax = drawing.axes(ax, side + 1.2, side)
        origins = self._model.space.origins
        drawing.heat_map(ax, draws, origins, self._model.states, what)
        ax.set(xlabel="to state", ylabel="from state")
        return ax

    def emission(self, column: Hashable = None, ax: Axes | None = None) -> Axes:
        """A heat map of a categorical emission.

        Returns
        -------
        Axes
        """
        channel = self._channel(column)
        if not isinstance(channel, ShareChannel):
            raise ValueError("Only a categorical emission is a matrix. Use plot.densities().")
        draws = self._posterior.values[channel.name]
        dim = self._model.dims[channel.name][1]
        ax = drawing.axes(ax, 7.5, min(2 + 0.4 * len(self._model.states), 7))
        drawing.heat_map(ax, draws, self._model.states, channel.coords[dim], "probability")
        ax.set(xlabel="symbol", ylabel="state")
        return ax

    def diagram(self, frame: object = None, least: float = 0.1, ax: Axes | None = None) -> Axes:
        """The states, with an arrow for each common move at its posterior mean.

        Parameters
        ----------
        least : float
            Show the moves that take at least this share of a state's exits.

        Returns
        -------
        Axes
        """
        if self._model.space.origins != self._model.states:
            raise ValueError("A state diagram needs order=1. Use plot.transition().")
        weights = np.nan_to_num(self._moves(frame)[0]).mean(0)
        exits = weights.sum(1) - weights.diagonal()
        shown = (weights >= least * exits[:, None]) | np.eye(len(exits), dtype=bool)
        ax = drawing.axes(ax, 6.5, 5 if len(exits) > 2 else 2.4)
        drawing.diagram(ax, weights * shown, self._model.states)
        return ax

    def _draw_data(
        self, ax: Axes, posterior: Posterior, channel: Channel, at: slice, color: str
    ) -> None:
        record = channel.recorded(posterior.data).reshape(posterior.data.n_steps, -1)[at, 0]
        line = "-" if channel.labels is None else ""
        x = _times(posterior.data.coordinates()[1][at])
        ax.plot(
            x, record, f".{line}", markersize=3, linewidth=0.6, rasterized=len(x) > 500, color=color
        )
        ax.set(xlabel="time", ylabel=self._title(posterior, channel))
        if channel.labels is not None:
            drawing.label_axis(ax.yaxis, channel.labels)
            ax.set_ylim(-0.5, len(channel.labels) - 0.5)

    def states(
        self,
        sequence: Hashable = None,
        column: Hashable = None,
        steps: slice | int = _MOST_POINTS,
        draws: int = 200,
        ax: Axes | None = None,
    ) -> Axes:
        """A sequence, over the smoothed probability of each state.

        Parameters
        ----------
        steps : slice or int
            Which steps of the sequence to show, or how many from its start.

        Returns
        -------
        Axes
        """
        posterior = self._posterior.thinned(draws)
        steps = steps if isinstance(steps, slice) else slice(steps)
        own = range(posterior.data.n_steps)[self._sequence(posterior, sequence)[1]][steps]
        at, ax = slice(own.start, own.stop, own.step), drawing.axes(ax, 9, 3.5)
        self._draw_data(ax, posterior, self._channel(column), at, color="black")
        smoothed = posterior.by_state(posterior.stream.smoothed(), at)
        tops = smoothed.values.cumsum(1).T
        for top, share, colour in zip(tops, smoothed.values.T, colours(len(tops)), strict=True):
            ax.fill_between(
                _times(smoothed["time"].to_index()),
                top - share,
                top,
                step="mid",
                color=colour,
                alpha=0.5,
                linewidth=0,
                rasterized=True,
                transform=ax.get_xaxis_transform(),
            )
        ax.margins(x=0)
        ax.set_title("shading: probability of each state, from 0 at the bottom to 1", fontsize=9)
        drawing.state_legend(ax, self._model.states)
        return ax

    def densities(self, column: Hashable = None, draws: int = 200, ax: Axes | None = None) -> Axes:
        """The data, under each state's emission times its share of the steps, and their sum.

        A vector shows its first dimension, and a regression its density over the fitted terms.

        Returns
        -------
        Axes
        """
        posterior, channel = self._posterior.thinned(draws), self._channel(column)
        if not self._model.emissions:
            raise ValueError("An observed chain has no emission. Use plot.stationary().")
        seen = posterior.encoded.observations[self._model.channels.index(channel)]
        y = channel.recorded(posterior.data).reshape(posterior.data.n_steps, -1)[:, 0]
        used = np.flatnonzero((seen.codes >= 0) & ~np.isnan(y))
        if not len(used):
            raise ValueError(
                f"{posterior.data.subject(channel.key)} holds only gaps. Plot another."
            )
        y, weights = y[used], posterior.stream.smoothed()[used]
        counts = np.ones(len(y)) if (w := posterior.data.step_weights) is None else w[used]
        weights = weights * (counts / counts.mean())[:, None]
        ax = drawing.axes(ax, 7.5)
        if channel.discrete and np.ptp(y) <= 100:
            grid = np.arange(y.min(), y.max() + 1)
            bins, style = np.append(grid, grid[-1] + 1) - 0.5, ".-"
        else:
            bins, style = (
                np.histogram_bin_edges(y, int(np.clip(np.sqrt(len(y)) * 1.5, 10, 80))),
                "-",
            )
            grid = np.linspace(bins[0], bins[-1], 150)
            grid = np.round(grid) if channel.discrete else grid
        ax.hist(
            y, bins, weights=counts, density=True, color="0.85", edgecolor="white", linewidth=0.4
        )
        picks = np.linspace(0, len(used) - 1, 60).astype(int)
        rows, shares = picked(seen.inputs, seen.codes[used[picks]]), weights[picks] + 1e-12
        shares *= weights.mean(0) / shares.sum(0)
        curves = channel.marginal_density(posterior.values, grid, rows, shares)
        if channel.has_masses and not channel.discrete:  # the histogram shows those
            masses = channel.is_mass(posterior.data).reshape(posterior.data.n_steps, -1)[used, 0]
            curves[:, np.isin(grid, y[masses])] = np.nan
        for curve, colour in zip(curves.transpose(2, 0, 1), colours(weights.shape[1]), strict=True):
            low, middle, high = np.quantile(curve, INTERVAL, axis=0)
            ax.fill_between(grid, low, high, color=colour, alpha=0.25, linewidth=0)
            ax.plot(grid, middle, style, color=colour)
        ax.plot(grid, curves.sum(2).mean(0), "--", color="black", linewidth=1)
        if channel.labels is not None:
            drawing.label_axis(ax.xaxis, channel.labels)
        ax.set(xlabel=self._title(posterior, channel), ylabel="density")
        drawing.state_legend(ax, self._model.states)
        return ax

    def forecast(
        self,
        steps: int,
        sequence: Hashable = None,
        column: Hashable = None,
        ax: Axes | None = None,
        *,
        future: object = None,
        interval: float | None = None,
        draws: int = 1000,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> Axes:
        """A sequence's end and a fan of 50% and 90% intervals; for labels, the chance of each.

        Returns
        -------
        Axes
        """
        posterior, channel = (
            replace(self._posterior.thinned(draws), progressbar=progressbar),
            self._channel(column),
        )
        n, at = self._sequence(posterior, sequence)
        found = forecast(posterior, steps, future, interval, random_seed)
        ahead = found[output_name(channel.key)].isel(step=slice(n * steps, (n + 1) * steps))
        drawn, ax = pooled(ahead), drawing.axes(ax, 8)
        binary = channel.discrete and not (channel.recorded(posterior.data) > 1).any()
        labels = channel.labels or (tuple(np.unique(drawn).tolist()) if binary else None)
        if labels is not None:
            shares = [(drawn == x).mean(0) for x in coordinate(labels)[:, None]]
            own = (drawing.greys if self._model.emissions else colours)(len(shares))
            for share, top, colour in zip(shares, np.cumsum(shares, 0), own, strict=True):
                ax.bar(ahead["horizon"], share, 0.95, top - share, color=colour)
            ax.set(xlabel="steps ahead", ylabel="probability", ylim=(0, 1))
            drawing.state_legend(ax, labels, own, self._title(posterior, channel))
            return ax
        recent = slice(max(at.start, at.stop - max(4 * steps, 50)), at.stop)
        self._draw_data(ax, posterior, channel, recent, color="black")
        x = _times(ahead["time"].to_index())
        if (
            posterior.data.times is not None
            and posterior.data.spacing is None
            and not self._model.transition.irregular
        ):
            raise ValueError("These times have no step to continue by. Plot fit.forecast() itself.")
        fan = np.quantile(
            drawn.reshape(*drawn.shape[:2], -1)[..., 0], [0.05, 0.25, 0.5, 0.75, 0.95], 0
        )
        ax.fill_between(x, fan[0], fan[4], color="0.85", label="90%")
        ax.fill_between(x, fan[1], fan[3], color="0.65", label="50%")
        ax.plot(x, fan[2], "--", color="black", linewidth=1, label="median")
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        return ax

    def residuals(
        self,
        column: Hashable = None,
        ax: Axes | None = None,
        *,
        data: object = None,
        random_seed: Seed = None,
        draws: int | None = 200,
        progressbar: bool = True,
        **keywords: Unpack[DataKeywords],
    ) -> Axes:
        """Pseudo-residuals against normal quantiles, with a pointwise band for a right model.

        Returns
        -------
        Axes
        """
        posterior = replace(self._posterior.thinned(draws), progressbar=progressbar)
        if data is not None:
            posterior = posterior.on(posterior.reader.read(data, **keywords))
        z = residuals(posterior, np.random.default_rng(random_seed))[
            output_name(self._channel(column).key)
        ].values
        z = np.sort(z[np.isfinite(z)])
        # Every point in the tails, and enough of the middle to draw it.
        ranks = np.unique(
            np.round(special.ndtr(np.linspace(-6, 6, 600)) * (len(z) - 1)).astype(int)
        )
        low, expected, high = (
            special.ndtri(special.betaincinv(ranks + 1, len(z) - ranks, level))
            for level in INTERVAL
        )
        ax = drawing.axes(ax, 4.5, 4)
        ax.fill_between(expected, low, high, color="0.85")
        ax.plot(expected, z[ranks], ".", color="black", markersize=3)
        ax.set(xlabel="normal quantile", ylabel="pseudo-residual")
        return ax
