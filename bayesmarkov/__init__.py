"""Bayesian Markov chains and hidden Markov models, checked by reference solvers."""

import lazy_loader

# The names are in __init__.pyi, and are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
