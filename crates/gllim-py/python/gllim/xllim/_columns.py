"""Arguments with one sample per column, as the rest of the package takes them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, as_floats


def rows_of(value: ArrayLike, name: str, *heights: int) -> Floats:
    """The transpose of (height, N), or of one sample. A Fortran-ordered array is not copied."""
    transposed = getattr(value, "T", None)
    rows = as_floats(value, name).T if transposed is None else as_floats(transposed, name)
    shape = rows.shape[::-1]
    if rows.ndim == 1:
        rows = rows[:, None] if heights == (1,) else rows[None]
    if rows.ndim != 2 or rows.shape[1] not in heights:
        expected = " or ".join(f"({height}, N)" for height in dict.fromkeys(heights))
        raise ValueError(f"{name} must have shape {expected}, but has {shape}")
    return np.ascontiguousarray(rows)


def sds_of(value: ArrayLike | None, name: str, samples: Floats) -> Floats:
    """The standard deviations of `samples`: one, (D,), (D, 1) or (D, N). Signs are ignored."""
    sds = np.abs(as_floats(0.0 if value is None else value, name))
    count, width = samples.shape
    if sds.size == 1 or sds.shape in ((width,), (width, 1), (1, width)):
        return sds.reshape(-1)
    if sds.shape != (width, count):
        raise ValueError(f"{name} must have shape ({width},) or {width, count}, not {sds.shape}")
    return sds.T
