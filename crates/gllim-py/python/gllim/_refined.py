"""Posteriors under the forward model itself."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats, as_count, as_number
from ._results import Place, Result, Statuses

if TYPE_CHECKING:
    from ._job import Job

_ROWS_SAMPLED_AT_ONCE = 512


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
    **unknown: Any,
) -> dict[str, Any]:
    """The arguments of `ForwardModel.refine`, as the compiled half takes them."""
    if unknown:
        known = ", ".join(refine_settings.__kwdefaults__ or ())
        raise TypeError(
            f"unexpected keyword argument {next(iter(unknown))!r}: the errors of y go in noise=, "
            f"and the sampler's settings are {known}"
        )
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

    A result for more than 2,000 observations keeps no draws, only the physical quantiles at 2.5, 5,
    16, 50, 84, 95 and 97.5%. For anything else that needs draws it samples those rows again, so it
    refers to y and to the model: leave them unchanged, and index the rows that you need first.
    """

    physical: bool
    """Whether the values are in physical units, rather than the unit cube's."""

    # With no draws kept: the job that finds them again, and which of its rows these are.
    _job: Job | bytes | None = None
    _rows_of_job: NDArray[np.intp] | None = None

    def __init__(self, rows: _native.Refined, names: list[str], physical: bool) -> None:
        self._rows, self.names, self.physical = rows, names, physical

    def __repr__(self) -> str:
        return self._describe("physical units" if self.physical else "unit cube")

    @classmethod
    def _of(cls, job: Job, physical: bool) -> Refined:
        """Run the job, and keep it if its results have no draws."""
        result = cls(job.run(), job.model.names, physical)
        if job.settings["kept_draws"] == 0:
            result._job = job
        return result

    def __getstate__(self) -> dict[str, Any]:
        """The job is unpickled only on need, so results open where their model would not."""
        state = super().__getstate__()
        if self._job is not None and not isinstance(self._job, bytes):
            try:
                state["_job"] = cloudpickle.dumps(self._job)
            except (pickle.PicklingError, TypeError, ValueError):
                del state["_job"]
        return state

    def _with(self, **changes: Any) -> Refined:
        new = object.__new__(type(self))
        vars(new).update(super().__getstate__() | changes)
        return new

    def _count(self) -> int:
        return len(self._rows)

    def _select(self, rows: NDArray[np.intp]) -> Refined:
        of_job = rows if self._rows_of_job is None else self._rows_of_job[rows]
        return self._with(_rows=self._rows.select(rows.tolist()), _rows_of_job=of_job)

    def _table(self) -> _native.ResultTable:
        return self._rows.table(self.names)

    def _stored(self) -> tuple[Any, bool]:
        return self._rows, self.physical

    def to_physical(self) -> Refined:
        """The same posteriors in physical units, from the transformed draws."""
        return self._with(physical=True)

    def to_unit(self) -> Refined:
        """The same posteriors in the unit cube."""
        return self._with(physical=False)

    @cached_property
    def mean(self) -> Floats:
        """The means (n, L). With several `solutions`, a mean may lie between them."""
        return self._arranged(self._rows.mean(self.physical))

    @cached_property
    def cov(self) -> Floats:
        """The covariances (n, L, L)."""
        return self._arranged(self._rows.cov(self.physical))

    @cached_property
    def best_fit(self) -> Floats:
        """The points of least χ² (n, L)."""
        return self._arranged(self._rows.best_fit(self.physical))

    @cached_property
    def solutions(self) -> Solutions:
        """The separate solutions and their weights."""
        weights, means, sds = self._rows.solutions(self.physical)
        return Solutions(self._arranged(weights, 0), self._arranged(means), self._arranged(sds))

    @cached_property
    def narrowing(self) -> Floats:
        """Each posterior sd as a share of the prior's (n, L). Near 1, the data say nothing."""
        return self._arranged(self._rows.narrowing())

    @cached_property
    def against_bound(self) -> NDArray[np.bool_]:
        """Whether each parameter is pressed against a bound of its prior (n, L)."""
        return self._arranged(self._rows.against_bound() == 1, False)

    @cached_property
    def _statuses(self) -> Statuses:
        return self._rows.status()

    @cached_property
    def _diagnostics(self) -> dict[str, Floats]:
        blanks = {"ess": 0, "n_evaluations": 0}
        found = self._rows.diagnostics().items()
        return {name: self._arranged(values, blanks.get(name, np.nan)) for name, values in found}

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

    @property
    def error_correlation(self) -> Floats:
        """The correlation found between the errors of neighbouring bands (n); 0 if none was."""
        return self._diagnostics["error_correlation"]

    @property
    def errors_follow_signal(self) -> NDArray[np.bool_]:
        """Whether the errors were taken to grow with the signal, as counts or residuals do (n)."""
        return self._diagnostics["errors_follow_signal"] == 1

    @property
    def errors_overstated(self) -> NDArray[np.bool_]:
        """Whether the fit is far closer than the given errors allow (n)."""
        return self._diagnostics["errors_overstated"] == 1

    def _quantiles(self, levels: list[float]) -> Floats:
        kept = np.isclose(np.c_[levels], self._rows.summary_levels(), 0, 1e-13).any(axis=1)
        if (self.physical and kept.all()) or not all(0 <= level <= 1 for level in levels):
            return self._rows.quantiles(self.physical, levels)
        return self._from_draws(lambda _, rows: rows.quantiles(self.physical, levels))

    def _best_point(self, row: Place) -> Floats:
        return self._rows.select([self._row(row)]).best_fit(False)[0]

    def _independent_draws(self) -> Floats:
        diagnostics = self._rows.diagnostics()
        return np.minimum(diagnostics["kept_ess"], diagnostics["ess"])

    def draws(self, row: Place = 0) -> tuple[Floats, Floats]:
        """One observation's draws (m, L), and their weights (m).

        If none were kept, the observation is sampled again, to the same posterior.
        """
        ((_, rows),) = self._select(np.array([self._row(row)]))._blocks_with_draws()
        draws, weights = rows.draws(self.physical, 0)
        return draws, weights

    def _sample(self, m: int, seed: int, first_row: int) -> Floats:
        return self._from_draws(
            lambda at, rows: rows.sample(self.physical, m, seed, first_row + at)
        )

    def _from_draws(self, query: Callable[[int, _native.Refined], Floats]) -> Floats:
        parts = [query(*block) for block in self._blocks_with_draws()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _blocks_with_draws(self) -> Iterator[tuple[int, _native.Refined]]:
        """The rows in order, a block at a time, each with the place of its first."""
        if self._rows.has_draws():
            yield 0, self._rows
            return
        if self._job is None:
            raise ValueError(
                "this result kept no draws, and has no model to find them with: "
                "invert again with kept_draws=1000"
            )
        job = pickle.loads(self._job) if isinstance(self._job, bytes) else self._job
        rows = np.arange(self._count()) if self._rows_of_job is None else self._rows_of_job
        gaps = np.flatnonzero(np.diff(rows) != 1) + 1
        starts = np.union1d(gaps, np.arange(0, len(rows), _ROWS_SAMPLED_AT_ONCE)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
            again = job.with_draws(int(rows[start]), int(rows[stop - 1]) + 1)
            first = self._rows.select(list(range(start, stop)))
            sd = np.sqrt(np.diagonal(first.cov(True), axis1=1, axis2=2))
            # Another release may find other errors for a row, which moves only its mean.
            moves = again.mean(True) - first.mean(True), again.best_fit(True) - first.best_fit(True)
            agrees = (abs(np.stack(moves)) <= sd / 2) | ~np.isfinite(sd)
            if not agrees.all(axis=2).any(axis=0).all():
                raise ValueError("the observations or the model have changed since the inversion")
            yield start, again
