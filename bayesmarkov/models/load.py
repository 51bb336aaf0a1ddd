"""Opening a saved fit."""

from .. import emissions, transitions
from ..binding.reader import Reader
from ..results.files import FilePath
from ..results.fit import Fit
from ..results.storage import read_saved
from .chain import MarkovChain
from .hmm import HMM


def load(path: FilePath) -> Fit:
    """Open a file that `Fit.save` wrote. No code in it is run.

    Parameters
    ----------
    path : str or Path
        A file from this or any earlier release.

    Returns
    -------
    Fit
        With the draws, model, priors and data of the one that was saved.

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
    kinds = [MarkovChain, HMM, *(x for x in parts if isinstance(x, type))]
    likelihood, keywords, idata = read_saved(path, kinds)
    return Fit(
        likelihood, Reader(likelihood.model.specification).after(keywords, likelihood.data), idata
    )
