"""What is known about a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ._arrays import Floats


class Repair(NamedTuple):
    """What was done about a component with too few samples."""

    iteration: int
    component: int
    kind: str
    """One of "regularised", "reseeded", "dropped" and "calibrated"."""


@dataclass(frozen=True, eq=False, repr=False)
class FitReport:
    """How a model was reached. Likelihoods are means over the samples."""

    n_samples: int
    """The number of rows that were fitted: all but the `outliers`."""
    initial_log_likelihood: float
    history: Floats
    """The log-likelihood after each iteration."""
    converged: bool
    """False if the iterations ran out first."""
    repairs: list[Repair]
    starts: Floats
    """The final log-likelihood of every start."""
    outliers: Sequence[int] = ()
    """The rows that were left out, as gross errors or for a fill value."""

    @property
    def log_likelihood(self) -> float:
        """That of the model, on its training data."""
        return float(self.history[-1]) if len(self.history) else self.initial_log_likelihood

    def __repr__(self) -> str:
        return (
            f"<FitReport: {'converged' if self.converged else 'stopped'} after {len(self.history)} "
            f"iterations at {self.log_likelihood:.3f}; {len(self.repairs)} repairs"
            f"{f', {len(self.outliers)} outliers' if len(self.outliers) else ''}>"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How well GLLiM alone recovers known parameters.

    Errors are in physical units if the model knows its forward model.
    """

    names: list[str]
    n_pairs: int
    mean_log_posterior: float
    """The mean log posterior density of the true x."""
    outside: float
    """The share of pairs with the status "outside"."""
    rmse: Floats
    """The root mean square error of the posterior mean (L)."""
    spread: Floats
    """The standard deviation of the true values (L): the error of a guess that ignores y."""
    levels: Floats
    """The probabilities of the central intervals that were checked."""
    coverage: Floats
    """The share of true values inside each interval (L, levels)."""
    table: str
    """The main figures as text."""

    def __repr__(self) -> str:
        return self.table


class Candidate(NamedTuple):
    """One model that `GLLiM.search` tried."""

    n_components: int
    n_hidden: int
    score: float
    """Lower is better."""
