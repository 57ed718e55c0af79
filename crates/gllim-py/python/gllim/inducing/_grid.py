"""A regular grid that stores only its bounds."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._arrays import Floats, as_count, as_floats, read_only
from ..kernels import Kernel, _compiled


class UniformGrid:
    """`m` evenly spaced points per dimension from `lower` to `upper`, in every combination.

    `grid[i]` is the i-th point, with the last dimension changing fastest, and `grid[i, j, ...]` the
    point that many steps along each dimension. A dimension with equal bounds has one point.
    """

    lower: Floats
    """The lower bounds (d)."""
    upper: Floats
    """The upper bounds (d)."""
    shape: tuple[int, ...]
    """The number of points along each dimension."""
    size: int
    """The number of points."""

    def __init__(self, lower: ArrayLike, upper: ArrayLike, m: int) -> None:
        self._grid = _native.Grid(
            _bounds(lower, "lower"), _bounds(upper, "upper"), as_count(m, "m", 1)
        )
        low, high, shape = self._grid.describe()
        self.lower, self.upper = read_only(np.array(low)), read_only(np.array(high))
        self.shape, self.size = tuple(shape), math.prod(shape)

    @property
    def axes(self) -> list[Floats]:
        """The values along each dimension."""
        return self._grid.axes()

    @property
    def points(self) -> Floats:
        """Every point (size, d). A grid too large to list raises `ValueError`."""
        return self._grid.points()

    def kernel_matrix(self, kernel: Kernel) -> Floats:
        """`kernel(self.points)`, by a Kronecker product if the kernel is separable."""
        return self._grid.kernel_matrix(_compiled(kernel))

    def kronecker_factors(self, kernel: Kernel) -> list[Floats]:
        """One matrix per dimension, whose `numpy.kron` in order is a separable kernel's matrix."""
        return self._grid.kronecker_factors(_compiled(kernel))

    def __getitem__(self, index: int | tuple[int, ...]) -> Floats:
        if not isinstance(index, tuple):
            # Python's integers number a grid of any size.
            number, steps = _within(index, self.size), []
            for size in reversed(self.shape):
                number, step = divmod(number, size)
                steps.append(step)
            index = tuple(reversed(steps))
        if len(index) != len(self.shape):
            raise IndexError(f"the grid has {len(self.shape)} dimensions, not {len(index)}")
        return np.array(self._grid.point_at(list(map(_within, index, self.shape))))

    def __len__(self) -> int:
        return self.size

    def __bool__(self) -> bool:
        # `len` overflows on a vast grid.
        return True

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.points, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return UniformGrid, (self.lower, self.upper, max(self.shape))

    def __repr__(self) -> str:
        return f"UniformGrid({self.lower.tolist()}, {self.upper.tolist()}, m={max(self.shape)})"


def _bounds(value: ArrayLike, name: str) -> list[float]:
    values = as_floats(value, name)
    if values.ndim > 1:
        raise ValueError(
            f"{name} must have one value per dimension, but its shape is {values.shape}"
        )
    return list(values.reshape(-1))


def _within(index: int, size: int) -> int:
    index = operator.index(index)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for {size} points")
    return index % size
