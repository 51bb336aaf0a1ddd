"""Opening a saved fit."""

from typing import Any

from .. import emissions, transitions
from ..data import Sequences
from ..data.lazy import Counts
from ..inference.problem import Problem
from ..priors.dirichlet import Dirichlet
from ..priors.named import Named
from ..results.files import FilePath
from ..results.fit import Fit
from ..results.storage import read_saved
from .chain import MarkovChain
from .hmm import HMM


def load(path: FilePath) -> Fit:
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
    return Fit(*read_saved(path, {kind.__name__: kind for kind in known}, _bound))


def _bound(model: Any, data: Sequences | Counts) -> Problem:
    if isinstance(data, Sequences):
        return Problem.of_sequences(model.bind(data), data)
    return model.problem_of_counts(data)
