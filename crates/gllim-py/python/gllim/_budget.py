"""Inversion of a function that is too slow to call freely."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import as_count
from ._control import warn
from ._job import observed
from ._layout import naming_places
from ._problem import Measured
from ._refined import Refined
from ._settings import Path

if TYPE_CHECKING:
    from ._forward import ForwardModel

_UNRELIABLE = (
    "the emulator failed its check or leaves room for another solution, or the sampler did not "
    "converge. Raise budget"
)


def invert_within(
    model: ForwardModel,
    data: tuple[Any, Any, Any, Any],
    settings: dict[str, Any],
    budget: int,
    store: Path | None,
) -> Refined:
    """`gllim.invert` with a budget. `data` is y, the noise, the given inputs and the mask."""
    budget, y = as_count(budget, "budget", 1), data[0]
    # A frame may have further columns, so only a plain array tells D without a call.
    if hasattr(model, "_assume_bands") and isinstance(y, np.ndarray | list | tuple) and np.ndim(y):
        plain = np.asarray(y)
        if plain.dtype.names is None and plain.shape[-1]:
            model._assume_bands(plain.shape[-1] * (1 + np.iscomplexobj(plain)))
    if hasattr(model, "_recall_bands"):
        model._recall_bands(store)
    measured, layout = observed(model, *data)
    with naming_places(layout):
        rows = _native.emulate(model._model, measured, settings, budget, store)
    result = Refined(rows, model.names, physical=True)
    result._warn_of_statuses(unreliable=_UNRELIABLE)
    return result._laid_out(layout)


def warn_if_slow(model: ForwardModel, measured: Measured, rows: int) -> None:
    """Time a user's function, and say at once if sampling `rows` observations will take long."""
    if hasattr(model, "f") and (found := _native.time_estimate(model._model, measured, rows)):
        estimate, budget = found
        warn(f"{estimate}. With budget={budget}, it is called at most that often, and emulated")
