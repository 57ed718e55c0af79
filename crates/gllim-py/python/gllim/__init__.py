"""Bayesian inversion with Gaussian locally linear mapping (GLLiM).

>>> import gllim
>>> model = gllim.TestModel()
>>> _, y = model.simulate(3, noise=0.01)
>>> gllim.invert(model, y, noise=0.01).mean.shape
(3, 4)

Arrays hold one sample per row, noise is a standard deviation, and NaN in an observation is a
missing band. The submodules are `priors`, `noise`, `kernels`, `inducing`, `xllim`, `sklearn`,
`gp`, `plot` and `dask`.
"""

from importlib import import_module
from types import ModuleType

from . import noise, priors
from ._conditional import PhysicalPosterior, Posterior, Prediction
from ._control import GllimWarning, get_threads, set_progress, set_threads
from ._forward import ForwardModel, invert
from ._forward_models import Hapke, Shkuratov, TestModel
from ._function_model import FunctionModel
from ._infer import infer
from ._loading import load
from ._model import GLLiM
from ._native import __version__
from ._refined import Imis, Plain, Refined, Solutions
from ._reports import Calibration, FitReport
from ._tables import Table, read_geometries, read_observations

__all__ = [
    "Calibration",
    "FitReport",
    "ForwardModel",
    "FunctionModel",
    "GLLiM",
    "GllimWarning",
    "Hapke",
    "Imis",
    "PhysicalPosterior",
    "Plain",
    "Posterior",
    "Prediction",
    "Refined",
    "Shkuratov",
    "Solutions",
    "Table",
    "TestModel",
    "__version__",
    "get_threads",
    "infer",
    "invert",
    "load",
    "noise",
    "priors",
    "read_geometries",
    "read_observations",
    "set_progress",
    "set_threads",
]


def __getattr__(name: str) -> ModuleType:
    """Import a submodule on first use, since most need a package that may be absent."""
    if name in ("dask", "gp", "inducing", "kernels", "plot", "sklearn", "xllim"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
