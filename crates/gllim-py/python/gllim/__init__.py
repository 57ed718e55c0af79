"""Bayesian inversion with Gaussian locally linear mapping (GLLiM)."""

from ._control import GllimWarning, get_threads, set_progress, set_threads
from ._forward import ForwardModel, FunctionModel, Hapke, Shkuratov, TestModel
from ._native import __version__

__all__ = [
    "ForwardModel",
    "FunctionModel",
    "GllimWarning",
    "Hapke",
    "Shkuratov",
    "TestModel",
    "__version__",
    "get_threads",
    "set_progress",
    "set_threads",
]
