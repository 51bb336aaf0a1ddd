"""The figures of a fit."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ..data import VALUE
from ..data.aligned import coordinate
from ..data.columns import listing
from ..emissions.channel import Channel
from ..inference.scene import Scene, output_name
from . import drawing
from .drawing import INTERVAL, colours, text

if TYPE_CHECKING:
    from .fit import Fit

_MOST_POINTS = 2000


def _pooled(array: Any) -> np.ndarray:
    return array.values.reshape(-1, *array.shape[2:])


def _times(values: Any) -> Any:
    index = pd.Index(values)
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind == "m":
        return index / pd.Timedelta(days=1)
    return index if index.dtype.kind in "iufM" else np.arange(len(index))


class Plots:
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    `column` picks a channel of a dict of emissions, and `sequence` a sequence by its name. By
    default each is the first. Intervals hold 90%.
    """

    def __init__(self, fit: "Fit") -> None:
        self._fit, self._process = fit, fit._problem.process

    def _channel(self, column: Hashable) -> Channel:
        channels = {channel.key: channel for channel in self._process.channels}
        if column is not None and column not in channels:
            raise ValueError(f"column must be one of the emission's keys, not {column!r}.")
        return channels[column] if column is not None else self._process.channels[0]

    def _title(self, scene: Scene, channel: Channel) -> str:
        source = scene.data.sources.get(channel.key, channel.key)
        source = source[0] if isinstance(source, tuple) else source
        return "observation" if source in ("data", VALUE) else text(source)

    def _sequence(self, scene: Scene, sequence: Any) -> tuple[int, slice]:
        names = scene.data.names.tolist()
        if sequence is not None and sequence not in names:
            raise ValueError(f"sequence must be one of {listing(names)}, not {sequence!r}.")
        n = 0 if sequence is None else names.index(sequence)
        return n, slice(*scene.data.offsets[n : n + 2])

    def _moves(self, frame: Any) -> tuple[np.ndarray, str]:
        """Draws (D, origins, K) of the transitions, and what they are."""
        fit = self._fit
        if frame is None:
            values = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit._values().items()}
            draws = self._process.dynamics.typical(values, fit._problem.encoded.design)
        elif fit._model.irregular:
            draws = _pooled(fit.rates_at(frame).rates)[:, 0]
        else:
            draws = _pooled(fit.transition_at(frame).probabilities)[:, 0]
        if fit._model.irregular:
            return np.where(np.eye(len(fit.states), dtype=bool), np.nan, draws), "rate"
        return draws, "probability"

    def transition(self, frame: Any = None, ax: Any = None) -> Any:
        """A heat map of the transitions or rates: at the first row of `frame`, or else at average
        covariates or for the population.
        """
        draws, what = self._moves(frame)
        side = min(3.2 + 0.35 * len(self._fit.states), 7)
        ax = drawing.axes(ax, side + 1.2, side)
        origins = self._process.coords.get("context", self._fit.states)
        drawing.heat_map(ax, draws, origins, self._fit.states, what)
        ax.set(xlabel="to state", ylabel="from state")
        return ax

    def emission(self, column: Hashable = None, ax: Any = None) -> Any:
        """A heat map of a categorical emission."""
        channel = self._channel(column)
        if channel.labels is None or not channel.parameters:
            raise ValueError("Only a categorical emission is a matrix. Use plot.densities().")
        draws = self._fit._values()[channel.parameters[0].name]
        ax = drawing.axes(ax, 7.5, min(2 + 0.4 * len(self._fit.states), 7))
        flat = draws.reshape(-1, *draws.shape[2:])
        drawing.heat_map(ax, flat, self._fit.states, channel.labels, "probability")
        ax.set(xlabel="symbol", ylabel="state")
        return ax

    def diagram(self, frame: Any = None, least: float = 0.1, ax: Any = None) -> Any:
        """States, and the mean moves that take at least the share `least` of a state's exits."""
        if self._process.dynamics.order != 1:
            raise ValueError("A state diagram needs order=1. Use plot.transition().")
        weights = np.nan_to_num(self._moves(frame)[0]).mean(0)
        exits = weights.sum(1) - weights.diagonal()
        shown = (weights >= least * exits[:, None]) | np.eye(len(exits), dtype=bool)
        ax = drawing.axes(ax, 6.5, 5 if len(exits) > 2 else 2.4)
        drawing.diagram(ax, weights * shown, self._fit.states)
        return ax

    def stationary(self, ax: Any = None) -> Any:
        """The long-run share of each state."""
        fit = self._fit
        laws = _pooled((fit.rates if fit._model.irregular else fit.transition).stationary())
        low, middle, high = np.quantile(
            laws.reshape(len(laws), -1, len(fit.states)).sum(1), INTERVAL, 0
        )
        ax, places = drawing.axes(ax), np.arange(len(fit.states))
        ax.bar(places, middle, color=colours(len(places)), yerr=(middle - low, high - middle))
        drawing.label_axis(ax.xaxis, fit.states)
        ax.set(xlabel="state", ylabel="stationary probability")
        return ax

    def _draw_data(self, ax: Any, scene: Scene, channel: Channel, at: slice, **style: Any) -> None:
        record = channel.recorded(scene.data).reshape(scene.data.n_steps, -1)[at, 0]
        line = "-" if channel.labels is None else ""
        x = _times(scene.data.coordinates()[1][at])
        ax.plot(
            x, record, f".{line}", markersize=3, linewidth=0.6, rasterized=len(x) > 500, **style
        )
        ax.set(xlabel="time", ylabel=self._title(scene, channel))
        if channel.labels is not None:
            drawing.label_axis(ax.yaxis, channel.labels)
            ax.set_ylim(-0.5, len(channel.labels) - 0.5)

    def states(
        self,
        sequence: Any = None,
        column: Hashable = None,
        steps: slice | int = _MOST_POINTS,
        draws: int = 200,
        ax: Any = None,
    ) -> Any:
        """Those `steps` of a sequence, over the smoothed probability of each state."""
        scene = self._fit._scene(None, draws)
        steps = steps if isinstance(steps, slice) else slice(steps)
        own = range(scene.data.n_steps)[self._sequence(scene, sequence)[1]][steps]
        at, ax = slice(own.start, own.stop, own.step), drawing.axes(ax, 9, 3.5)
        self._draw_data(ax, scene, self._channel(column), at, color="black")
        smoothed = scene.by_state(scene.stream.smoothed(), at)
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
        drawing.state_legend(ax, self._fit.states)
        return ax

    def densities(self, column: Hashable = None, draws: int = 200, ax: Any = None) -> Any:
        """The data, under each state's emission times its share of the steps, and their sum.

        A vector shows its first dimension, and a regression its density over the fitted terms.
        """
        scene, channel = self._fit._scene(None, draws), self._channel(column)
        if not self._process.hidden:
            raise ValueError("An observed chain has no emission. Use plot.stationary().")
        seen = scene.encoded.observations[self._process.channels.index(channel)]
        y = channel.recorded(scene.data).reshape(scene.data.n_steps, -1)[:, 0]
        used = np.flatnonzero((seen.codes >= 0) & ~np.isnan(y))
        if not len(used):
            raise ValueError(f"{scene.data.subject(channel.key)} holds only gaps. Plot another.")
        y, weights = y[used], scene.stream.smoothed()[used]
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
        ax.hist(y, bins, density=True, color="0.85", edgecolor="white", linewidth=0.4)
        picks = np.linspace(0, len(used) - 1, 60).astype(int)
        rows, shares = seen.distinct[seen.codes[used[picks]]], weights[picks] + 1e-12
        shares *= weights.mean(0) / shares.sum(0)
        curves = channel.marginal_density(scene.values, grid, rows, shares)
        for curve, colour in zip(curves.transpose(2, 0, 1), colours(weights.shape[1]), strict=True):
            low, middle, high = np.quantile(curve, INTERVAL, axis=0)
            ax.fill_between(grid, low, high, color=colour, alpha=0.25, linewidth=0)
            ax.plot(grid, middle, style, color=colour)
        ax.plot(grid, curves.sum(2).mean(0), "--", color="black", linewidth=1)
        if channel.labels is not None:
            drawing.label_axis(ax.xaxis, channel.labels)
        ax.set(xlabel=self._title(scene, channel), ylabel="density")
        drawing.state_legend(ax, self._fit.states)
        return ax

    def forecast(
        self,
        steps: int,
        sequence: Any = None,
        column: Hashable = None,
        ax: Any = None,
        **keywords: Any,
    ) -> Any:
        """The end of a sequence and a fan of 50% and 90% intervals; for labels, the chance of each.

        `keywords` are those of `Fit.forecast`.
        """
        scene, channel = self._fit._scene(None, 1), self._channel(column)
        n, at = self._sequence(scene, sequence)
        ahead: Any = self._fit.forecast(steps, **{"draws": 1000} | keywords)
        ahead = ahead[output_name(channel.key)].isel(step=slice(n * steps, (n + 1) * steps))
        drawn, ax = _pooled(ahead), drawing.axes(ax, 8)
        binary = channel.discrete and not (channel.recorded(scene.data) > 1).any()
        labels = channel.labels or (tuple(np.unique(drawn).tolist()) if binary else None)
        if labels is not None:
            shares = [(drawn == x).mean(0) for x in coordinate(labels)[:, None]]
            own = colours(len(shares)) if not self._process.hidden else drawing.greys(len(shares))
            for share, top, colour in zip(shares, np.cumsum(shares, 0), own, strict=True):
                ax.bar(ahead["horizon"], share, 0.95, top - share, color=colour)
            ax.set(xlabel="steps ahead", ylabel="probability", ylim=(0, 1))
            drawing.state_legend(ax, labels, own, self._title(scene, channel))
            return ax
        recent = slice(max(at.start, at.stop - max(4 * steps, 50)), at.stop)
        self._draw_data(ax, scene, channel, recent, color="black")
        x = _times(ahead["time"].to_index())
        if (
            scene.data.times is not None
            and scene.data.spacing is None
            and not self._fit._model.irregular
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

    def residuals(self, column: Hashable = None, ax: Any = None, **keywords: Any) -> Any:
        """Pseudo-residuals against normal quantiles, with a pointwise band for a right model."""
        z = self._fit.residuals(**keywords)[output_name(self._channel(column).key)].values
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

    def covariate(
        self,
        name: Hashable,
        from_state: Any = None,
        interval: Any = None,
        ax: Any = None,
        **held: Any,
    ) -> Any:
        """The probability of each move out of `from_state` against a covariate.

        Others stay at their median or commonest value, or as given by keyword. In continuous
        time, the probabilities are those over `interval`.
        """
        fit, columns = self._fit, self._fit._model.transition_columns
        if name not in columns or set(held) - set(columns):
            raise ValueError(f"The transitions depend on {list(columns)}. Name some of those.")
        known = fit._sequences(None, {}).frame(columns)
        numeric = {
            key: known[key].dtype.kind in "iuf" and known[key].nunique() > 8 for key in columns
        }
        typical = {
            key: x.quantile(0.5, "lower") if numeric[key] else x.mode()[0]
            for key, x in known.items()
        }
        values = known[name].dropna()
        grid = (
            np.linspace(values.min(), values.max(), 60)
            if numeric[name]
            else np.sort(values.unique())[:40]
        )
        origin = fit.states[0] if from_state is None else from_state
        if origin not in fit.states:
            raise ValueError(f"from_state must be one of {listing(fit.states)}, not {origin!r}.")
        matrices = fit.transition_at(pd.DataFrame(typical | held | {name: grid}), interval)
        rows = _pooled(matrices.probabilities)[:, :, fit.states.index(origin)]
        ax, palette = drawing.axes(ax, 7), colours(len(fit.states))
        for k, (low, middle, high) in enumerate(np.quantile(rows, INTERVAL, 0).transpose(2, 0, 1)):
            if numeric[name]:
                ax.fill_between(grid, low, high, color=palette[k], alpha=0.25, linewidth=0)
                ax.plot(grid, middle, color=palette[k])
            else:
                x = np.arange(len(grid)) + 0.4 * ((k + 0.5) / len(palette) - 0.5)
                ax.errorbar(x, middle, (middle - low, high - middle), fmt="o", color=palette[k])
                drawing.label_axis(ax.xaxis, grid)
        ax.set(xlabel=text(name), ylabel=f"probability of a move from {text(origin)}")
        drawing.state_legend(ax, fit.states, title="to state")
        return ax
