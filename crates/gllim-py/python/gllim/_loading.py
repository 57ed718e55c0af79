"""Whatever a saved file holds."""

from __future__ import annotations

import os
from typing import Any

from . import _native
from ._conditional import Posterior
from ._layout import Layout
from ._model import GLLiM
from ._refined import Refined
from ._settings import Path


def load(path: Path) -> Any:
    """Read a GLLiM, a sparse Gaussian process or a result, as its `save` wrote it."""
    found = _native.load(os.fspath(path))
    if isinstance(found, _native.Model):
        return GLLiM._of(found)
    if isinstance(found, _native.Regression):
        from .gp import SparseGP

        return SparseGP._of(found)
    held, physical, names, shape, mask = found
    layout = Layout(tuple(shape), mask)
    if isinstance(held, _native.Refined):
        return Refined(held, names, physical)._laid_out(layout)
    mixtures, prior, bands = held
    posterior = Posterior(mixtures, names, bands, prior)._laid_out(layout)
    return posterior.to_physical() if physical else posterior
