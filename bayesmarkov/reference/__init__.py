"""Deterministic solvers in plain NumPy and SciPy that share no code with the samplers."""

from .blocks import Block, Independent, Rows
from .counts import count_mle, count_transitions, dirichlet_moments
from .enumeration import MAX_PATHS, enumerate_posterior
from .estimate import Estimate
from .likelihood import categorical_log_likelihood, log_likelihood
from .point_fit import PointFit, baum_welch
from .quadrature import MAX_PARAMETERS, Quadrature, means_near, posterior_means
from .smoothing import Smoothing, forward_backward
from .statement import Records, Solved, Statement, Tallies
from .stationary import (
    stationary_by_eigenvector,
    stationary_by_power,
    stationary_by_solve,
    stationary_mean,
)

__all__ = [
    "MAX_PARAMETERS",
    "MAX_PATHS",
    "Block",
    "Estimate",
    "Independent",
    "PointFit",
    "Quadrature",
    "Records",
    "Rows",
    "Smoothing",
    "Solved",
    "Statement",
    "Tallies",
    "baum_welch",
    "categorical_log_likelihood",
    "count_mle",
    "count_transitions",
    "dirichlet_moments",
    "enumerate_posterior",
    "forward_backward",
    "log_likelihood",
    "means_near",
    "posterior_means",
    "stationary_by_eigenvector",
    "stationary_by_power",
    "stationary_by_solve",
    "stationary_mean",
]
