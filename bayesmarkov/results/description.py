"""A fit in a few words, and its priors as a table."""

import numpy as np
import pandas as pd
import xarray as xr

from ..binding.likelihood import Likelihood
from ..binding.model import BoundModel
from ..sampling.diagnosis import modes_of


def title_of(likelihood: Likelihood) -> str:
    return f"Fit of a {likelihood.kind} with {len(likelihood.model.states)} states"


def draws_of(idata: xr.DataTree) -> str:
    sizes, method = idata["posterior"].sizes, "NUTS" if "sample_stats" in idata else "exact"
    if idata["posterior"].attrs.get("method") == "metropolis":
        method = "independence Metropolis"
    modes = f" in {n} modes" if (n := len(np.unique(modes_of(idata)))) > 1 else ""
    return f"{sizes['chain']} x {sizes['draw']} {method} draws{modes}"


def priors_of(model: BoundModel) -> pd.DataFrame:
    def is_default(name: str) -> bool:
        """The intercept of a formula has the default of the parameter itself."""
        names = name, name.removesuffix("_coefficients")
        return any(x in model.defaults.priors for x in names) or name.endswith("_correlation")

    rows = {p.name: (p.describe(), is_default(p.name)) for p in model.parameters}
    return pd.DataFrame.from_dict(rows, "index", columns=["prior", "default"]).rename_axis(
        "parameter"
    )
