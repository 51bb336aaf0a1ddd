"""How much the posterior leans on the prior, by ArviZ's power scaling."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from ..inference.pointwise import pointwise

if TYPE_CHECKING:
    from .fit import Fit


def prior_sensitivity(fit: "Fit", **options: Any) -> pd.DataFrame:
    """Priors are scaled on the unconstrained scale, so a power of a Dirichlet scales its counts."""
    import arviz as az

    problem, values = fit._problem, fit._values()
    process, log_prior = problem.process, {}
    for parameter in process.unknowns:
        if (block := parameter.block()) is not None:
            z = block.unconstrain(values[parameter.name])
            density = block.constrain(z.reshape(-1, block.size))[1].reshape(z.shape[:2])
            log_prior[parameter.name] = ("chain", "draw"), density
        elif not parameter.is_conditional:
            raise ValueError(
                f"The prior on {parameter.name} has no SciPy form. Use a common one, or "
                "pymc.compute_log_prior on fit.model."
            )
    if not log_prior:
        raise ValueError("Every parameter is fixed, so there is no prior to scale.")
    if problem.pairs is not None and not len(problem.stretches.weights):
        inputs = problem.encoded.design.inputs
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in values.items()}
        parts = (
            {k: x[i : i + 100] for k, x in flat.items()} for i in range(0, z[..., 0].size, 100)
        )
        totals = [process.dynamics.pair_likelihood(np, x, inputs, problem.pairs) for x in parts]
    else:
        scene = fit._scene()
        totals = [x.sum(1) for _, x in pointwise(scene, "sequence").parts]
    likelihood = {"data": (("chain", "draw"), np.concatenate(totals).reshape(z.shape[:2]))}
    groups = {
        "posterior": fit.idata["posterior"].to_dataset(),
        "log_prior": xr.Dataset(log_prior, fit._lead),
        "log_likelihood": xr.Dataset(likelihood, fit._lead),
    }
    # Entries that the prior fixes have no spread, and ArviZ uses a name that xarray deprecates.
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        return az.psense_summary(xr.DataTree.from_dict(groups), **options).dropna()
