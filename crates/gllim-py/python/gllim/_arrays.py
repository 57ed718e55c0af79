"""Arguments as the compiled half takes them."""

from __future__ import annotations

import numbers
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._frames import fields_of, in_order, is_pandas, matched, numbered

Floats: TypeAlias = NDArray[np.float64]
Noise: TypeAlias = Floats | float | None

_FLOAT64 = np.dtype(np.float64)
_UNLABELLED = (type(None), float, np.ndarray)


def as_floats(value: Any, name: str) -> Floats:
    """A C-ordered float64 array: `value` itself if it is one. Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    if fields := fields_of(value):
        value = [as_floats(value[field], f"{name}[{field!r}]") for field in fields]
        return np.require(np.moveaxis(as_floats(value, name), 0, -1), requirements=["C"])
    if isinstance(value, list | tuple) and _holds_masks(value):
        value = [as_floats(item, name) for item in value]
    elif hasattr(type(value), "__dask_graph__"):
        value = value.compute()
    try:
        own = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    array = np.asarray(own)
    if hasattr(own, "mask") and array.dtype.kind in "biufO":
        array = np.where(own.mask, np.nan, array)
    if array.dtype.kind == "O":
        array = _from_objects(value, array, name)
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    return np.require(array, np.float64, ["C", "A"])


def _holds_masks(items: list[Any] | tuple[Any, ...]) -> bool:
    """Whether a nest of lists has a masked array in it, whose mask NumPy would drop."""
    level: Any = items
    while kinds := set(map(type, level)):
        if any(hasattr(kind, "mask") or hasattr(kind, "__dask_graph__") for kind in kinds):
            return True
        if not kinds & {list, tuple}:
            break
        level = [item for row in level if type(row) in (list, tuple) for item in row]
    return False


def unmasked(value: Any, name: str) -> Any:
    """`as_floats` of what may have a mask, for code that would drop it. The rest is left alone."""
    if isinstance(value, list | tuple):
        has_mask = _holds_masks(value)
    else:
        has_mask = _holds_masks([value]) and not is_pandas(value)
    return as_floats(value, name) if has_mask else value


def _from_objects(value: Any, array: NDArray[Any], name: str) -> Floats:
    if array.ndim == 0 and not isinstance(array.item(), numbers.Number):
        raise TypeError(f"{name} must be a dense array of numbers, not {type(value).__name__}")
    if hasattr(value, "isna"):  # pandas.NA has no float value
        array = np.where(np.asarray(value.isna()), np.nan, array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def as_rows(value: ArrayLike, name: str, width: int | None = None) -> Floats:
    """A matrix with one sample per row.

    A vector is one sample if samples are known to have several values, and otherwise one column.
    """
    array = as_floats(value, name)
    rows = array
    if array.ndim == 1:
        if width is None or width == 1 or not array.size:
            rows = array.reshape(-1, width or 1)
        else:
            rows = array[None]
    elif array.ndim != 2:
        raise ValueError(f"{name} must have one sample per row, but its shape is {array.shape}")
    if width is not None and rows.shape[1] != width:
        hint = ": transpose it" if array.ndim == 2 and len(rows) == width else ""
        raise ValueError(f"{name} must have {width} columns, but its shape is {array.shape}{hint}")
    return rows


def as_count(value: Any, name: str, least: int = 0) -> int:
    """An integer from `least` that fits in 64 bits, such as a size or a seed."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, but is {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, but is {count}")
    if count >= 1 << 64:
        raise ValueError(f"{name} must be under 2**64, but is {count}")
    return count


def as_number(value: Any, name: str) -> float:
    """One real number."""
    if not isinstance(value, numbers.Real):
        array = as_floats(value, name)
        if array.ndim:
            raise TypeError(f"{name} must be one number, but its shape is {array.shape}")
    return float(value)


def read_only(array: Floats) -> Floats:
    """The array, locked because it is handed out more than once."""
    array.flags.writeable = False
    return array


def as_noise(noise: ArrayLike | None, shape: tuple[int, ...]) -> Noise:
    """Standard deviations for an array of this shape: none, one, (D,) or (n, D)."""
    if noise is None or type(noise) is float:
        return noise
    sds = as_floats(noise, "noise")
    # First, so that a block of one row takes the same path, to the same bits, as a longer one.
    if sds.shape == shape:
        return sds
    if sds.size == 1 and sds.ndim < 2:
        return sds.item()
    if sds.shape in (shape[1:], (1, shape[1])):
        return sds.reshape(-1)
    if sds.shape in ((shape[0], 1), (1, 1)) or (shape[1] == 1 and sds.shape == shape[:1]):
        return np.broadcast_to(sds.reshape(-1, 1), shape).copy()
    raise ValueError(
        f"noise must be a number, {shape[1:]} or {shape}, but its shape is {sds.shape}"
    )


def as_named_rows(value: Any, name: str, names: list[str]) -> Floats:
    """`as_rows` of the columns for a model's `names`."""
    return as_rows(in_order(value, names, name), name, len(names))


def as_measured(
    value: Any, noise: Any, name: str, names: list[str] | None, width: int
) -> tuple[Floats, Noise]:
    """Rows and their noise, matched to a model's `names`, which are None if it has none."""
    if type(value) is not np.ndarray or value.dtype.names or type(noise) not in _UNLABELLED:
        value, noise = matched(value, noise, name, names or numbered("y", width), name == "x")
    rows = as_rows(value, name, width)
    return rows, as_noise(noise, rows.shape)


def as_row_number(row: int, rows: int) -> int:
    """An index into `rows` rows, which may count from the end."""
    if not -rows <= operator.index(row) < rows:
        raise IndexError(f"there is no row {row}: there are {rows} rows")
    return row % rows
