"""Arguments as the compiled half takes them."""

from __future__ import annotations

import numbers
import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Noise: TypeAlias = Floats | float | None

_FLOAT64 = np.dtype(np.float64)


def as_floats(value: ArrayLike, name: str) -> Floats:
    """A C-ordered float64 array: `value` itself if it is one. Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64:
        flags = value.flags
        if flags.c_contiguous and flags.aligned:
            return value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind == "O":
        array = _from_objects(value, array, name)
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    if isinstance(value, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return np.require(array, np.float64, ["C", "A"])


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


def column_names(value: Any) -> list[str] | None:
    """The column names of a data frame, if they are distinct strings."""
    names = _listed(getattr(value, "columns", ()))
    usable = names and all(isinstance(name, str) for name in names)
    return names if usable and len(set(names)) == len(names) else None


def in_order(value: Any, names: list[str]) -> Any:
    """The named columns of a data frame, or entries of a series, that has them all.

    Anything else is taken by position, unless that would give a column another one's place.
    """
    found = [] if type(value) is np.ndarray else _labels(value)
    if not found or found == names:
        return value
    known = set(names)
    if known <= set(found):
        return value[names]
    numbered = all(name[1:] == str(i) for i, name in enumerate(names, 1))
    if not numbered and any(a != b and a in known for a, b in zip(found, names, strict=False)):
        missing = next(name for name in names if name not in found)
        raise ValueError(f"there is no column {missing!r}, and the others are not in their places")
    return value


def _labels(value: Any) -> list[Any]:
    is_series = getattr(value, "ndim", None) == 1 and hasattr(value, "iloc")
    return _listed(value.index if is_series else getattr(value, "columns", ()))


def _listed(labels: Any) -> list[Any]:
    """Iterating over a pandas index costs more than inverting a row."""
    return np.asarray(labels).tolist() if hasattr(labels, "to_numpy") else list(labels)


def as_measured(
    value: Any, noise: Any, name: str, names: list[str], width: int
) -> tuple[Floats, Noise]:
    """Rows and their noise. If the rows' columns are picked by name, so are the noise's."""
    picked = in_order(value, names)
    rows = as_rows(picked, name, width)
    if hasattr(noise, "keys") and set(names) <= set(noise.keys()):
        noise = noise[names]
    elif picked is not value and np.shape(noise)[-1:] == value.shape[-1:]:
        places = {label: place for place, label in enumerate(_labels(value))}
        noise = as_floats(noise, "noise")[..., [places[name] for name in names]]
    return rows, as_noise(noise, rows.shape)


def as_row_number(row: int, rows: int) -> int:
    """An index into `rows` rows, which may count from the end."""
    if not -rows <= operator.index(row) < rows:
        raise IndexError(f"there is no row {row}: there are {rows} rows")
    return row % rows
