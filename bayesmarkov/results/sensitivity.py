"""How much the posterior leans on the prior, by ArviZ's power scaling."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from ..priors.parameter import Values
from ..queries.pointwise import weighted
from ..queries.posterior import Posterior
from .solvers import statement_of


def prior_sensitivity(posterior: Posterior, idata: xr.DataTree, **options: object) -> pd.DataFrame:
    """Priors are scaled on the unconstrained scale, so a power of a Dirichlet scales its counts."""
    import arviz as az

    likelihood, log_prior = posterior.likelihood, {}
    blocks = (statement := statement_of(likelihood)).blocks
    for parameter in posterior.model.unknowns:
        if (block := blocks.get(parameter.name)) is not None:
            z = block.unconstrain(posterior.values[parameter.name])
            log_prior[parameter.name] = block.constrain(z)[1]
        elif not parameter.is_conditional:
            raise ValueError(
                f"The prior on {parameter.name} has no SciPy form. Use a common one, or "
                "pymc.compute_log_prior on fit.model."
            )
    if not log_prior:
        raise ValueError("Every parameter is fixed, so there is no prior to scale.")
    if len(likelihood.stretches.weights) and len(likelihood.data.names):
        totals = [x.sum(1) for _, x in weighted(posterior)]
    else:
        parts = (posterior.part(slice(i, i + 100)) for i in range(0, posterior.n_draws, 100))
        totals = [
            statement.log_likelihood({k: part[k] for k in (*blocks, *statement.effects)})
            for part in parts
        ]

    def group(arrays: Values) -> xr.Dataset:
        variables = {k: ((*posterior.lead,), posterior.unflattened(x)) for k, x in arrays.items()}
        return xr.Dataset(variables, posterior.lead)

    groups = {
        "posterior": idata["posterior"].to_dataset(),
        "log_prior": group(log_prior),
        "log_likelihood": group({"data": np.concatenate(totals)}),
    }
    # Entries that the prior fixes have no spread, and ArviZ uses a name that xarray deprecates.
    with (
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore", category=FutureWarning),
    ):
        return az.psense_summary(xr.DataTree.from_dict(groups), **options).dropna()
