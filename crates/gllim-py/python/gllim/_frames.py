"""Data frames, series and labelled arrays, whose columns are matched as a file's are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _native


def fields_of(value: Any) -> list[Any] | None:
    """The keys of what holds its columns apart: a mapping, a structured array or a table."""
    if isinstance(value, Mapping):
        return list(value)
    if hasattr(type(value), "column_names"):  # Arrow
        return value.column_names
    fields = getattr(getattr(value, "dtype", None), "names", None)
    return list(fields) if fields else None


def is_pandas(value: Any) -> bool:
    """Whether `value` is a frame or a series of pandas, or of Dask."""
    return hasattr(type(value), "notnull") and hasattr(type(value), "index")


def _labels(value: Any, names: list[str]) -> list[str] | None:
    """The labels along the last axis. Where a sample is one value, a series is a column."""
    if value is None or isinstance(value, list | tuple | float):
        return None
    if is_pandas(value):
        labels = value.columns if value.ndim == 2 else value.index
    elif hasattr(value, "isel") and not isinstance(value, Mapping):
        labels = value.indexes.get(value.dims[-1]) if value.dims else None
    else:
        labels = fields_of(value) or getattr(value, "columns", None)
        return None if labels is None else [str(label) for label in labels]
    if labels is None or (value.ndim == 1 and len(names) <= 1 and not labels.isin(names).any()):
        return None
    # Iterating over a pandas index costs more than inverting a row.
    return [str(label) for label in np.asarray(labels).tolist()]


def _take(value: Any, places: list[int], width: int) -> Any:
    """Those of `width` columns, in a container that is still lazy if `value` is."""
    if places == list(range(width)):
        return value
    if is_pandas(value):
        return value.iloc[:, places] if value.ndim == 2 else value.iloc[places]
    if fields := fields_of(value) or getattr(value, "columns", None):
        return {fields[place]: value[fields[place]] for place in places}
    if isinstance(value, list | tuple):
        is_row = np.ndim(value[0]) == 0
        return [value[at] for at in places] if is_row else [_take(v, places, width) for v in value]
    return (value if hasattr(value, "chunks") else np.asanyarray(value))[..., places]


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def numbered(letter: str, count: int) -> list[str]:
    """The names that a model has when its data had none."""
    return [f"{letter}{number}" for number in range(1, count + 1)]


def column_names(value: Any) -> list[str] | None:
    """The names for a model to keep: a frame's labels, if they are distinct and not 0, 1, 2…"""
    names = _labels(value, [])
    if not names or len(set(names)) < len(names):
        return None
    return None if names == [str(place) for place in range(len(names))] else names


def in_order(value: Any, names: list[str] | None, name: str = "the data") -> Any:
    """The columns for a model's `names`, if `value` has labels; otherwise `value` itself."""
    if names is None or (type(value) is np.ndarray and not value.dtype.names):
        return value
    return matched(value, None, name, names, parameters=True)[0]


def angles_in_order(geometries: Any) -> Any:
    """Incidence, emergence and azimuth, by any of the names that a file of geometries may use."""
    labels = _labels(geometries, ["sza", "vza", "phi"])
    if labels is None:
        return geometries
    with _about("geometries"):
        return _take(geometries, _native.match_angles(labels), len(labels))


def covariance_order(cov: Any, y: Any, names: list[str]) -> list[int] | None:
    """Each band's place in a covariance of the observations `y`, if it has labels."""
    labels = _labels(cov, names)
    if labels is None:
        return None
    own = _labels(matched(y, 0.0, "y", names)[0], names) or []
    with _about("the covariance"):
        return _native.match_noise(labels, [own, names], list(range(len(names))))


def _table_columns(value: Any) -> list[tuple[Any, Any]]:
    """Each label and its column, of a table whose columns may differ in type."""
    if is_pandas(value):
        places = enumerate(value.columns) if value.ndim == 2 else ()
        return [(label, value.iloc[:, place]) for place, label in places]
    keys = fields_of(value) or getattr(value, "columns", None)
    return [] if keys is None else [(key, value[key]) for key in keys]


