"""Selectors that take their data in batches."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import as_count, as_rows
from .._frames import column_names, without_labels
from ..kernels import Kernel
from ._selector import Selector, optional_kernel
from ._state import State


class OnlineSelector(Selector):
    """A selector that learns from batches. `select` takes all its data as one."""

    def start(
        self, x: ArrayLike, kernel: Kernel | None = None, *, scale: bool = False, seed: int = 0
    ) -> State:
        """The state after the first batch `x` (n, d).

        `Oips` and `SeqDpp` without a `kernel` guess one from this batch, as `select` does. That
        takes two different points.
        With `scale`, every batch is divided by this one's standard deviations.
        """
        x = without_labels(x, "x")
        rows, seed = as_rows(x, "x"), as_count(seed, "seed")
        state = self._selector.start(rows, optional_kernel(kernel), bool(scale), seed)
        return _started(state, x)

    def start_from(
        self, points: ArrayLike, kernel: Kernel | None = None, *, seed: int = 0
    ) -> State:
        """A state whose inducing points are `points` (m, d), such as another selector's."""
        points = without_labels(points, "points")
        rows, seed = as_rows(points, "points"), as_count(seed, "seed")
        state = self._selector.start_from(rows, optional_kernel(kernel), seed)
        return _started(state, points)


def _started(state: _native.State, given: ArrayLike) -> State:
    state.names = column_names(given)
    return State(state)


class Oips(OnlineSelector):
    """Adds a point when its largest correlation with the points so far is under `rho`.

    Past `kmax` points, those with most neighbours above `eta` times the largest correlation are
    removed, and `rho` falls. A removal leaves at least `kmin`: by default 10, or `kmax` if smaller.
    """

    _algorithm = "oips"
    rho: float
    kmin: int
    kmax: int | None
    eta: float

    def __init__(
        self, rho: float = 0.8, kmin: int | None = None, kmax: int | None = None, eta: float = 0.95
    ) -> None:
        super().__init__(rho=rho, kmin=kmin, kmax=kmax, eta=eta)


class UniGrid(OnlineSelector):
    """A grid of `m` points per dimension over the bounds seen so far. See `State.grid`."""

    _algorithm = "uni-grid"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)


class SeqDpp(OnlineSelector):
    """Adds a determinantal draw from each batch, conditioned on the points so far."""

    _algorithm = "seq-dpp"

    def __init__(self) -> None:
        super().__init__()


class StreamKMeans(OnlineSelector):
    """Opens centres far from the others and merges close ones, to keep from `m` to 1.1 `m`.

    It follows a stream that moves. With a kernel, distances are the kernel's.
    """

    _algorithm = "stream-kmeans"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)


class Webscale(OnlineSelector):
    """Mini-batch k-means with `m` centres, for a stream that does not move."""

    _algorithm = "webscale"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)
