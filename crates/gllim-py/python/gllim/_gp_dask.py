"""A sparse Gaussian process on Dask arrays: its sums add over chunks."""

from __future__ import annotations

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed

from . import _native
from ._arrays import Floats, as_rows
from ._frames import in_order
from .dask import _blocks, _by_rows, _pick, _starts, _task, _total


def fit(settings: _native.RegressionSettings, x: Any, y: Any) -> _native.Regression:
    """The client fits the kernel and the points on a sample, and the workers sum their chunks."""
    x, y = _paired(x, y)
    numbers = settings.sample_rows(len(x), x.shape[1] + y.shape[1])
    rising, starts = np.sort(np.array(numbers, int)), _starts(x.chunks[0])
    chunks = list(zip(_blocks(x), _blocks(y), starts, strict=True))
    groups = zip(chunks, np.split(rising, np.searchsorted(rising, starts[1:])), strict=True)
    parts = dask.compute(*(_task(_pick, a, b, rows - start) for (a, b, start), rows in groups))
    order = np.searchsorted(rising, numbers)
    sample_x, sample_y = (np.concatenate(side)[order] for side in zip(*parts, strict=True))
    designed = settings.design(sample_x, sample_y, numbers)
    shared = delayed(designed, traverse=False)
    return settings.finish(designed, _total([_task(_sums, shared, *chunk) for chunk in chunks]))


def updated(fitted: _native.Regression, x: Any, y: Any) -> _native.Regression:
    """Chunk after chunk, since an online selector must see them in turn."""
    x, y = _paired(_matched(fitted, x, "x"), _matched(fitted, y, "y"))
    model: Any = delayed(fitted, traverse=False)
    for chunk in zip(_blocks(x), _blocks(y), strict=True):
        model = _task(_update, model, *chunk)
    result: _native.Regression = model.compute()
    return result


def predict(fitted: _native.Regression, x: Any, with_noise: bool | None) -> tuple[Any, Any]:
    """Lazy means and standard deviations (n, D)."""
    _, inputs, outputs, _ = fitted.shape()
    x, shared = _by_rows(_matched(fitted, x, "x"), "x", inputs), delayed(fitted, traverse=False)
    parts: list[Any] = [_task(_predict, shared, block, with_noise) for block in _blocks(x)]

    def gathered(which: int) -> Any:
        sized = zip(parts, x.chunks[0], strict=True)
        return da.concatenate([da.from_delayed(it[which], (n, outputs), float) for it, n in sized])

    return gathered(0), gathered(1)


def _matched(fitted: _native.Regression, value: Any, side: str) -> Any:
    names = fitted.names()[side == "y"]
    return value if names is None or np.ndim(value) == 1 else in_order(value, names, side)


def _paired(x: Any, y: Any) -> tuple[da.Array, da.Array]:
    """Both in the finer of their chunks."""
    x, y = _by_rows(x, "x"), _by_rows(y, "y")
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} rows, but y has {len(y)}")
    rows = max(x.chunks[0], y.chunks[0], key=len)
    return x.rechunk((rows, -1)), y.rechunk((rows, -1))


def _sums(model: _native.Regression, x: Any, y: Any, first_row: int) -> _native.RegressionSums:
    return model.sums(as_rows(x, "x"), as_rows(y, "y"), first_row)


def _update(model: _native.Regression, x: Any, y: Any) -> _native.Regression:
    return model.updated(as_rows(x, "x"), as_rows(y, "y"))


def _predict(model: _native.Regression, x: Any, with_noise: bool | None) -> tuple[Floats, Floats]:
    return model.predict(as_rows(x, "x"), with_noise)
