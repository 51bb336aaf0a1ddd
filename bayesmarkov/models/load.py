"""Opening a saved fit."""

from typing import Any

from .. import emissions, transitions
from ..data import Sequences
from ..inference.problem import Problem
from ..priors.dirichlet import Dirichlet
from ..priors.named import Named
from ..results.fit import Fit
from ..results.storage import read_saved
from .chain import MarkovChain
from .hmm import HMM


def load(path: Any) -> Fit:
    """Open a file that `Fit.save` wrote. No code in it is run.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder) / "fit.nc"
    ...     MarkovChain().fit(["sun", "sun", "rain"]).save(path)
    ...     load(path).states
    ('rain', 'sun')
    """
    parts = (getattr(module, name) for module in (emissions, transitions) for name in dir(module))
    known = [MarkovChain, HMM, Dirichlet, Named, *(x for x in parts if isinstance(x, type))]
    model, keywords, data, idata = read_saved(path, {kind.__name__: kind for kind in known})
    if isinstance(data, Sequences):
        return Fit(model, keywords, Problem.of_sequences(model.bind(data), data), idata)
    return Fit(model, keywords, model.problem_of_counts(data), idata)
