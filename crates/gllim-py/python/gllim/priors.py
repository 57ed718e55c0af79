"""Priors, for `FunctionModel(prior=...)` and `ForwardModel.with_prior`.

>>> import gllim
>>> from gllim import priors
>>> model = gllim.TestModel().with_prior({"x1": priors.Normal(1, 0.1), "x2": (0, 1), "x3": 0.4})
>>> model.names
['x1', 'x2', 'x4']

A pair of bounds is a uniform prior, and a number is a fixed value. A frozen continuous SciPy
distribution serves as it is. The key of a joint prior is a tuple of names.
"""

from __future__ import annotations

import math
from typing import ClassVar

from numpy.typing import ArrayLike

from . import _native
from ._arrays import as_floats, as_number

__all__ = [
    "Beta",
    "Dirichlet",
    "Gamma",
    "LogNormal",
    "LogUniform",
    "MultivariateNormal",
    "Normal",
    "Periodic",
    "Prior",
    "Tabulated",
    "TruncatedNormal",
    "Uniform",
]


class Prior:
    """The base of the priors here."""

    _kind: ClassVar[str]
    _prior: _native.Prior

    def _set(self, **numbers: float) -> None:
        self._set_all([as_number(value, name) for name, value in numbers.items()])

    def _set_all(self, numbers: list[float]) -> None:
        try:
            self._prior = _native.Prior.of(self._kind, numbers)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__} prior: {error}") from None

    def _arguments(self, numbers: list[float]) -> list[object]:
        return list(numbers)

    def __repr__(self) -> str:
        arguments = self._arguments(self._prior.numbers()[1])
        return f"{type(self).__name__}({', '.join(map(repr, arguments))})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and self._prior == other._prior

    def __hash__(self) -> int:
        return hash(self._kind)


class Uniform(Prior):
    """Equally likely anywhere between two bounds. The pair `(low, high)` means the same."""

    _kind = "uniform"

    def __init__(self, low: float, high: float) -> None:
        self._set(low=low, high=high)


class LogUniform(Prior):
    """Between two positive bounds, with every decade equally likely."""

    _kind = "log-uniform"

    def __init__(self, low: float, high: float) -> None:
        self._set(low=low, high=high)


class Periodic(Prior):
    """Uniform on a circle, such as a phase: `low` and `high` are the same point."""

    _kind = "periodic"

    def __init__(self, low: float = 0.0, high: float = math.tau) -> None:
        self._set(low=low, high=high)


class Normal(Prior):
    """A Gaussian with this mean and standard deviation."""

    _kind = "normal"

    def __init__(self, mean: float = 0.0, sd: float = 1.0) -> None:
        self._set(mean=mean, sd=sd)


class TruncatedNormal(Prior):
    """A Gaussian that is cut off at `low` and `high`, which are in the parameter's own units."""

    _kind = "truncated-normal"

    def __init__(
        self, mean: float, sd: float, low: float = -math.inf, high: float = math.inf
    ) -> None:
        self._set(mean=mean, sd=sd, low=low, high=high)


class LogNormal(Prior):
    """A positive value whose natural logarithm has the mean `mu` and the sd `sigma`."""

    _kind = "log-normal"

    def __init__(self, mu: float = 0.0, sigma: float = 1.0) -> None:
        self._set(mu=mu, sigma=sigma)


class Beta(Prior):
    """A density in proportion to (x - low)^(a - 1) (high - x)^(b - 1)."""

    _kind = "beta"

    def __init__(self, a: float, b: float, low: float = 0.0, high: float = 1.0) -> None:
        self._set(a=a, b=b, low=low, high=high)


class Gamma(Prior):
    """A density in proportion to x^(shape - 1) exp(-x / scale)."""

    _kind = "gamma"

    def __init__(self, shape: float, scale: float = 1.0) -> None:
        self._set(shape=shape, scale=scale)


class MultivariateNormal(Prior):
    """A Gaussian over k parameters, with a mean (k,) and a covariance (k, k)."""

    _kind = "multivariate-normal"

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        mean, cov = as_floats(mean, "mean"), as_floats(cov, "cov")
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            shapes = f"{mean.shape} and {cov.shape}"
            raise ValueError(f"mean and cov must have the shapes (k,) and (k, k), not {shapes}")
        self._set_all(mean.tolist() + cov.ravel().tolist())

    def _arguments(self, numbers: list[float]) -> list[object]:
        size = math.isqrt(len(numbers))
        return [numbers[:size], [numbers[at : at + size] for at in range(size, len(numbers), size)]]


class Dirichlet(Prior):
    """Positive fractions that sum to 1. With `alpha` all ones, every mixture is equally likely."""

    _kind = "dirichlet"

    def __init__(self, alpha: ArrayLike) -> None:
        alpha = as_floats(alpha, "alpha")
        if alpha.ndim != 1:
            raise ValueError(f"alpha must have a value for each fraction, not shape {alpha.shape}")
        self._set_all(alpha.tolist())

    def _arguments(self, numbers: list[float]) -> list[object]:
        return [numbers]


class Tabulated(Prior):
    """A continuous SciPy distribution as a table of its quantiles, which is how models keep it."""

    _kind = "tabulated"

    def __init__(self, distribution: object) -> None:
        from ._priors import tabulated

        self._prior = tabulated(distribution)
