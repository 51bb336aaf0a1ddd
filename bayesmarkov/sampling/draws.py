"""Posterior draws, exact or from Markov chains, as a DataTree."""

import time
from importlib.metadata import version
from threading import Lock

import numpy as np
import xarray as xr

from ..binding.likelihood import Likelihood
from ..binding.model import BoundModel
from ..binding.part import part_of
from ..data.aligned import coordinate
from ..priors.parameter import Values
from ..progress import notice_if_slow, progress
from .settings import Settings

BUILDING = Lock()  # PyTensor's rewriters and flags are global, and batches may be threads
_COMPILING = "Compiling, which takes some seconds. Later fits will reuse it."


def sample(likelihood: Likelihood, settings: Settings) -> xr.DataTree:
    model, shape = likelihood.model, (settings.chains, settings.draws)
    model.require_room(shape)
    rng = np.random.default_rng(settings.random_seed)
    attrs = {
        "inference_library": "bayesmarkov",
        "inference_library_version": version("bayesmarkov"),
        "random_seed": str(settings.random_seed),
    }
    groups = {}
    if not model.unknowns or (settings.method == "auto" and likelihood.conjugate is not None):
        values = {
            p.name: p.draw(rng, shape) for p in likelihood.conjugate or () if p.constant is None
        }
        attrs["method"] = "exact"
    else:
        values, groups["sample_stats"], attrs["method"] = _by_chains(likelihood, settings, rng)
    groups["posterior"] = reported(model, model.completed(values, shape))
    groups["posterior"].attrs = attrs
    return xr.DataTree.from_dict(dict(sorted(groups.items())))


def reported(model: BoundModel, values: Values) -> xr.Dataset:
    """Completed values without the fixed ones, as in PyMC, unless nothing else is left."""
    fixed = set(model.constants) if model.unknowns else set()
    return labelled(model, {k: x for k, x in values.items() if k not in fixed})


def labelled(model: BoundModel, values: Values) -> xr.Dataset:
    """Values (chains, draws, ...) as a Dataset with the user's labels."""
    draws = xr.Dataset({k: (("chain", "draw", *model.dims[k]), x) for k, x in values.items()})
    coords = {dim: coordinate(labels) for dim, labels in model.coords.items()}
    return draws.assign_coords(
        {dim: coords.get(str(dim), np.arange(n)) for dim, n in draws.sizes.items()}
    )


def _by_chains(
    likelihood: Likelihood, settings: Settings, rng: np.random.Generator
) -> tuple[Values, xr.Dataset, str]:
    from threadpoolctl import threadpool_limits

    from .chains import Chains
    from .density import Density
    from .graph import build_model, double_precision
    from .starts import competitive_modes
    from .weighing import weighed_draws

    with BUILDING, double_precision(), notice_if_slow(_COMPILING, settings.progressbar):
        density = Density(build_model(likelihood), likelihood.model, likelihood.start(rng))
        density(density.position(likelihood.start(rng)))
        rough = None
        if part := part_of(likelihood, density.size):
            rough = part, Density(build_model(part), part.model, likelihood.start(rng))
    began = time.perf_counter()
    # The matrices are small, and idle BLAS threads spin on the cores that the chains need.
    with threadpool_limits(1, user_api="blas"):
        with progress("Searching for modes", None, settings.progressbar, "start") as bar:
            modes = competitive_modes(likelihood, density, rng, settings.cores, bar.update, rough)
        with progress("Sampling", 0, settings.progressbar) as bar:
            run = Chains(density, settings.target_accept, rng, bar)
            drawn = weighed_draws(likelihood, density, modes, settings, run, rng)
    attrs = drawn.attrs | {
        "competitive_modes": len(modes),
        "tuning_steps": settings.tune,
        "target_accept": run.target_accept,
        "sampling_time": time.perf_counter() - began,
    }

    def by_chain(x: np.ndarray) -> np.ndarray:
        return x.reshape(settings.chains, settings.draws, *x.shape[1:])

    coords = {"chain": np.arange(settings.chains), "draw": np.arange(settings.draws)}
    statistics = {k: (("chain", "draw"), by_chain(x)) for k, x in drawn.statistics.items()}
    values = {name: by_chain(x) for name, x in drawn.values.items()}
    return values, xr.Dataset(statistics, coords, attrs), run.method
