"""Results in xllim's shapes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import Floats, as_floats
from .._conditional import Posterior, Prediction, tracks


class _Mixtures:
    """A Gaussian mixture for each of N observations. Each array is made on first use."""

    def __init__(self, source: Posterior | Prediction) -> None:
        self._source = source

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._source)} observations>"

    @cached_property
    def mean(self) -> Floats:
        """(L, N)."""
        return self._source.mean.T

    @cached_property
    def variance(self) -> Floats:
        """The covariances (L, L, N)."""
        return self._source.cov.T

    @cached_property
    def weights(self) -> Floats:
        """(N, K)."""
        return self._source.weights

    @cached_property
    def means(self) -> Floats:
        """(L, N, K)."""
        return self._source.means.transpose(2, 0, 1)


class FullGMMResult(_Mixtures):
    """Each observation's mixture, with all K components."""

    @cached_property
    def covs(self) -> Floats | list[Floats]:
        """(L, L, K); or a list of N such arrays, when noise or missing bands make them differ."""
        covs = self._source.covs
        if len(covs) == 1 or (len(covs) and covs.strides[0] == 0):
            return covs[0].T.copy()
        return [each.T for each in covs]


class MergedGMMResult(_Mixtures):
    """Each observation's mixture, merged to `K_merged` components.

    With `K_merged = 0` it has none, and the moments of the full mixture.
    """

    def __init__(self, source: Posterior | Prediction, merged: bool) -> None:
        super().__init__(source)
        if not merged:
            count, size = source.mean.shape
            self.weights, self.means = np.empty((count, 0)), np.empty((size, count, 0))
        self._merged = merged

    @cached_property
    def covs(self) -> list[Floats]:
        """A list of N arrays (L, L, K)."""
        count, size = self._source.mean.shape
        covs = self._source.covs if self._merged else np.empty((count, 0, size, size))
        return [each.T for each in covs]


@dataclass(eq=False)
class PredictionResult:
    """What `inverseDensities` and `directDensities` give."""

    fullGMM: FullGMMResult
    mergedGMM: MergedGMMResult

    @property
    def status(self) -> NDArray[np.str_]:
        """For each observation "ok", "outside" or "no_data". xllim has none."""
        source = self.fullGMM._source
        return source.status if isinstance(source, Posterior) else np.full(len(source), "ok")


@dataclass(eq=False)
class ImportanceSamplingResult:
    """What `importanceSampling` gives, in the unit cube."""

    predictions: Floats
    """The means (L, N)."""
    predictions_variance: Floats
    """The variances (L, N)."""
    nb_effective_sample: Floats
    """The number of draws with a finite density (1, N)."""
    effective_sample_size: Floats
    """(1, N)."""
    qn: Floats
    """The largest weight (1, N)."""
    status: NDArray[np.str_]
    """For each observation "ok", "misfit", "unreliable" or "no_data". xllim has none."""


def regularize(series: ArrayLike) -> NDArray[np.uint64]:
    """For centres (L, N, K), the permutations (K, N) that keep each track continuous.

    Track k at observation n is `series[:, n, permutations[k, n]]`.
    """
    centres = as_floats(series, "series")
    if centres.ndim != 3:
        raise ValueError(f"series must have shape (L, N, K), but has {centres.shape}")
    return tracks(centres.transpose(1, 2, 0)).T.astype(np.uint64)
