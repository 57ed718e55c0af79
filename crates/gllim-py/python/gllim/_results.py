"""What the posteriors with and without refinement share."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _exports, _native
from ._arrays import Floats, as_count, as_floats, as_row_number
from ._control import warn
from ._layout import Layout
from ._settings import Path

if TYPE_CHECKING:
    import pandas
    import xarray

Statuses: TypeAlias = tuple[list[str], NDArray[np.uint8]]
"""The statuses that occur, and the place of each observation's among them."""

Place: TypeAlias = int | tuple[int, ...]
"""One observation: its row of the table, or its place in an image."""

_Self = TypeVar("_Self", bound="Result")

_MEANINGS = {
    "misfit": "their residuals are too large for the given errors, or have a pattern",
    "unreliable": "the sampler did not converge",
    "outside": "they are unlike the training data",
    "no_data": "they have no usable band",
}


class Stored:
    """A result whose arrays are made on first use, and left out of its pickle."""

    def __getstate__(self) -> dict[str, Any]:
        cls = type(self)
        items = vars(self).items()
        return {k: v for k, v in items if not isinstance(getattr(cls, k, None), cached_property)}


class Result(Stored, ABC):
    """The posteriors of n observations over L parameters.

    For an image or a volume, its shape stands in place of n in every array.
    """

    names: list[str]
    """The parameters' names."""

    _own_layout: Layout | None = None

    if TYPE_CHECKING:

        @cached_property
        def mean(self) -> Floats: ...
        @cached_property
        def cov(self) -> Floats: ...
        @cached_property
        def _statuses(self) -> Statuses: ...

    # These speak of the rows that have a posterior, in order.

    @abstractmethod
    def _count(self) -> int: ...

    @abstractmethod
    def _select(self: _Self, rows: NDArray[np.intp]) -> _Self: ...

    @abstractmethod
    def _quantiles(self, levels: list[float]) -> Floats:
        """(rows, levels, L)."""

    @abstractmethod
    def _sample(self, m: int, seed: int, first_row: int) -> Floats: ...

    @abstractmethod
    def _table(self) -> _native.ResultTable: ...

    @abstractmethod
    def _stored(self) -> tuple[Any, bool]:
        """What a file holds of the rows, and whether they are in physical units."""

    @abstractmethod
    def draws(self, row: Place = 0) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def to_physical(self) -> Result: ...

    @abstractmethod
    def _best_point(self, row: Place) -> Floats:
        """The likeliest point, in the coordinates that the GLLiM was trained in."""

    def _in_named_units(self) -> Result:
        """The result as a table with names shows it."""
        return self.to_physical()

    def _independent_draws(self) -> Floats:
        """How many independent draws each row's posterior is worth."""
        return np.full(self._count(), np.inf)

    @property
    def _layout(self) -> Layout:
        return self._own_layout or Layout((self._count(),))

    def _laid_out(self: _Self, layout: Layout | None) -> _Self:
        self._own_layout = layout
        return self

    def _arranged(self, values: NDArray[Any], blank: Any = np.nan) -> NDArray[Any]:
        return values if self._own_layout is None else self._own_layout.arrange(values, blank)

    def _row(self, place: Place) -> int:
        flat = self._flat_place(place)
        mask = self._layout.mask
        if mask is not None and not mask[flat]:
            raise ValueError(f"observation {place} is outside the mask")
        return flat if mask is None else int(np.count_nonzero(mask[:flat]))

    def _flat_place(self, place: Place) -> int:
        if not isinstance(place, tuple):
            return as_row_number(place, self.size)
        if len(place) != len(self.shape):
            raise IndexError(f"{place} is not one place in the shape {self.shape}")
        inside = [as_row_number(at, side) for at, side in zip(place, self.shape, strict=True)]
        return int(np.ravel_multi_index(inside, self.shape)) if inside else 0

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the observations, without their bands."""
        return self._layout.shape

    @property
    def size(self) -> int:
        """The number of observations."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __getitem__(self: _Self, key: Any) -> _Self:
        """Some observations, chosen as from a NumPy array of this `shape`."""
        rows, layout = self._layout.select(key)
        return self._select(rows)._laid_out(layout)

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each observation, how far its values can be trusted.

        "ok". "misfit": the residuals are too large, or have a pattern. "unreliable": the sampler
        did not converge, and the values are its best estimate. "outside": for GLLiM alone, it is
        unlike any training sample. "no_data": it has no band, or is masked; the values are NaN.
        """
        names, codes = self._statuses
        return self._arranged(np.array(names, "U10").take(codes), "no_data")

    @cached_property
    def sd(self) -> Floats:
        """The standard deviations (n, L)."""
        return np.sqrt(np.diagonal(self.cov, axis1=-2, axis2=-1))

    def quantile(self, q: ArrayLike) -> Floats:
        """Marginal quantiles: (n, L) for one level from 0 to 1, or (len(q), n, L) for several."""
        levels = as_floats(q, "q")
        values = np.moveaxis(self._arranged(self._quantiles(levels.ravel().tolist())), -2, 0)
        return values.reshape(levels.shape + values.shape[1:])

    def sample(self, m: int, seed: int = 0, *, first_row: int = 0) -> Floats:
        """m draws of equal weight for each observation (n, m, L).

        Give each block of a larger set its `first_row`, and the draws do not depend on the blocks.
        """
        counts = as_count(m, "m"), as_count(seed, "seed"), as_count(first_row, "first_row")
        return self._arranged(self._sample(*counts))

    def summary(self) -> str:
        """The statuses; what the data did for each parameter; and any notes on the errors."""
        return f"{self!r}\n{self._table().overview()}".rstrip()

    def _columns(self) -> dict[str, NDArray[Any]]:
        """The table's columns, each in this result's shape."""
        blanks = {"f": np.nan, "b": False, "U": "no_data"}
        columns: dict[str, NDArray[Any]] = {}
        for name, values, categories in self._table().columns():
            column = np.array(categories)[values.astype(np.intp)] if categories else values
            columns[name] = self._arranged(column, blanks[column.dtype.kind])
        labels = (self._layout.labels or {}).items()
        return {f"input_{name}" if name in columns else name: it for name, it in labels} | columns

    def to_pandas(self, index: Any = None) -> pandas.DataFrame:
        """The `gllim` command's table: a row for each observation, in physical units if known.

        If y was a data frame, its columns that are not bands come first, and the index is by
        default its own.
        """
        return _exports.to_pandas(self._columns(), self._layout, index)

    def to_xarray(self, dims: list[str] | None = None) -> xarray.Dataset:
        """The columns of `to_pandas` as variables, each in this result's shape.

        Args:
            dims: The names of the axes. By default they are y's, if that was a `DataArray`.
        """
        return _exports.to_xarray(self._columns(), self._layout, dims)

    def to_arviz(self, draws: int | None = None, seed: int = 0) -> Any:
        """One chain of equally weighted draws for ArviZ, in physical units if known.

        ArviZ would count repeated draws as independent. So by default there are as many as the
        least effective sample size of a row that converged, and at most 4,000. The table's other
        columns, among them each row's own `ess`, are in the group `constant_data`.
        """
        worth = self._independent_draws()
        names, codes = self._statuses
        counts = np.isin(np.array(names, "U10").take(codes), ["ok", "misfit", "outside"])
        usual = worth[counts] if counts.any() else worth[worth > 0]
        m = max(int(usual.min(initial=4000)), 1) if draws is None else as_count(draws, "draws", 1)
        if short := np.count_nonzero((worth > 0) & (worth < m)):
            warn(f"{short} observations have an effective size under {m}: ArviZ will overstate it")
        sample = self._in_named_units().sample(m, seed)
        return _exports.to_arviz(sample, self.names, self._columns(), self._layout)

    def save(self, path: Path) -> None:
        """Write a result file, which `gllim.load` reads. For a table, see `to_pandas`."""
        if os.fspath(path).lower().endswith((".csv", ".tsv")):
            raise ValueError("save writes gllim's own format: for a table use to_pandas().to_csv")
        mask = self._layout.mask
        _native.save_results(os.fspath(path), *self._stored(), self.names, self.shape, mask)

    def _status_counts(self) -> dict[str, int]:
        names, codes = self._statuses
        present = (name for name in ("ok", *_MEANINGS) if name in names)
        return {name: int(np.count_nonzero(codes == names.index(name))) for name in present}

    def _warn_of_statuses(self, **meanings: str) -> None:
        total = self._count()
        for name, count in self._status_counts().items():
            if name != "ok":
                meaning = meanings.get(name, _MEANINGS[name])
                warn(f"{count} of {total} observations have status {name!r}: {meaning}")

    def _describe(self, detail: str) -> str:
        counts = [f"{count} {name}" for name, count in self._status_counts().items()]
        if masked := self.size - self._count():
            counts.append(f"{masked} masked")
        rows = f"{' × '.join(map(str, self.shape or (1,)))} observation{'s' * (self.size != 1)}"
        kind, names = type(self).__name__, ", ".join(self.names)
        return f"<{kind} of {rows} ({', '.join(counts)}): {names}; {detail}>"
