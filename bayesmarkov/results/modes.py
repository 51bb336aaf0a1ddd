"""The posterior's modes as a table, and in a sentence."""

import numpy as np
import pandas as pd
import xarray as xr

from ..sampling.diagnosis import modes_of, moving_entries

_MOST_NAMED = 3


def _weights(idata: xr.DataTree) -> tuple[np.ndarray, np.ndarray]:
    attrs = idata["sample_stats"].attrs if "sample_stats" in idata else {}
    return np.ravel(attrs.get("mode_probability", 1.0)), np.ravel(attrs.get("mode_error", 0.0))


def modes_table(idata: xr.DataTree, parameters: list[str]) -> pd.DataFrame:
    """`parameters` are those that may describe a mode."""
    statistics = idata["sample_stats"].attrs if "sample_stats" in idata else {}
    if "mode_probability" not in statistics and statistics.get("competitive_modes", 1) > 1:
        raise ValueError("This fit's modes were not weighed when it was saved. Fit it again.")
    (probability, error), modes = _weights(idata), modes_of(idata).ravel()
    sizes = np.bincount(modes, minlength=len(probability))
    columns = {"probability": probability, "error": error, "draws": sizes, "set_apart_by": ""}
    table = pd.DataFrame(columns).rename_axis("mode")
    if len(found := np.flatnonzero(sizes)) > 1:
        names, draws = moving_entries(idata["posterior"].to_dataset()[parameters])
        parts = [draws.reshape(len(names), -1)[:, modes == m] for m in found]
        low, median, high = np.stack([np.quantile(x, [0.16, 0.5, 0.84], 1) for x in parts], 1)
        for i, mode in enumerate(found):
            j = int(i == 0)  # the heaviest other mode
            widths = high[i] - low[i] + high[j] - low[j] + 0.01 * np.ptp(draws, axis=(1, 2))
            apart = np.abs(median[i] - median[j]) / widths
            chosen = [k for k in np.argsort(-apart)[:_MOST_NAMED] if apart[k] >= apart.max() / 3]
            words = ", ".join(f"{names[k]} = {median[i, k]:.3g}" for k in sorted(chosen))
            table.loc[mode, "set_apart_by"] = words
    return table


def modes_remarks(idata: xr.DataTree) -> list[str]:
    probability = _weights(idata)[0]
    if len(probability) == 1 or not idata["sample_stats"].attrs["modes_weighed"]:
        return []
    return [
        f"The posterior has {len(probability)} modes, with probabilities "
        f"{', '.join(f'{p:.3f}' for p in probability)}. The draws hold each in that share, so a "
        "mean may lie between them. fit.modes says what sets them apart."
    ]
