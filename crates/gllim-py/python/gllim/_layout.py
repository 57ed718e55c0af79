"""How observations are laid out: in a row, an image or a volume, with or without a mask."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, Noise, as_floats, as_measured, as_noise, as_rows
from ._frames import is_pandas, matched, numbered


@dataclass(frozen=True, eq=False)
class Layout:
    """Posteriors are held as rows, one for each place inside the mask, in row-major order."""

    shape: tuple[int, ...]
    mask: NDArray[np.bool_] | None = None
    """Flat. None if every place has a row."""
    dims: tuple[str, ...] | None = None
    coords: dict[Any, Any] = field(default_factory=dict)
    index: Any = None
    """That of a data frame."""

    @classmethod
    def of(cls, y: Any, shape: tuple[int, ...], mask: Any) -> Layout:
        """For observations `y`, which have this `shape` before their bands."""
        dims, coords = None, {}
        if hasattr(y, "isel") and len(y.dims) == len(shape) + 1:
            dims = tuple(y.dims[:-1])
            kept = (it for it in y.coords.items() if y.dims[-1] not in it[1].dims)
            coords = {name: coordinate.variable for name, coordinate in kept}
        whole = cls(shape, None, dims, coords, _index_of(y, shape[0]))
        if mask is None:
            return whole
        # A mask from a file is often of 0 and 1, or of a region's labels.
        inside = np.nan_to_num(as_floats(whole.aligned(mask), "mask")) != 0
        if inside.shape != shape:
            raise ValueError(f"mask must have shape {shape}, but has {inside.shape}")
        return replace(whole, mask=inside.ravel())

    def aligned(self, value: Any) -> Any:
        """A `DataArray` with its axes in the order of the observations'."""
        if isinstance(value, dict):
            return {name: self.aligned(part) for name, part in value.items()}
        if self.dims and hasattr(value, "isel") and set(self.dims) <= set(value.dims):
            return value.transpose(*self.dims, ...)
        return value

    def flatten(self, value: Any) -> Any:
        """An array (*shape, width) as one row for each place. Anything else is left as it is."""
        if len(self.shape) < 2 or np.shape(value)[:-1] != self.shape:
            return value
        return as_floats(value, "the array").reshape(math.prod(self.shape), -1)

    def rows(self, value: Any, name: str, width: int) -> Floats:
        """The rows inside the mask, of an array that broadcasts to (*shape, width)."""
        array, whole = as_floats(self.aligned(value), name), (*self.shape, width)
        if array.shape == self.shape and array.shape != (width,):
            array = array[..., None]
        try:
            spread = np.broadcast_to(array, whole)
        except ValueError:
            raise ValueError(f"{name} must fit the shape {whole}, but has {array.shape}") from None
        if self.mask is not None:
            spread = spread[self.mask.reshape(self.shape)]
        return np.ascontiguousarray(spread).reshape(-1, width)

    def arrange(self, rows: NDArray[Any], blank: Any) -> NDArray[Any]:
        """Each row in its place, and `blank` outside the mask."""
        if self.mask is not None:
            spread = np.full((len(self.mask), *rows.shape[1:]), blank, rows.dtype)
            spread[self.mask] = rows
            rows = spread
        return rows.reshape(self.shape + rows.shape[1:])

    def select(self, key: Any) -> tuple[NDArray[np.intp], Layout]:
        """The rows that a NumPy index chooses, and their layout."""
        if isinstance(key, str):
            raise TypeError(f"index by observation: for {key!r}, see to_pandas or to_xarray")
        count = math.prod(self.shape) if self.mask is None else np.count_nonzero(self.mask)
        chosen = np.asarray(self.arrange(np.arange(count), -1)[key])
        inside = chosen.ravel() >= 0
        index = (
            self.index[np.arange(len(self.index))[key]]
            if self.index is not None and chosen.ndim == 1
            else None
        )
        layout = Layout(chosen.shape, None if inside.all() else inside, index=index)
        return chosen.ravel()[inside], layout

    def axis_names(self) -> tuple[str, ...]:
        if self.dims is not None:
            return self.dims
        count = len(self.shape)
        return ("observation",) if count == 1 else tuple(f"dim_{at}" for at in range(count))


def _index_of(y: Any, rows: int) -> Any:
    """The index of a frame's rows, unless it only counts them."""
    if not is_pandas(y) or not hasattr(y.index, "equals") or len(y) != rows:
        return None
    return None if np.array_equal(y.index, np.arange(rows)) else y.index


def as_laid_out(
    y: Any, noise: Any, mask: Any, names: list[str] | None, width: int
) -> tuple[Floats, Noise, Layout | None]:
    """The rows inside the mask of observations (..., D), and their noise.

    Plain rows need no layout.
    """
    if type(y) is np.ndarray and y.ndim <= 2 and mask is None:
        return *as_measured(y, noise, "y", names, width), None
    y, noise = matched(y, noise, "y", names or numbered("y", width))
    values = as_floats(y, "y")
    if values.ndim <= 2:
        values = as_rows(values, "y", width)
        noise = as_noise(noise, values.shape)
        if mask is None and not hasattr(y, "isel") and _index_of(y, len(values)) is None:
            return values, noise, None
    elif values.shape[-1] != width:
        raise ValueError(f"y must have its {width} bands last, but its shape is {values.shape}")
    layout = Layout.of(y, values.shape[:-1], mask)
    rows = layout.rows(values, "y", width)
    if np.ndim(noise) > 1:
        return rows, layout.rows(noise, "noise", width), layout
    return rows, as_noise(noise, (len(rows), width)), layout
