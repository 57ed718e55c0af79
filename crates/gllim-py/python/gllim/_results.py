"""What the posteriors with and without refinement share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import Floats, as_floats
from ._control import warn

if TYPE_CHECKING:
    import pandas

Statuses: TypeAlias = tuple[list[str], NDArray[np.uint8]]
"""The statuses that occur, and the place of each observation's among them."""

_MEANINGS = {
    "misfit": "the model does not fit them within the given errors",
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
    """The posteriors of n observations over L parameters."""

    names: list[str]
    """The parameters' names."""

    _DIAGNOSTICS: tuple[str, ...] = ()

    if TYPE_CHECKING:

        @cached_property
        def mean(self) -> Floats: ...
        @cached_property
        def cov(self) -> Floats: ...
        @cached_property
        def status(self) -> NDArray[np.str_]: ...
        @cached_property
        def _statuses(self) -> Statuses: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def sample(self, m: int, seed: int = 0, *, first_row: int = 0) -> Floats: ...

    @abstractmethod
    def draws(self, row: int) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def _best_point(self, row: int) -> Floats:
        """The likeliest point, in the coordinates that the GLLiM was trained in."""

    @abstractmethod
    def _quantiles(self, levels: list[float]) -> Floats:
        """(n, levels, L)."""

    @cached_property
    def sd(self) -> Floats:
        """The standard deviations (n, L)."""
        return np.sqrt(np.diagonal(self.cov, axis1=1, axis2=2))

    def quantile(self, q: ArrayLike) -> Floats:
        """Marginal quantiles: (n, L) for one level from 0 to 1, or (len(q), n, L) for several."""
        levels = as_floats(q, "q")
        values = self._quantiles(levels.ravel().tolist()).swapaxes(0, 1)
        return values.reshape(levels.shape + values.shape[1:])

    def to_pandas(self, index: Any = None) -> pandas.DataFrame:
        """One row for each observation, with the columns that the `gllim` command writes."""
        import pandas

        low, high = self.quantile([0.05, 0.95])
        summaries = {"mean": self.mean, "sd": self.sd, "q05": low, "q95": high}
        columns = {
            f"{name}_{summary}": values[:, i]
            for i, name in enumerate(self.names)
            for summary, values in summaries.items()
        }
        columns.update({name: getattr(self, name) for name in ("status", *self._DIAGNOSTICS)})
        return pandas.DataFrame(columns, index=index)

    def _status_names(self) -> NDArray[np.str_]:
        names, codes = self._statuses
        return np.array(names, "U10").take(codes)

    def _status_counts(self) -> dict[str, int]:
        names, codes = self._statuses
        present = (name for name in ("ok", *_MEANINGS) if name in names)
        return {name: int(np.count_nonzero(codes == names.index(name))) for name in present}

    def _warn_of_statuses(self) -> None:
        for name, count in self._status_counts().items():
            if name != "ok":
                warn(f"{count} of {len(self)} observations have status {name!r}: {_MEANINGS[name]}")

    def _describe(self, detail: str) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self._status_counts().items())
        rows = f"{len(self)} observation{'s' * (len(self) != 1)}"
        return f"<{type(self).__name__} of {rows} ({counts}): {', '.join(self.names)}; {detail}>"
