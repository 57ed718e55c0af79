"""Rows that go together, found by their labels: a frame's index, or a `DataArray`'s coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._control import warn
from ._frames import is_pandas, label_columns, without_labels

# Coordinates are the same if they differ by under this share of their spacing, as after rounding.
_SLACK = 0.01


def _is_labelled_array(value: Any) -> bool:
    return hasattr(value, "isel") and not isinstance(value, Mapping)


def has_index(value: Any) -> bool:
    """Whether `value` is a frame or a series whose index is in memory, unlike Dask's."""
    return is_pandas(value) and hasattr(value.index, "equals")


def counts_rows(index: Any) -> bool:
    """Whether an index is the 0, 1, 2… of rows that have no labels."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _places(theirs: Any, ours: Any) -> Any:
    """Where each of our labels is in their index; None unless the two have the same, each once."""
    if len(theirs) != len(ours) or not (theirs.is_unique and ours.is_unique):
        return None
    if theirs.dtype.kind == ours.dtype.kind == "f" and len(ours) > 1:
        order, own = np.argsort(theirs), np.sort(ours)
        is_same = abs(np.asarray(theirs)[order] - own) <= _SLACK * np.diff(own).min()
        return order[np.searchsorted(own, ours)] if is_same.all() else None
    places = theirs.get_indexer(ours) if theirs.nlevels == ours.nlevels else [-1]
    return places if np.min(places, initial=0) >= 0 else None


def _order(theirs: Any, ours: Any, what: str, whose: str) -> Any:
    """The index that puts their rows in the order of ours. Other lengths are refused later."""
    if len(theirs) != len(ours) or theirs.equals(ours):
        return slice(None)
    places, has_none = _places(theirs, ours), counts_rows(theirs) or counts_rows(ours)
    if places is None and not has_none:
        raise ValueError(
            f"{what} differs from that of {whose}, and is not the same labels in another order, "
            "each once: make them agree, or pass .to_numpy() to go by position"
        )
    if places is None or np.array_equal(places, np.arange(len(ours))):
        return slice(None)
    if has_none:
        warn(
            f"{what} is that of {whose} in another order, so the rows are matched by it. "
            "If they were in step already, pass .to_numpy()"
        )
    return places


def _in_order_of(value: Any, like: Any, dims: Sequence[Any], name: str, whose: str) -> Any:
    """`value` with its rows in the order of `like`'s, which lie along `dims` if it has any."""
    if _is_labelled_array(value) and _is_labelled_array(like):
        for dim in dims:
            if dim in value.indexes and dim in like.indexes:
                what = f"the coordinate {dim!r} of {name}"
                order = _order(value.indexes[dim], like.indexes[dim], what, whose)
                value = value.isel({dim: order})
        return value
    if not (has_index(value) and has_index(like)) or len(value) != len(like):
        return value
    theirs = dict(label_columns(value).values())
    ours = dict(label_columns(like).values()) if theirs else {}
    shared = [label for label in ours if label in theirs]
    key = next((label for label in shared if ours[label].is_unique), None)
    if key is None:
        order = _order(value.index, like.index, f"the index of {name}", whose)
    else:
        their_keys, our_keys = (side[key].set_axis(side[key]).index for side in (theirs, ours))
        order = _order(their_keys, our_keys, f"the column {key!r} of {name}", whose)
    for label in shared if key is None else ():
        if list(map(str, theirs[label].iloc[order])) != list(map(str, ours[label])):
            raise ValueError(
                f"the column {label!r} of {name} differs from that of {whose}: "
                "put their rows in one order, or drop that column"
            )
    return value.iloc[order]


def beside(value: Any, y: Any, name: str, names: Sequence[str] | None = None) -> Any:
    """What goes with each of the observations y (..., D), in their order and with their axes.

    With the `names` of its columns, it is (..., width) if it had one value for each observation.
    """
    if isinstance(value, dict):
        return {key: beside(part, y, f"{name}[{key!r}]") for key, part in value.items()}
    if _is_labelled_array(value) and _is_labelled_array(y):
        dims = y.dims[:-1]
        value = _in_order_of(value, y, dims, name, "y")
        if not set(dims) & set(value.dims):
            return value
        absent = {dim: y.sizes[dim] for dim in dims if dim not in value.dims}
        value = value.expand_dims(absent).transpose(*dims, ...)
        return value.data[..., None] if names is not None and value.ndim == len(dims) else value
    if not (has_index(value) and has_index(y) and y.ndim == 2):
        return value
    if value.ndim == 1 and names is not None:
        # A series may instead be one row for all, with a value for each of the names.
        is_of_rows = len(names) == 1 or (
            not counts_rows(y.index)
            and value.index.isin(y.index).all()
            and not value.index.isin([*names, *y.columns]).all()
        )
        if len(value) != len(y) or len(y) == 1 or not is_of_rows:
            return value
        return _in_order_of(value, y, (), name, "y").to_numpy(float, na_value=np.nan)[:, None]
    return _in_order_of(value, y, (), name, "y")


def in_step(y: Any, x: Any, name: str = "y", whose: str = "x") -> Any:
    """`y` with its samples in the order of those of `x`."""
    return _in_order_of(y, x, x.dims[:1] if _is_labelled_array(x) else (), name, whose)


def as_pairs(x: Any, y: Any) -> tuple[Any, Any]:
    """Training pairs with their rows in step, and without their label columns."""
    y = in_step(y, x)
    return without_labels(x, "x"), without_labels(y, "y")
