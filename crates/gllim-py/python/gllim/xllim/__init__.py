"""The names and shapes of xllim 2.0.11: use `from gllim import xllim` for `import xllim`.

Here arrays hold one sample per column, and every "covariance", "incertitude" and "err" argument is
a standard deviation. `verbose` is accepted and ignored: see `gllim.set_progress`.
"""

from ._files import Experiment, load_data, load_experiment, load_geometries, load_gllim
from ._functional import (
    ExternalPythonModel,
    FunctionalModel,
    HapkeModel,
    ShkuratovModel,
    TestModel,
)
from ._gllim import GLLiM, GLLiMParameters, InitialisationInsights, Insights, TrainingInsights
from ._results import (
    FullGMMResult,
    ImportanceSamplingResult,
    MergedGMMResult,
    PredictionResult,
    regularize,
)

__all__ = [
    "Experiment",
    "ExternalPythonModel",
    "FullGMMResult",
    "FunctionalModel",
    "GLLiM",
    "GLLiMParameters",
    "HapkeModel",
    "ImportanceSamplingResult",
    "InitialisationInsights",
    "Insights",
    "MergedGMMResult",
    "PredictionResult",
    "ShkuratovModel",
    "TestModel",
    "TrainingInsights",
    "load_data",
    "load_experiment",
    "load_geometries",
    "load_gllim",
    "regularize",
]
