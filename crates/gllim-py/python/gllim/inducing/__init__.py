"""Inducing points: reduce many points to a few, for a sparse Gaussian process.

Every selector has `select(x)`. The online ones also have `start(x)`, which gives a `State` that
takes more batches. `quality` measures any set of points.

>>> import numpy as np
>>> x = np.random.default_rng(0).random((1000, 2))
>>> KMeans(20).select(x).points.shape
(20, 2)
>>> Webscale(20).start(x[:500]).update(x[500:]).points.shape
(20, 2)
"""

from ._grid import UniformGrid
from ._offline import (
    CoverTree,
    Greedy,
    GreedyVarSelection,
    KDpp,
    KMeans,
    RandomSubset,
    RpCholesky,
    StdDpp,
)
from ._online import Oips, OnlineSelector, SeqDpp, StreamKMeans, UniGrid, Webscale
from ._selector import Quality, Selection, Selector, quality
from ._state import State, load

__all__ = [
    "CoverTree",
    "Greedy",
    "GreedyVarSelection",
    "KDpp",
    "KMeans",
    "Oips",
    "OnlineSelector",
    "Quality",
    "RandomSubset",
    "RpCholesky",
    "Selection",
    "Selector",
    "SeqDpp",
    "State",
    "StdDpp",
    "StreamKMeans",
    "UniGrid",
    "UniformGrid",
    "Webscale",
    "load",
    "quality",
]
