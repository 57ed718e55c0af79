"""What an online selector has learnt."""

from __future__ import annotations

import os
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._arrays import Floats, as_rows
from .._frames import in_order
from ..kernels import Kernel, _from_compiled
from ._grid import UniformGrid


class State:
    """What an online selector has learnt, with its settings. Make one with the selector's `start`.

    It can stand wherever an array of points is expected. Saved or pickled, it goes on exactly as
    it would have.
    """

    algorithm: str
    """The selector's class name."""
    dimension: int
    """d."""
    names: list[str] | None
    """The columns of the first batch, if it was a data frame. Later frames are matched to them."""

    def __init__(self, state: _native.State) -> None:
        if not isinstance(state, _native.State):
            raise TypeError("make a state with an online selector's start or start_from")
        self._state = state
        # An update releases the GIL, so other threads must wait for it here.
        self._lock = threading.RLock()
        self.algorithm, self.dimension = state.describe()
        self.names = state.names

    def update(self, x: ArrayLike) -> State:
        """Learn from a batch (n, d) or one point (d,), and return this state.

        An error leaves the state as it was, and Ctrl-C never leaves it half updated.
        """
        rows = as_rows(in_order(x, self.names, "x"), "x", self.dimension)
        with self._lock:
            self._state.update(rows)
        return self

    def updated(self, x: ArrayLike) -> State:
        """A copy that has learnt from the batch."""
        return self.copy().update(x)

    def copy(self) -> State:
        """An independent copy."""
        with self._lock:
            return State(self._state.copy())

    __copy__ = copy

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `gllim.inducing.load` and `gllim select` can resume."""
        with self._lock:
            self._state.save(path)

    @property
    def points(self) -> Floats:
        """A copy of the inducing points (m, d)."""
        with self._lock:
            return self._state.points()

    @property
    def seen(self) -> int:
        """How many points the batches have held."""
        with self._lock:
            return self._state.seen()

    @property
    def kernel(self) -> Kernel | None:
        """The kernel, if the algorithm uses one."""
        with self._lock:
            kernel = self._state.kernel()
        return None if kernel is None else _from_compiled(kernel)

    @property
    def approximate(self) -> bool:
        """Whether `SeqDpp` has had a batch too long for an exact draw."""
        with self._lock:
            return self._state.is_approximate()

    @property
    def rho(self) -> float | None:
        """The threshold of `Oips` as it now is, after any removals."""
        with self._lock:
            return self._state.rho()

    @property
    def grid(self) -> UniformGrid | None:
        """The grid of `UniGrid`, which need not be listed, once it has seen a point."""
        with self._lock:
            grid = self._state.grid()
        if grid is None:
            return None
        lower, upper, shape = grid.describe()
        return UniformGrid(lower, upper, max(shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.points, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return _unpickle, (self._state.to_bytes(),)

    def __repr__(self) -> str:
        grid = self.grid
        count = len(self.points) if grid is None else grid.size
        return (
            f"<{self.algorithm} state: {count:,} points in dimension {self.dimension}, "
            f"from {self.seen:,} seen>"
        )


def load(path: str | os.PathLike[str]) -> State:
    """Read a state that `State.save` or `gllim select` wrote."""
    return State(_native.State.load(path))


def _unpickle(stored: bytes) -> State:
    return State(_native.State.from_bytes(stored))
