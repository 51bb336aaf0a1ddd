"""Every model written a second time, from its specification and its unreduced data."""

from .data import Records, Tallies
from .model import Solved, Statement

__all__ = ["Records", "Solved", "Statement", "Tallies"]
