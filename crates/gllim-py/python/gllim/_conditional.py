"""GLLiM's two conditional densities."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Floats, as_count, as_named_rows, as_number, as_row_number
from ._results import Result, Statuses, Stored


class Posterior(Result):
    """p(x | y) for each of n observations: a Gaussian mixture over the L values of x.

    `GLLiM.invert` makes it. The moments are computed at once, and everything else on request.
    """

    def __init__(self, posterior: _native.Posterior, names: list[str], bands: list[str]) -> None:
        self._posterior, self.names, self._bands = posterior, list(names), bands

    def __len__(self) -> int:
        return len(self._posterior)

    def __repr__(self) -> str:
        return self._describe(f"{self.n_components} components")

    @property
    def n_components(self) -> int:
        """K."""
        return self._posterior.n_components

    def _blanked(self, values: Floats) -> Floats:
        """The prior is no estimate, so it is not shown as one."""
        if not self._posterior.all_ok():
            names, codes = self._statuses
            if "no_data" in names:
                values[codes == names.index("no_data")] = np.nan
        return values

    @cached_property
    def mean(self) -> Floats:
        """The means (n, L)."""
        return self._blanked(self._posterior.mean())

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, L, L)."""
        return self._blanked(self._posterior.cov())

    @cached_property
    def log_evidence(self) -> Floats:
        """log p(y) over the bands that are present (n)."""
        return self._posterior.log_evidence()

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each observation "ok", "outside" or "no_data".

        "outside" is unlike any training sample. "no_data" has no band: its moments and quantiles
        are NaN, and its components and draws are the prior's.
        """
        return self._status_names()

    @cached_property
    def _statuses(self) -> Statuses:
        return self._posterior.status()

    @cached_property
    def weights(self) -> Floats:
        """The components' weights (n, K)."""
        return self._posterior.weights()

    @cached_property
    def means(self) -> Floats:
        """The components' means (n, K, L)."""
        return self._posterior.means()

    @cached_property
    def covs(self) -> Floats:
        """The components' covariances (n, K, L, L).

        If all observations share them, this is a read-only view of one (K, L, L) array.
        """
        return _for_each_row(self._posterior.covs(), len(self))

    def _quantiles(self, levels: list[float]) -> Floats:
        return self._blanked(self._posterior.quantiles(levels))

    def log_prob(self, x: ArrayLike) -> Floats:
        """The log density (n) at one point for each observation (n, L), or one for all (L,)."""
        points = as_named_rows(x, "x", self.names)
        if len(points) == 1:
            points = np.repeat(points, len(self), axis=0)
        return self._posterior.log_prob(points)

    def sample(self, m: int, seed: int = 0, *, first_row: int = 0) -> Floats:
        """m draws for each observation (n, m, L).

        Give each block of a larger set its `first_row`, and the draws do not depend on the blocks.
        """
        return self._posterior.sample(
            as_count(m, "m"), as_count(seed, "seed"), as_count(first_row, "first_row")
        )

    def draws(self, row: int, m: int = 20_000, seed: int = 0) -> tuple[Floats, Floats]:
        """m draws (m, L) for one observation, and their equal weights, like `Refined.draws`."""
        m, row = as_count(m, "m", 1), as_row_number(row, len(self))
        return self._posterior.sample_row(row, m, as_count(seed, "seed")), np.full(m, 1 / m)

    def _best_point(self, row: int) -> Floats:
        return np.array(self._posterior.heaviest_mean(row))

    def merge(self, k: int, threshold: float = 1e-10) -> Posterior:
        """Each mixture reduced to at most k components, heaviest first (Runnalls 2007).

        Components lighter than `threshold` are dropped first. Places left over have weight 0.
        """
        merged = self._posterior.merge(as_count(k, "k", 1), as_number(threshold, "threshold"))
        return Posterior(merged, self.names, self._bands)

    def tracks(self) -> NDArray[np.intp]:
        """The order of the components (n, K) that makes each a curve along the observations.

        Use it after `merge`: `np.take_along_axis(p.means, p.tracks()[..., None], axis=1)`.
        """
        return tracks(np.where(self.weights[..., None] > 0, self.means, np.nan))


def tracks(points: Floats) -> NDArray[np.intp]:
    """For points (n, K, L), the order at each of the n steps that keeps each place continuous."""
    labels = np.array(_native.relabel(np.ascontiguousarray(points)), dtype=np.intp)
    return np.argsort(labels.reshape(points.shape[:2]), axis=1)


class Prediction(Stored):
    """p(y | x) for each of n points: a Gaussian mixture over the D bands.

    `GLLiM.forward` makes it. Each member is computed when it is first read.
    """

    def __init__(self, prediction: _native.Prediction) -> None:
        self._prediction = prediction

    def __len__(self) -> int:
        return self._prediction.sizes[0]

    def __repr__(self) -> str:
        return f"<Prediction of {self._prediction.sizes[2]} bands at {len(self)} points>"

    @cached_property
    def mean(self) -> Floats:
        """The means (n, D)."""
        return self._prediction.mean()

    @cached_property
    def sd(self) -> Floats:
        """The standard deviations (n, D)."""
        return self._prediction.sd()

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, D, D)."""
        return self._prediction.cov()

    @cached_property
    def weights(self) -> Floats:
        """The components' weights (n, K)."""
        return self._prediction.weights()

    @cached_property
    def means(self) -> Floats:
        """The components' means (n, K, D)."""
        return self._prediction.means()

    @cached_property
    def covs(self) -> Floats:
        """The components' covariances (n, K, D, D); a read-only view if all points share them."""
        return _for_each_row(self._prediction.covs(), len(self))


def _for_each_row(values: Floats, rows: int) -> Floats:
    return values if len(values) == rows else np.broadcast_to(values, (rows, *values.shape[1:]))
