"""Selectors that see all the data at once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import Floats, as_count
from ..kernels import Kernel
from ._selector import Selector, gather


class KMeans(Selector):
    """The centres of `m` clusters, by k-means++ and Lloyd's algorithm.

    It stops after `max_iter` iterations, or when one lowers the mean squared distance by less than
    the share `tol`. Data with fewer than `m` different points give those points.
    """

    _algorithm = "kmeans"
    m: int
    max_iter: int
    tol: float

    def __init__(self, m: int, *, max_iter: int | None = None, tol: float | None = None) -> None:
        super().__init__(m=m, max_iter=max_iter, tol=tol)


class RandomSubset(Selector):
    """`m` different rows, drawn uniformly or in proportion to the weights."""

    _algorithm = "random-subset"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)


class StdDpp(Selector):
    """A random subset S, never empty, with probability in proportion to det K_S.

    The kernel decides its size: a larger variance or a shorter lengthscale gives more points.
    """

    _algorithm = "std-dpp"

    def __init__(self) -> None:
        super().__init__()


class KDpp(Selector):
    """A random subset S of `m` rows, with probability in proportion to det K_S."""

    _algorithm = "kdpp"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)


class Greedy(Selector):
    """Of `s` random rows, adds the one that most raises the ELBO, until there are `m`.

    `select` needs `y`. It stops early once no row is independent of the rest.
    """

    _algorithm = "greedy"
    m: int
    s: int

    def __init__(self, m: int, s: int | None = None) -> None:
        super().__init__(m=m, s=s)

    def steps(
        self,
        x: ArrayLike,
        kernel: Kernel | None = None,
        *,
        y: ArrayLike,
        noise_variance: float | None = None,
        seed: int = 0,
    ) -> tuple[NDArray[np.int64], Floats]:
        """The rows that `select` chooses, and how much each raised the ELBO."""
        data = gather(x, kernel, None, y, noise_variance)
        indices, gains = zip(
            *self._selector.greedy_steps(data, as_count(seed, "seed")), strict=True
        )
        return np.array(indices, dtype=np.int64), np.array(gains)


class GreedyVarSelection(Selector):
    """Adds the row with the largest residual variance (pivoted Cholesky), until there are `m`.

    It stops early when that variance is under `tol` times the largest prior variance.
    """

    _algorithm = "greedy-var-selection"
    m: int
    tol: float

    def __init__(self, m: int, tol: float | None = None) -> None:
        super().__init__(m=m, tol=tol)


class RpCholesky(Selector):
    """Draws up to `m` rows, each in proportion to its residual variance given the earlier ones."""

    _algorithm = "rp-cholesky"
    m: int

    def __init__(self, m: int) -> None:
        super().__init__(m=m)


class CoverTree(Selector):
    """Points more than `eps` apart, with every data point within `eps` of one.

    With `lloyd`, points move to local means; without it they are rows of the data, and have
    indices. With `voronoi`, each data point belongs to its nearest node while the tree is built.
    """

    _algorithm = "cover-tree"
    eps: float
    lloyd: bool
    voronoi: bool

    def __init__(self, eps: float, *, lloyd: bool = True, voronoi: bool = True) -> None:
        super().__init__(eps=eps, lloyd=lloyd, voronoi=voronoi)
