"""Covariance kernels for Gaussian processes. Calling one gives its matrix.

>>> k = SqExponential(lengthscale=2.0) + 0.5 * Matern32()
>>> k([[0.0], [1.0], [2.0]], [[0.0]]).shape
(3, 1)
"""

from __future__ import annotations

import numbers
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_floats, as_number, as_rows, read_only
from ._frames import column_names, in_order

__all__ = [
    "Kernel",
    "Matern12",
    "Matern32",
    "Matern52",
    "Product",
    "RationalQuadratic",
    "Scaled",
    "SqExponential",
    "Sum",
    "median_distance",
]


class Kernel:
    """A covariance function. Kernels never change; combine them with `+` and `*`."""

    _kernel: _native.Kernel
    _arguments: dict[str, Any]

    # Makes `numpy.float64(2) * kernel` reach `__rmul__`.
    __array_ufunc__ = None

    def __init__(self) -> None:
        raise TypeError("make a kernel from SqExponential, a Matern or RationalQuadratic")

    def __call__(self, a: ArrayLike, b: ArrayLike | None = None) -> Floats:
        """The matrix (n, m) of k(a[i], b[j]) for points (n, d) and (m, d). `b` defaults to `a`.

        A vector `a` is n points in one dimension.
        """
        rows, b = as_rows(a, "a"), None if b is a else in_order(b, column_names(a), "b")
        others = rows if b is None else as_rows(b, "b", rows.shape[1])
        return self._kernel.matrix(rows, others)

    def diagonal(self, x: ArrayLike) -> Floats:
        """k(x[i], x[i]) for each of the points (n, d)."""
        return self._kernel.diagonal(as_rows(x, "x"))

    @property
    def separable(self) -> bool:
        """Whether it is a product over dimensions, so that grids have Kronecker factors."""
        return self._kernel.is_separable()

    def with_lengthscale(self, lengthscale: ArrayLike) -> Scaled:
        """k(a / lengthscale, b / lengthscale), for one number or one per dimension."""
        return Scaled(self, lengthscale=lengthscale)

    def with_variance(self, variance: float) -> Scaled:
        """variance * k(a, b)."""
        return Scaled(self, variance=variance)

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, numbers.Real):
            return self.with_variance(float(other))
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return self._kernel == other._kernel if isinstance(other, Kernel) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._kernel.outermost()[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._arguments.values())

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({arguments})"


class _HasScales(Kernel):
    def _read_scales(self, lengthscale: ArrayLike, variance: float) -> tuple[list[float], float]:
        values = as_floats(lengthscale, "lengthscale")
        if values.ndim > 1 or not values.size:
            raise ValueError(
                f"lengthscale must be a number or one per dimension, but has shape {values.shape}"
            )
        listed: list[float] = values.reshape(-1).tolist()
        variance = as_number(variance, "variance")
        self._arguments = {
            "lengthscale": listed if values.size > 1 else listed[0],
            "variance": variance,
        }
        return listed, variance

    @property
    def lengthscale(self) -> float | Floats:
        """What coordinates are divided by: one number, or one per dimension."""
        value = self._arguments["lengthscale"]
        return value if isinstance(value, float) else read_only(as_floats(value, "lengthscale"))

    @property
    def variance(self) -> float:
        """What values are multiplied by."""
        return float(self._arguments["variance"])


class _Stationary(_HasScales):
    _family: ClassVar[str]

    def __init__(self, lengthscale: ArrayLike = 1.0, variance: float = 1.0) -> None:
        """`lengthscale` is one number or one per dimension; `variance` is k(x, x)."""
        self._kernel = _native.Kernel(self._family, *self._read_scales(lengthscale, variance), None)


class SqExponential(_Stationary):
    """variance * exp(-r² / 2), where r is the distance in lengthscales."""

    _family = "sq-exponential"


class Matern12(_Stationary):
    """variance * exp(-r), where r is the distance in lengthscales."""

    _family = "matern12"


class Matern32(_Stationary):
    """variance * (1 + s) exp(-s), where s is √3 times the distance in lengthscales."""

    _family = "matern32"


class Matern52(_Stationary):
    """variance * (1 + s + s² / 3) exp(-s), where s is √5 times the distance in lengthscales."""

    _family = "matern52"


class RationalQuadratic(_Stationary):
    """variance * (1 + r² / (2 alpha)) ** -alpha, where r is the distance in lengthscales."""

    _family = "rational-quadratic"

    def __init__(
        self, lengthscale: ArrayLike = 1.0, variance: float = 1.0, alpha: float = 2.0
    ) -> None:
        scales = self._read_scales(lengthscale, variance)
        self._arguments["alpha"] = as_number(alpha, "alpha")
        self._kernel = _native.Kernel(self._family, *scales, self.alpha)

    @property
    def alpha(self) -> float:
        """The shape. The kernel tends to `SqExponential` as it grows."""
        return float(self._arguments["alpha"])


class Scaled(_HasScales):
    """variance * kernel(a / lengthscale, b / lengthscale)."""

    kernel: Kernel
    """The kernel inside."""

    def __init__(self, kernel: Kernel, lengthscale: ArrayLike = 1.0, variance: float = 1.0) -> None:
        self._kernel = _compiled(kernel).scaled(*self._read_scales(lengthscale, variance))
        self.kernel = kernel
        self._arguments = {"kernel": kernel, **self._arguments}


class _Pair(Kernel):
    _symbol: ClassVar[str]

    def __init__(self, first: Kernel, second: Kernel) -> None:
        a, b = _compiled(first), _compiled(second)
        self._kernel = a.plus(b) if self._symbol == "+" else a.times(b)
        self._arguments = {"first": first, "second": second}

    @property
    def parts(self) -> tuple[Kernel, Kernel]:
        """The two kernels."""
        return self._arguments["first"], self._arguments["second"]

    def __repr__(self) -> str:
        first, second = self.parts
        return f"({first!r} {self._symbol} {second!r})"


class Sum(_Pair):
    """The sum of two kernels, as `first + second` makes it."""

    _symbol = "+"


class Product(_Pair):
    """The product of two kernels, as `first * second` makes it."""

    _symbol = "*"


def median_distance(x: ArrayLike) -> float:
    """The median distance between different points (n, d): a first guess at a lengthscale.

    Of more than 1,000 points, a fixed sample of 1,000 is used.
    """
    return _native.median_distance(as_rows(x, "x"))


def _compiled(kernel: Kernel) -> _native.Kernel:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be one of gllim.kernels, but is {kernel!r}")
    return kernel._kernel


def _from_compiled(kernel: _native.Kernel) -> Kernel:
    """The kernel of a state, which may have come from a file."""
    scales: dict[str, Any] = {}
    name, values, inside = kernel.outermost()
    for scale in ("variance", "lengthscale"):
        if name == scale:
            scales[scale] = values if len(values) > 1 else values[0]
            kernel = inside[0]
            name, values, inside = kernel.outermost()
    if not inside:
        family = next(each for each in _Stationary.__subclasses__() if each._family == name)
        return family(**scales, **dict(zip(["alpha"], values, strict=False)))
    if scales:
        return Scaled(_from_compiled(kernel), **scales)
    return (Sum if name == "sum" else Product)(*map(_from_compiled, inside))
