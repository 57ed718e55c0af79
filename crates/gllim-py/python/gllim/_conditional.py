"""GLLiM's two conditional densities."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Floats, as_count, as_named_rows, as_number
from ._results import Place, Result, Statuses, Stored


class Posterior(Result):
    """p(x | y) for each of n observations: a Gaussian mixture over the L values of x.

    `GLLiM.invert` makes it. The moments are computed at once, and everything else on request. For
    an observation with no band, the components and the draws are the prior's.
    """

    _prior: _native.Priors | None = None

    def __init__(
        self,
        posterior: _native.Posterior,
        names: list[str],
        bands: list[str],
        prior: _native.Priors | None = None,
    ) -> None:
        self._posterior, self.names, self._bands, self._prior = posterior, list(names), bands, prior

    def _like(self, posterior: _native.Posterior) -> Posterior:
        return Posterior(posterior, self.names, self._bands, self._prior)

    def _count(self) -> int:
        return len(self._posterior)

    def _select(self, rows: NDArray[np.intp]) -> Posterior:
        return self._like(self._posterior.select(rows.tolist()))

    def _table(self) -> _native.ResultTable:
        return self._posterior.table(self.names, self._prior)

    def _stored(self) -> tuple[Any, bool]:
        return (self._posterior, self._prior, self._bands), False

    def _in_named_units(self) -> Result:
        return self if self._prior is None else self.to_physical()

    def to_physical(self) -> PhysicalPosterior:
        """The same posteriors in physical units, if the GLLiM knows its prior."""
        if self._prior is None:
            raise ValueError(
                "this GLLiM knows no prior, so its x is in the units of its training data: "
                "use ForwardModel.train, or set the GLLiM's forward_model"
            )
        return PhysicalPosterior(self)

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
        return self._arranged(self._blanked(self._posterior.mean()))

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, L, L)."""
        return self._arranged(self._blanked(self._posterior.cov()))

    @cached_property
    def log_evidence(self) -> Floats:
        """log p(y) over the bands that are present (n)."""
        return self._arranged(self._posterior.log_evidence())

    @cached_property
    def _statuses(self) -> Statuses:
        return self._posterior.status()

    @cached_property
    def weights(self) -> Floats:
        """The components' weights (n, K)."""
        return self._arranged(self._posterior.weights(), 0)

    @cached_property
    def means(self) -> Floats:
        """The components' means (n, K, L)."""
        return self._arranged(self._posterior.means())

    @cached_property
    def covs(self) -> Floats:
        """The components' covariances (n, K, L, L).

        If all observations share them, this is a read-only view of one (K, L, L) array.
        """
        return self._arranged(_for_each_row(self._posterior.covs(), self._count()))

    def _quantiles(self, levels: list[float]) -> Floats:
        return self._blanked(self._posterior.quantiles(levels))

    def log_prob(self, x: ArrayLike) -> Floats:
        """The log density (n) at one point for each observation (n, L), or one for all (L,)."""
        points = as_named_rows(self._layout.flatten(x), "x", self.names)
        if len(points) == 1:
            points = np.repeat(points, self._count(), axis=0)
        elif self._layout.mask is not None and len(points) == self.size:
            points = points[self._layout.mask]
        return self._arranged(self._posterior.log_prob(points))

    def _sample(self, m: int, seed: int, first_row: int) -> Floats:
        return self._posterior.sample(m, seed, first_row)

    def draws(self, row: Place = 0, m: int = 20_000, seed: int = 0) -> tuple[Floats, Floats]:
        """m draws (m, L) for one observation, and their equal weights, like `Refined.draws`."""
        m, seed = as_count(m, "m", 1), as_count(seed, "seed")
        return self._posterior.sample_row(self._row(row), m, seed), np.full(m, 1 / m)

    def _best_point(self, row: Place) -> Floats:
        return np.array(self._posterior.heaviest_mean(self._row(row)))

    def merge(self, k: int, threshold: float = 1e-10) -> Posterior:
        """Each mixture reduced to at most k components, heaviest first (Runnalls 2007).

        Components lighter than `threshold` are dropped first. Places left over have weight 0.
        """
        merged = self._posterior.merge(as_count(k, "k", 1), as_number(threshold, "threshold"))
        return self._like(merged)._laid_out(self._own_layout)

    def tracks(self) -> NDArray[np.intp]:
        """The order of the components (n, K) that makes each a curve along the observations.

        Use it after `merge`: `np.take_along_axis(p.means, p.tracks()[..., None], axis=1)`.
        """
        weights, means = self._posterior.weights(), self._posterior.means()
        return self._arranged(tracks(np.where(weights[..., None] > 0, means, np.nan)), 0)


class PhysicalPosterior(Result):
    """A `Posterior` in physical units, where it is no longer a Gaussian mixture."""

    def __init__(self, unit: Posterior) -> None:
        self._unit, self.names, self._own_layout = unit, unit.names, unit._own_layout

    def __repr__(self) -> str:
        return self._describe("physical units")

    def to_physical(self) -> PhysicalPosterior:
        """Itself."""
        return self

    def to_unit(self) -> Posterior:
        """The mixtures in the unit cube."""
        return self._unit

    def __getitem__(self, key: Any) -> PhysicalPosterior:
        return PhysicalPosterior(self._unit[key])

    def _select(self, rows: NDArray[np.intp]) -> PhysicalPosterior:
        return PhysicalPosterior(self._unit._select(rows))

    def _count(self) -> int:
        return self._unit._count()

    def _table(self) -> _native.ResultTable:
        return self._unit._table()

    def _stored(self) -> tuple[Any, bool]:
        return self._unit._stored()[0], True

    @cached_property
    def mean(self) -> Floats:
        """The means (n, L)."""
        return self._arranged(self._unit._posterior.physical_mean(self._unit._prior))

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, L, L)."""
        return self._arranged(self._unit._posterior.physical_cov(self._unit._prior))

    @property
    def log_evidence(self) -> Floats:
        """log p(y) over the bands that are present (n)."""
        return self._unit.log_evidence

    @cached_property
    def _statuses(self) -> Statuses:
        return self._unit._statuses

    def _quantiles(self, levels: list[float]) -> Floats:
        return self._unit._posterior.physical_quantiles(self._unit._prior, levels)

    def _converted(self, draws: Floats) -> Floats:
        self._unit._posterior.convert_draws(self._unit._prior, draws)
        return draws

    def _sample(self, m: int, seed: int, first_row: int) -> Floats:
        return self._converted(self._unit._sample(m, seed, first_row))

    def draws(self, row: Place = 0, m: int = 20_000, seed: int = 0) -> tuple[Floats, Floats]:
        """m draws (m, L) for one observation, and their equal weights."""
        draws, weights = self._unit.draws(row, m, seed)
        return self._converted(draws), weights

    def _best_point(self, row: Place) -> Floats:
        return self._unit._best_point(row)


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
