"""Posteriors under the forward model itself."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats, as_count, as_number, as_row_number
from ._results import Result, Statuses


@dataclass(frozen=True)
class Plain:
    """Importance sampling with a fixed number of draws. It needs a proposal that is close.

    Args:
        draws: The number of draws.
        component: Draw from this component of the proposal alone.
    """

    draws: int = 2000
    component: int | None = None


@dataclass(frozen=True)
class Imis:
    """Incremental mixture importance sampling (Raftery and Bao 2010).

    Args:
        initial_draws: N0, the draws from the proposal.
        step_draws: B, the neighbours that shape each added Gaussian, and the draws from it.
        steps: J, the number of Gaussians added.
        component: Start from this component of the proposal alone.
    """

    initial_draws: int = 1000
    step_draws: int = 50
    steps: int = 20
    component: int | None = None


def refine_settings(
    *,
    model_error: float | str | None = "auto",
    target_ess: float = 400,
    seed: int = 0,
    sampler: str | Plain | Imis = "adaptive",
    max_evaluations: int | None = None,
    kept_draws: int | None = None,
) -> dict[str, Any]:
    """The arguments of `ForwardModel.refine`, as the compiled half takes them."""
    if isinstance(model_error, str) and model_error != "auto":
        raise ValueError(f"model_error must be a number or 'auto', but is {model_error!r}")
    if not isinstance(sampler, str | Plain | Imis):
        raise TypeError(f"sampler must be a name, a Plain or an Imis, but is {sampler!r}")

    def counts(**values: int | None) -> dict[str, int | None]:
        return {k: None if v is None else as_count(v, k) for k, v in values.items()}

    automatic = isinstance(model_error, str)
    given = 0.0 if model_error is None else model_error
    return {
        "model_error": None if automatic else as_number(given, "model_error"),
        "target_ess": as_number(target_ess, "target_ess"),
        "seed": as_count(seed, "seed"),
        "sampler": sampler if isinstance(sampler, str) else counts(**vars(sampler)),
        **counts(max_evaluations=max_evaluations, kept_draws=kept_draws),
    }


class Solutions(NamedTuple):
    """The separate regions that explain each observation, S at the most.

    A place holds the same solution from one observation to the next, so that along a series it
    traces a curve. Where it is absent, its weight is 0 and its values are NaN.
    """

    weights: Floats
    """Each one's share of the posterior (n, S)."""
    means: Floats
    """The mean within each (n, S, L)."""
    sds: Floats
    """The standard deviations within each (n, S, L)."""


class Refined(Result):
    """The sampled posteriors of n observations under a forward model. Read `status` first.

    `gllim.invert` gives one in physical units, and `ForwardModel.refine` one in the unit cube.
    """

    _DIAGNOSTICS = ("ess", "pareto_k", "chi2", "model_error")

    physical: bool
    """Whether the values are in physical units, rather than the unit cube's."""

    def __init__(self, rows: _native.Refined, names: list[str], physical: bool) -> None:
        self._rows, self.names, self.physical = rows, names, physical

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return self._describe("physical units" if self.physical else "unit cube")

    def to_physical(self) -> Refined:
        """The same posteriors in physical units, from the transformed draws."""
        return Refined(self._rows, self.names, True)

    def to_unit(self) -> Refined:
        """The same posteriors in the unit cube."""
        return Refined(self._rows, self.names, False)

    @cached_property
    def mean(self) -> Floats:
        """The means (n, L). With several `solutions`, a mean may lie between them."""
        return self._rows.mean(self.physical)

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, L, L)."""
        return self._rows.cov(self.physical)

    @cached_property
    def best_fit(self) -> Floats:
        """The points of least χ² (n, L)."""
        return self._rows.best_fit(self.physical)

    @cached_property
    def solutions(self) -> Solutions:
        """The separate solutions and their weights."""
        return Solutions(*self._rows.solutions(self.physical))

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """For each observation "ok", "misfit", "unreliable" or "no_data".

        "misfit": the model does not fit within the given errors. "unreliable": the sampler did not
        converge, and the values are its best estimate. "no_data": the values are NaN.
        """
        return self._status_names()

    @cached_property
    def _statuses(self) -> Statuses:
        return self._rows.status()

    @cached_property
    def _diagnostics(self) -> dict[str, Floats]:
        return self._rows.diagnostics()

    @property
    def log_evidence(self) -> Floats:
        """log p(y) under the errors that were used (n)."""
        return self._diagnostics["log_evidence"]

    @property
    def ess(self) -> Floats:
        """The effective sample sizes (n)."""
        return self._diagnostics["ess"]

    @property
    def pareto_k(self) -> Floats:
        """The tail index of the importance weights (n); NaN where there is none to give."""
        return self._diagnostics["pareto_k"]

    @property
    def chi2(self) -> Floats:
        """The best fit's χ² under the errors that were given (n)."""
        return self._diagnostics["chi2"]

    @property
    def model_error(self) -> Floats:
        """The standard deviation that was added to every band's noise in quadrature (n)."""
        return self._diagnostics["model_error"]

    @property
    def n_evaluations(self) -> NDArray[np.int64]:
        """The number of points at which the forward model was evaluated (n)."""
        return self._diagnostics["n_evaluations"].astype(np.int64)

    def _quantiles(self, levels: list[float]) -> Floats:
        return self._rows.quantiles(self.physical, levels)

    def _best_point(self, row: int) -> Floats:
        return self.to_unit().best_fit[row]

    def draws(self, row: int) -> tuple[Floats, Floats]:
        """The draws (m, L) that were kept for one observation, and their weights (m)."""
        draws, weights = self._rows.draws(self.physical, as_row_number(row, len(self)))
        return draws, weights

    def sample(self, m: int, seed: int = 0, *, first_row: int = 0) -> Floats:
        """m draws of equal weight for each observation (n, m, L), resampled from the kept ones.

        Give each block of a larger set its `first_row`, and the draws do not depend on the blocks.
        """
        counts = as_count(m, "m"), as_count(seed, "seed"), as_count(first_row, "first_row")
        return self._rows.sample(self.physical, *counts)
