"""Handing xllim our data and models in the only form that is safe for it."""

from typing import Any

import numpy as np
import xllim

from .data import Array, Parameters, laboratory


def columns(rows: Array) -> Array:
    """One sample per column, in float64 memory of its own: anything else corrupts its heap."""
    return np.array(rows.T, dtype=np.float64, order="F")


def gllim_model(p: Parameters) -> Any:
    """Its GLLiM with these parameters: a full Gamma, a diagonal Sigma, no hidden factors."""
    model = xllim.GLLiM(*p["A"].shape, "full", "diag", 0)
    for name, values in p.items():
        getattr(model, f"setParam{name}")(np.array(values))
    return model


def hapke_model() -> Any:
    """Its counterpart of `data.hapke_model`."""
    return xllim.HapkeModel(np.array(laboratory()[0]), "2002", "six", 30.0, 0.0, 0.1)
