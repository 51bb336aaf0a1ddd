"""Pieces that the plots share: colours, safe text, heat maps and the state diagram."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.typing import ColorType

from ..data.aligned import Labels

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
_FEW = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
_MOST_TICKS, _MOST_NUMBERS = 40, 8
INTERVAL = (0.05, 0.5, 0.95)


def colours(n_states: int) -> list[ColorType]:
    """The colour of each state, the same in every plot."""
    if n_states <= len(_FEW):
        return list(_FEW[:n_states])
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 1, n_states)))


def greys(n: int) -> list[ColorType]:
    """For labels that are not states."""
    return list(matplotlib.colormaps["bone"](np.linspace(0.1, 0.85, n)))


def text(label: object, longest: int = 24) -> str:
    """A user's label as matplotlib must get it to show it as it is."""
    shown = "".join(c if c.isprintable() else " " for c in str(label))
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return shown.replace("$", r"\$")


def axes(ax: Axes | None, width: float = 6.5, height: float = 3.5) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def label_axis(axis: Axis, labels: Labels | np.ndarray) -> None:
    places = np.arange(0, len(labels), -(-len(labels) // _MOST_TICKS))
    shown = [text(labels[i]) for i in places]
    crowded = isinstance(axis, XAxis) and len(shown) * max(map(len, shown)) > 45
    axis.set_ticks(places, shown, rotation=90 * crowded, fontsize=10 if len(shown) <= 12 else 7)


def state_legend(
    ax: Axes,
    states: Labels | np.ndarray,
    palette: list[ColorType] | None = None,
    title: str = "state",
) -> None:
    palette = palette or colours(len(states))
    places = np.arange(0, len(states), -(-len(states) // _MOST_TICKS))
    ax.legend(
        [Circle((0, 0), color=palette[k]) for k in places],
        [text(states[k]) for k in places],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        ncols=-(-len(places) // 15),
        fontsize=9 if len(states) <= 10 else 6,
        frameon=False,
    )


def _number(x: float) -> str:
    """Two decimals, or more where those would show only zeros or only nines."""
    nearest = min(x, abs(1 - x)) or 1.0
    return (
        f"{x:.2f}" if nearest >= 0.01 else f"{x:.3f}" if nearest >= 1e-3 or x > 0.5 else f"{x:.0e}"
    )


def heat_map(
    ax: Axes, draws: np.ndarray, rows: Labels | np.ndarray, columns: Labels | np.ndarray, what: str
) -> None:
    """Colour shows the median of `draws` (D, rows, columns); text or a dot, the 90% interval."""
    low, middle, high = np.quantile(draws, INTERVAL, axis=0)
    top = np.nanmax(middle)
    image = ax.imshow(middle, cmap="Blues", vmin=0, vmax=top, aspect="auto")
    if max(middle.shape) <= _MOST_NUMBERS:
        size = 10 if max(middle.shape) <= 4 else 6.5
        for i, j in np.argwhere(np.isfinite(middle)):
            label = _number(middle[i, j])
            if high[i, j] > low[i, j]:
                label += f"\n{_number(low[i, j])}\N{EN DASH}{_number(high[i, j])}"
            colour = "white" if middle[i, j] > 0.6 * top else "black"
            ax.text(j, i, label, ha="center", va="center", color=colour, size=size)
        note = "median and 90% interval"
    else:
        width, (i, j) = np.nan_to_num(high - low), np.indices(middle.shape)
        size = (150 / max(middle.shape)) ** 2 * width / (width.max() or 1.0)
        ax.scatter(j, i, size, "#D55E00", linewidths=0, rasterized=middle.size > 1000)
        note = f"dot area: width of the 90% interval, at most {width.max():.2g}"
    ax.figure.colorbar(image, ax=ax, label=what)
    ax.set_title(note, fontsize=9)
    label_axis(ax.xaxis, columns)
    label_axis(ax.yaxis, rows)


def diagram(ax: Axes, weights: np.ndarray, states: Labels | np.ndarray) -> None:
    """States on a circle, with an arrow for each move that has a weight."""
    n, palette = len(states), colours(len(states))
    turns = np.exp(1j * (np.pi - 2 * np.pi * np.arange(n) / n))
    places, radius = np.column_stack([turns.real, turns.imag]), min(0.2, 1.6 / n)
    nodes = [
        ax.add_patch(Circle(x, radius, color=c, zorder=3))
        for x, c in zip(places, palette, strict=True)
    ]
    moves = weights * ~np.eye(n, dtype=bool)
    for i, j in np.argwhere(moves > 0):
        arrow = FancyArrowPatch(
            places[i],
            places[j],
            patchA=nodes[i],
            patchB=nodes[j],
            connectionstyle="arc3,rad=0.18",
            arrowstyle="-|>",
            mutation_scale=16 if n <= 10 else 8,
            linewidth=0.4 + 2.4 * moves[i, j] / moves.max(),
            color=palette[i],
        )
        ax.add_patch(arrow)
        if np.count_nonzero(moves) <= 10:
            chord = places[j] - places[i]
            at = places[i] + 0.4 * chord + 0.086 * np.array([chord[1], -chord[0]])
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            ax.text(at[0], at[1], f"{moves[i, j]:.2g}", ha="center", va="center", size=9, bbox=box)
    for k, (x, y) in enumerate(places):
        at, label = places[k] * (1.06 + radius), text(states[k])
        if n > 10:  # along the radius, where there is room
            turn = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
            style = {"rotation": turn, "rotation_mode": "anchor", "va": "center", "size": 7}
            ax.text(at[0], at[1], label, ha="right" if x < 0 else "left", **style)
            continue
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        level = "center" if abs(y) < 0.6 else "bottom" if y > 0 else "top"
        stay = f"\nstays {_number(weights[k, k])}" if weights[k, k] > 0 else ""
        ax.text(at[0], at[1], label + stay, ha=side, va=level)
    height = np.abs(places[:, 1]).max() + 0.65
    ax.set(xlim=(-1.9, 1.9), ylim=(-height, height), aspect="equal")
    ax.set_axis_off()
