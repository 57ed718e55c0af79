"""Results for pandas, xarray and ArviZ, none of which is imported before it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats
from ._layout import Layout

if TYPE_CHECKING:
    import pandas
    import xarray

Columns: TypeAlias = dict[str, NDArray[Any]]


def to_pandas(columns: Columns, layout: Layout, index: Any) -> pandas.DataFrame:
    import pandas

    index = layout.index if index is None else index
    if index is None and len(layout.shape) > 1:
        sides = [range(side) for side in layout.shape]
        index = pandas.MultiIndex.from_product(sides, names=layout.axis_names())
    return pandas.DataFrame({name: it.ravel() for name, it in columns.items()}, index=index)


def to_xarray(columns: Columns, layout: Layout, dims: Sequence[str] | None) -> xarray.Dataset:
    import xarray

    own = layout.axis_names()
    if dims is not None and len(dims) != len(own):
        raise ValueError(f"dims must name {len(own)} axes, but is {dims!r}")
    table = xarray.Dataset({name: (own, it) for name, it in columns.items()}, layout.coords)
    return table if dims is None else table.rename(dict(zip(own, dims, strict=True)))


def to_arviz(sample: Floats, names: list[str], columns: Columns, layout: Layout) -> Any:
    """From draws (*shape, m, L). One observation has no axis of its own."""
    import arviz
    import xarray

    dims = ("chain", "draw", *layout.axis_names())
    draws = np.moveaxis(sample, -2, 0)[None]
    groups: dict[str, Any] = {
        "posterior": xarray.Dataset(
            {name: (dims, draws[..., at]) for at, name in enumerate(names)},
            {"chain": [0], "draw": np.arange(draws.shape[1]), **layout.coords},
            {"inference_library": "gllim"},
        ),
        "constant_data": to_xarray(columns, layout, None),
    }
    if layout.shape == (1,):
        groups = {name: group.squeeze(dims[-1]) for name, group in groups.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)
