"""How observations are laid out: in a row, an image or a volume, with or without a mask."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, Noise, as_floats, as_measured, as_noise, as_rows
from ._frames import matched, numbered, other_columns
from ._rows import beside, counts_rows, has_index

# Where the compiled half's errors give the number of an observation.
_ROW_NUMBER = re.compile(
    r"(^|band \d+ (?:in|of) )observation (\d+)(?=:| is )|( in )row (\d+)(?=, column)"
)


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
    labels: dict[str, NDArray[Any]] | None = None
    """A table's columns that are not bands, each of this shape."""

    @classmethod
    def of(cls, y: Any, shape: tuple[int, ...], mask: Any, labels: dict[str, Any]) -> Layout:
        """For observations `y`, which have this `shape` before their bands."""
        dims, coords = None, {}
        if hasattr(y, "isel") and len(y.dims) == len(shape) + 1:
            dims = tuple(y.dims[:-1])
            kept = (it for it in y.coords.items() if y.dims[-1] not in it[1].dims)
            coords = {name: coordinate.variable for name, coordinate in kept}
        labels = {name: column for name, column in labels.items() if column.shape == shape}
        whole = cls(shape, None, dims, coords, _index_of(y, shape[0]), labels)
        if mask is None:
            return whole
        # A mask from a file is often of 0 and 1, or of a region's labels.
        inside = np.nan_to_num(as_floats(beside(mask, y, "mask"), "mask")) != 0
        if inside.shape != shape:
            raise ValueError(f"mask must have shape {shape}, but has {inside.shape}")
        return replace(whole, mask=inside.ravel())

    def flatten(self, value: Any) -> Any:
        """An array (*shape, width) as one row for each place. Anything else is left as it is."""
        if len(self.shape) < 2 or np.shape(value)[:-1] != self.shape:
            return value
        return as_floats(value, "the array").reshape(math.prod(self.shape), -1)

    def rows(self, value: Any, name: str, width: int) -> Floats:
        """The rows inside the mask, of an array that broadcasts to (*shape, width)."""
        array, whole = as_floats(value, name), (*self.shape, width)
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
        labels = {name: np.asarray(column[key]) for name, column in (self.labels or {}).items()}
        layout = Layout(chosen.shape, None if inside.all() else inside, index=index, labels=labels)
        return chosen.ravel()[inside], layout

    def axis_names(self) -> tuple[str, ...]:
        if self.dims is not None:
            return self.dims
        count = len(self.shape)
        return ("observation",) if count == 1 else tuple(f"dim_{at}" for at in range(count))


def _index_of(y: Any, rows: int) -> Any:
    """The index of a frame's rows, unless it only counts them."""
    return y.index if has_index(y) and len(y) == rows and not counts_rows(y.index) else None


@contextmanager
def naming_places(layout: Layout | None, first_row: int = 0) -> Iterator[None]:
    """Makes an error name an observation by its place, and not by its row inside the mask."""
    try:
        yield
    except ValueError as error:
        if layout is None or (layout.mask is None and len(layout.shape) < 2):
            raise
        shape, mask = layout.shape, layout.mask

        def placed(found: re.Match[str]) -> str:
            row = int(found[2] or found[4]) - first_row
            places = range(math.prod(shape)) if mask is None else np.flatnonzero(mask)
            if not 0 <= row < len(places):
                return found[0]
            place = tuple(map(int, np.unravel_index(places[row], shape)))
            shown = place if len(place) > 1 else place[0] + first_row
            return f"{found[1] or found[3] or ''}observation {shown}"

        if _ROW_NUMBER.search(str(error)):
            error.args = (_ROW_NUMBER.sub(placed, str(error), 1),)
        raise


def as_laid_out(
    y: Any, noise: Any, mask: Any, names: list[str] | None, width: int, table: Any = None
) -> tuple[Floats, Noise, Layout | None]:
    """The rows inside the mask of observations (..., D), and their noise.

    Plain rows need no layout. If y is some columns of a `table`, the others of that are labels too.
    """
    if type(y) is np.ndarray and y.ndim <= 2 and mask is None:
        return *as_measured(y, noise, "y", names, width), None
    table, names = y if table is None else table, names or numbered("y", width)
    y, noise = matched(y, beside(noise, table, "noise", names), "y", names)
    labels = other_columns(table, y)
    values = as_floats(y, "y")
    if values.ndim <= 2:
        values = as_rows(values, "y", width)
        noise = as_noise(noise, values.shape)
        is_plain = not labels and not hasattr(y, "isel") and _index_of(y, len(values)) is None
        if mask is None and is_plain:
            return values, noise, None
    elif values.shape[-1] != width:
        raise ValueError(f"y must have its {width} bands last, but its shape is {values.shape}")
    layout = Layout.of(y, values.shape[:-1], mask, labels)
    rows = layout.rows(values, "y", width)
    if np.ndim(noise) > 1:
        return rows, layout.rows(noise, "noise", width), layout
    return rows, as_noise(noise, (len(rows), width)), layout