def _is_label(name: str, place: int, column: Any) -> bool:
    """The rule of a file: dates, mostly text, or whole numbers under a name such as `id`."""
    kind = getattr(getattr(column, "dtype", None), "kind", None) or np.asarray(column).dtype.kind
    if kind in "iu":
        return _native.identifies_rows(name, place)
    if kind not in "OSUT":
        return kind in "mM"
    top = column.head(1000, npartitions=1) if hasattr(column, "npartitions") else column
    return sum(map(_vote, np.ravel(top)[:1000].tolist())) < 0


def _vote(cell: Any) -> int:
    """1 for a number, -1 for anything else, and 0 if it is missing."""
    try:
        return int(not np.isnan(float(cell)))
    except (TypeError, ValueError):
        return 0 if cell is None or str(cell) in ("", "<NA>") else -1


def label_columns(value: Any) -> dict[int, tuple[str, Any]]:
    """The columns that say which row is which, each with its name, by their places."""
    if is_pandas(value) and value.ndim == 2 and all(it.kind == "f" for it in set(value.dtypes)):
        return {}
    columns = enumerate((str(label), column) for label, column in _table_columns(value))
    return {at: (name, it) for at, (name, it) in columns if _is_label(name, at, it)}


def without_labels(value: Any, name: str | None = None) -> Any:
    """A table's columns of values. If it has a `name`, those that are left out bring a warning."""
    labels = label_columns(value)
    width = len(_labels(value, []) or ()) if labels else 0
    if len(labels) == width:
        return value
    if name is not None:
        listed = ", ".join(repr(label) for label, _ in labels.values())
        _warn(f"{name}: labels, not used as numbers: {listed}. A column of floats is always used")
    return _take(value, [place for place in range(width) if place not in labels], width)


def _warn(message: str) -> None:
    from ._control import warn  # which imports this module

    warn(message)


def split_columns(value: Any, names: list[str]) -> tuple[Any, Any]:
    """A table without the columns called `names`, and those; None unless it has them all."""
    is_table = fields_of(value) or hasattr(value, "columns")
    labels = _labels(value, names) if is_table else None
    places = _native.find_columns(labels, names) if labels else None
    if labels is None or places is None:
        return value, None
    rest = [place for place in range(len(labels)) if place not in places]
    return _take(value, rest, len(labels)), _take(value, places, len(labels))


def other_columns(table: Any, bands: Any) -> dict[str, Any]:
    """Copies of the columns of `table` that are neither among its `bands` nor their noise."""
    if table is bands:
        return {}
    used = set(_labels(bands, []) or ())
    sds = {f"{name}_sd".lower() for name in used}
    spare = [name for name in _labels(table, []) or () if name not in used]
    spare = [name for name in spare if name.lower() not in sds]
    columns = _table_columns(table) if spare else []
    return {str(label): np.array(column) for label, column in columns if str(label) in spare}


def matched(
    value: Any, noise: Any, name: str, names: list[str], parameters: bool = False
) -> tuple[Any, Any]:
    """The columns of `value` and of `noise` for a model's `names`. Nothing lazy is computed.

    Noise with no labels is in the order of `value`'s columns. With no noise, any `NAME_sd` columns
    of observations are the noise. `parameters` may also be the `NAME_mean` columns of a result.
    """
    if names and names == numbered(names[0][:1], len(names)):
        value = without_labels(value)
    found, places = _labels(value, names) or names, list(range(len(names)))
    if found != names:
        with _about(name):
            if parameters:
                places, sds = _native.match_parameters(found, names), None
            else:
                places, sds, note = _native.match_columns(found, names, noise is None)
                if note:
                    _warn(f"{name}: {note}")
        if sds:
            return _take(value, places, len(found)), _take(value, sds, len(found))
        value = _take(value, places, len(found))
    labels = _labels(noise, names)
    if labels is None and found != names:
        if np.shape(noise)[-1:] == (len(found),) and (len(names) > 1 or np.ndim(noise) > 1):
            return value, _take(noise, places, len(found))
        labels = [""] * len(names) if np.shape(noise)[-1:] == (len(names),) else None
    if labels is None or len(labels) == 1:
        return value, noise
    with _about("noise"):
        order = _native.match_noise(labels, [[found[place] for place in places], names], places)
    return value, _take(noise, order, len(labels))
