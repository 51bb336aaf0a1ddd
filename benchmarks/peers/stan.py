"""Precompiled Stan programs, started at the truth. `CMDSTAN` names CmdStan's folder."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from cmdstanpy import CmdStanModel

from bayesmarkov.data.formula import Smooth, parse
from bayesmarkov.data.splines import learned_spline, spline_basis

from ..jobs import EMISSION, MEANS, SPREADS, TRANSITION
from ..measure import ess_by_chain, timed


@cache
def _compiled(name):
    folder = Path(tempfile.gettempdir(), "bayesmarkov-stan")
    folder.mkdir(exist_ok=True)
    source = shutil.copy2(Path(__file__).with_name(f"{name}.stan"), folder)
    return CmdStanModel(stan_file=source, stanc_options={"O1": True})


def _sample(name, data, inits, **options):
    """The smallest ESS, and the seconds of the whole call."""
    model, options = _compiled(name), options | {"chains": 2, "seed": 1, "show_progress": False}
    seconds, fit = timed(lambda: model.sample(data, inits=inits, **options))
    parameters = [not column.endswith("__") for column in fit.column_names]
    return ess_by_chain(fit.draws()[..., parameters].swapaxes(0, 1)), seconds


def sample(kind, sequences):
    y, inits = np.concatenate(sequences), {"transition": TRANSITION}
    if kind == "Normal":
        return _sample("normal", {"T": len(y), "y": y}, inits | {"mu": MEANS, "sigma": SPREADS})
    offsets = np.cumsum([0, *map(len, sequences)])
    data = {"N": len(sequences), "T": len(y), "offsets": offsets, "y": y + 1}
    return _sample("categorical", data, inits | {"emission": EMISSION[kind]})


def sample_tracks(frame, draws):
    """The model of `jobs.tracks` with non-centred effects, on our own cyclic basis."""
    hours = np.arange(24.0)
    basis = spline_basis(learned_spline(Smooth(parse("hour"), 10, 24), hours, ""), hours, 24)
    data = {"S": frame["id"].nunique(), "T": len(frame) // frame["id"].nunique(), "basis": basis}
    data |= {"J": basis.shape[1], "y": frame["step"].values, "angle": frame["angle"].values}
    inits = {"mu": [0.3, 3], "sigma": [0.25, 1.7], "direction": [2.5, 0], "kappa": [0.6, 2]}
    inits |= {"intercept": [-2, -2], "sd_id": [0.5, 0.5], "sd_hour": [0.5, 0.5]}
    inits |= {"z_id": np.zeros((2, data["S"])), "z_hour": np.zeros((2, data["J"]))}
    return _sample("tracks", data, inits, iter_warmup=draws, iter_sampling=draws)


def sample_cav(visits):
    later = visits.groupby("PTNUM")[["years", "state"]].shift(-1).dropna()
    earlier = visits.loc[later.index]
    lengths = (later["years"] - earlier["years"]).round(10)
    intervals, index = np.unique(lengths, return_inverse=True)
    data = {"T": len(index), "V": len(intervals), "intervals": intervals, "interval": index + 1}
    data |= {"origin": earlier["state"].values, "arrival": later["state"].values.astype(int)}
    return _sample("cav", data | {"prior_rate": lengths.mean() / 2}, {"q": [0.2] * 7})
