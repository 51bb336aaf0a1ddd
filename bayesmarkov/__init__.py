"""Bayesian Markov chains and hidden Markov models, checked by reference solvers."""

import lazy_loader

# The names are in __init__.pyi, and are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _give_pytensor_a_folder() -> None:
    """PyTensor cannot be imported without a folder to write in, by default in the home folder."""
    import atexit
    import contextlib
    import os
    import shutil
    import tempfile

    flags, own = os.environ.get("PYTENSOR_FLAGS", ""), os.path.expanduser("~/.pytensor")
    folder = own if os.path.exists(own) else os.path.dirname(own)
    configured = "base_compiledir" in flags or os.path.exists(os.getenv("PYTENSORRC", f"{own}rc"))
    if configured or (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        return
    with contextlib.suppress(OSError):  # much of the package needs no PyTensor
        private = tempfile.mkdtemp(prefix="bayesmarkov-")  # so nobody else can plant code in it
        atexit.register(shutil.rmtree, private, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir='{private}'"


_give_pytensor_a_folder()
