"""Noise models, for `noise=`. A plain number or array there is a Gaussian standard deviation.

>>> from gllim import noise
>>> noise.Poisson().log_likelihood([[1.0, 2.0], [3.0, 4.0]], [0, 0])
array([-3., -7.])

Below, y is the measured value and f the model's. Each `sd`, `sigma`, `floor` or `trials` is a
number, one for each band, or an array shaped like the observations.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_floats, as_noise, as_number, as_rows

__all__ = [
    "Binomial",
    "Correlated",
    "Custom",
    "Gaussian",
    "LogNormal",
    "NoiseModel",
    "Poisson",
    "Relative",
    "Rician",
    "Student",
]

Law: TypeAlias = tuple[str, list[float]] | Callable[[Floats, Floats], Floats]


class NoiseModel:
    """The base of the noise models here."""

    def _parts(self) -> tuple[Law, Any]:
        """The likelihood as the compiled half takes it, and the level of each value."""
        raise TypeError("make a noise model of your own with gllim.noise.Custom")

    def __post_init__(self) -> None:
        law, _ = self._parts()
        if not callable(law):
            _native.check_likelihood(*law)

    def log_likelihood(self, predicted: ArrayLike, observed: ArrayLike) -> Floats:
        """ln p(y | f) (m,) of one observation (D,) at each of the predictions (m, D)."""
        y = as_floats(observed, "observed").reshape(1, -1)
        law, level = self._parts()
        measured = (y, as_noise(level, y.shape), law, None)
        return np.array(_native.log_likelihood(measured, as_rows(predicted, "predicted", y.size)))


@dataclass(frozen=True, eq=False)
class Gaussian(NoiseModel):
    """Independent Gaussian noise. Passing `sd` itself means the same."""

    sd: ArrayLike | None = None

    def _parts(self) -> tuple[Law, Any]:
        return ("gaussian", []), self.sd


@dataclass(frozen=True, eq=False)
class Relative(NoiseModel):
    """Gaussian noise of variance (fraction * f)² + floor²: 0.03 is three percent."""

    fraction: float
    floor: ArrayLike | None = None

    def _parts(self) -> tuple[Law, Any]:
        return ("relative", [as_number(self.fraction, "fraction")]), self.floor


@dataclass(frozen=True, eq=False)
class Correlated(NoiseModel):
    """Gaussian noise with the covariance `cov` (D, D), plus any independent noise `sd`."""

    cov: ArrayLike
    sd: ArrayLike | None = None

    def _parts(self) -> tuple[Law, Any]:
        cov = as_floats(self.cov, "cov")
        if cov.ndim != 2 or len(cov) != cov.shape[1] or not cov.size:
            raise ValueError(f"the covariance must have the shape (D, D), not {cov.shape}")
        return ("correlated", cov.ravel().tolist()), self.sd


@dataclass(frozen=True, eq=False)
class LogNormal(NoiseModel):
    """ln y is Gaussian around ln f, with the standard deviation `sigma`."""

    sigma: ArrayLike

    def _parts(self) -> tuple[Law, Any]:
        return ("log-normal", []), self.sigma


@dataclass(frozen=True, eq=False)
class Student(NoiseModel):
    """y = f + sd * t, for Student's t with `df` degrees of freedom. Outliers then pull little."""

    sd: ArrayLike | None = None
    df: float = 4.0

    def _parts(self) -> tuple[Law, Any]:
        return ("student", [as_number(self.df, "df")]), self.sd


@dataclass(frozen=True, eq=False)
class Rician(NoiseModel):
    """The magnitude of a complex value with Gaussian noise `sd` in each part, as in MRI."""

    sd: ArrayLike

    def _parts(self) -> tuple[Law, Any]:
        return ("rician", []), self.sd


@dataclass(frozen=True, eq=False)
class Poisson(NoiseModel):
    """y is a count, and the model gives its rate."""

    def _parts(self) -> tuple[Law, Any]:
        return ("poisson", []), None


@dataclass(frozen=True, eq=False)
class Binomial(NoiseModel):
    """y is the number of successes in `trials`, and the model gives their probability."""

    trials: ArrayLike

    def _parts(self) -> tuple[Law, Any]:
        return ("binomial", []), self.trials


class Custom(NoiseModel):
    """A log-likelihood of your own. It cannot simulate, and no fit is tested against it.

    Args:
        log_likelihood: Maps predictions (m, D) and one observation (D,) to (m,). A missing band
            is NaN in the observation: skip it, as `np.nansum` does.
    """

    def __init__(self, log_likelihood: Callable[[Floats, Floats], ArrayLike]) -> None:
        if not callable(log_likelihood):
            raise TypeError(f"log_likelihood must be callable, but is {log_likelihood!r}")
        self.function = log_likelihood
        self._has_worked = False

    def _parts(self) -> tuple[Law, Any]:
        return self._values, None

    def _values(self, predicted: Floats, observed: Floats) -> Floats:
        y = observed[0]
        values = as_floats(self.function(predicted, y), "log_likelihood(predicted, observed)")
        if values.shape != (len(predicted),):
            shapes = f"{predicted.shape} gave {values.shape}"
            raise ValueError(f"log_likelihood must map (m, D) and (D,) to (m,), but {shapes}")
        if np.isnan(values).all():
            self._explain_nans(predicted[np.isfinite(predicted).all(axis=1)], y)
        else:
            self._has_worked = True
        return values

    def _explain_nans(self, predicted: Floats, y: Floats) -> None:
        """Raise, unless a batch of NaNs may just mean that these points are impossible."""
        if len(predicted) and np.isnan(y).any():
            completed = np.where(np.isnan(y), predicted[0], y)
            if not np.isnan(as_floats(self.function(predicted, completed), "it")).all():
                raise ValueError(
                    "log_likelihood gave NaN for an observation with a missing band: "
                    "skip the bands where it is NaN, as np.nansum does"
                )
        if len(predicted) >= 32 and not self._has_worked:
            raise ValueError(
                f"log_likelihood gave NaN at all of {len(predicted)} predictions: "
                "return -inf where one is impossible"
            )

    def __repr__(self) -> str:
        return f"Custom({getattr(self.function, '__name__', self.function)})"
