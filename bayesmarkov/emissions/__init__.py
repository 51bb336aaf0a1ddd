"""Emission families: how observations arise from hidden states."""

from .categorical import Categorical
from .channel import Emission

__all__ = ["Categorical", "Emission"]
