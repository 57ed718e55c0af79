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


def _without_text(value: Any, names: list[str]) -> Any:
    """A pandas frame that will go by position, without its text and dates, which are labels."""
    is_wide = is_pandas(value) and value.ndim == 2 and len(value.columns) > len(names) > 0
    if not is_wide or names != numbered(names[0][:1], len(names)):
        return value
    kept = [
        at
        for at, dtype in enumerate(value.dtypes)
        if dtype.kind in "biuf" or any(map(_is_number, value.iloc[:, at].head(20)))
    ]
    return _take(value, kept, len(value.columns))


def _is_number(cell: Any) -> bool:
    try:
        return bool(np.isfinite(float(cell)))
    except (TypeError, ValueError):
        return False


def matched(
    value: Any, noise: Any, name: str, names: list[str], parameters: bool = False
) -> tuple[Any, Any]:
    """The columns of `value` and of `noise` for a model's `names`. Nothing lazy is computed.

    Noise with no labels is in the order of `value`'s columns. With no noise, any `NAME_sd` columns
    of observations are the noise. `parameters` may also be the `NAME_mean` columns of a result.
    """
    value = _without_text(value, names)
    found, places = _labels(value, names) or names, list(range(len(names)))
    if found != names:
        with _about(name):
            if parameters:
                places, sds = _native.match_parameters(found, names), None
            else:
                places, sds = _native.match_columns(found, names, noise is None)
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
