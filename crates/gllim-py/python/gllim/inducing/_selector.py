"""What all selectors share, and the measures of their points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _native
from .._arrays import Floats, as_count, as_floats, as_number, as_rows
from .._frames import column_names, in_order, without_labels
from .._rows import in_step
from ..kernels import Kernel, _compiled
from ._state import State

_COUNTS = {"m": 1, "s": 1, "kmin": 1, "kmax": 1, "max_iter": 0}
_SWITCHES = {"lloyd", "voronoi"}


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Inducing points. It can stand wherever an array of points is expected."""

    points: Floats
    """The points (m, d)."""
    indices: NDArray[np.int64] | None = None
    """Their rows in the data, if the selector tells."""
    approximate: bool = False
    """Whether it is a determinantal draw from over 10,000 points: within 1e-6 of exact."""
    names: list[str] | None = None
    """The columns of the points, if the data were a data frame."""

    def __len__(self) -> int:
        return len(self.points)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.points.astype(dtype or np.float64, copy=bool(copy))

    def __repr__(self) -> str:
        count, dimension = self.points.shape
        notes = ", with indices" * (self.indices is not None) + ", approximate" * self.approximate
        return f"<Selection of {count:,} points in dimension {dimension}{notes}>"


class Selector:
    """An algorithm with its settings, which are read-only attributes."""

    _algorithm: ClassVar[str]

    def __init__(self, **settings: Any) -> None:
        given = {name: _checked(name, value) for name, value in settings.items()}
        self._selector = _native.Selector(self._algorithm, given)
        completed = self._selector.settings()
        self.__dict__.update({name: completed[name] for name in given})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            raise AttributeError(f"settings never change: make a new {type(self).__name__}")
        super().__setattr__(name, value)

    def select(
        self,
        x: ArrayLike,
        kernel: Kernel | None = None,
        *,
        y: ArrayLike | None = None,
        noise_variance: float | None = None,
        weights: ArrayLike | None = None,
        scale: bool = False,
        seed: int = 0,
    ) -> Selection:
        """Choose inducing points for the points `x` (n, d).

        A selector that needs a `kernel` and has none uses `SqExponential`, with lengthscales that
        follow the columns' standard deviations. `Greedy` needs the targets `y` (n). Without their
        `noise_variance` it is fitted, and so is the kernel unless one is given. `KMeans` and
        `RandomSubset` take `weights` (n). With `scale`, the selector, its `kernel` and its `eps`
        see each column divided by its standard deviation; the points come back in their own units.
        One `seed` gives one result on any number of threads.
        """
        y, weights = in_step(y, x), in_step(weights, x, "weights")
        x = without_labels(x, "x")
        data = gather(x, kernel, weights, y, noise_variance)
        points, indices, approximate = self._selector.select(
            data, bool(scale), as_count(seed, "seed")
        )
        rows = None if indices is None else np.array(indices, dtype=np.int64)
        return Selection(points, rows, approximate, column_names(x))

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) if isinstance(other, Selector) else NotImplemented

    def __hash__(self) -> int:
        return hash(repr(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._settings()), ()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}({settings})"


def _checked(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if name in _SWITCHES:
        return bool(value)
    return as_count(value, name, _COUNTS[name]) if name in _COUNTS else as_number(value, name)


@dataclass(frozen=True)
class Quality:
    """How well points Z stand for data X. Residuals are diag(K_XX - K_XZ K_ZZ⁻¹ K_ZX)."""

    mean_squared_distance: float
    """The mean squared distance from a data point to the nearest of Z."""
    covering_radius: float
    """The largest distance from a data point to the nearest of Z."""
    separation: float
    """The smallest distance between two of Z."""
    mean_residual_variance: float | None
    """The mean residual, given a kernel."""
    max_residual_variance: float | None
    """The largest residual, given a kernel."""
    elbo: float | None
    """Titsias' bound on the log marginal likelihood, given `y`."""


def quality(
    x: ArrayLike,
    z: ArrayLike,
    kernel: Kernel | None = None,
    *,
    y: ArrayLike | None = None,
    noise_variance: float | None = None,
    weights: ArrayLike | None = None,
) -> Quality:
    """Measure the points `z` (an array, a `Selection` or a `State`) against the data `x` (n, d).

    With `y` but no `noise_variance` it is fitted, and so is the kernel unless one is given.
    """
    y, weights = in_step(y, x), in_step(weights, x, "weights")
    names = z.names if isinstance(z, Selection | State) else None
    x = in_order(x, names, "x") if names else without_labels(x, "x")
    data = gather(x, kernel, weights, y, noise_variance)
    z = in_order(z, column_names(x), "z")
    return Quality(*_native.inducing_quality(data, as_rows(z, "z", data[0].shape[1])))


def gather(
    x: ArrayLike,
    kernel: Kernel | None,
    weights: ArrayLike | None,
    y: ArrayLike | None,
    noise_variance: float | None,
) -> _native.SelectionData:
    """The arguments of one selection, as the compiled half takes them."""
    if y is None and noise_variance is not None:
        raise ValueError("noise_variance needs y")
    variance = None if noise_variance is None else as_number(noise_variance, "noise_variance")
    return (
        as_rows(x, "x"),
        optional_kernel(kernel),
        None if weights is None else _one_per_point(weights, "weights"),
        None if y is None else (_one_per_point(y, "y"), variance),
    )


def optional_kernel(kernel: Kernel | None) -> _native.Kernel | None:
    """The compiled kernel, if there is one."""
    return None if kernel is None else _compiled(kernel)


def _one_per_point(value: ArrayLike, name: str) -> Floats:
    values = as_floats(value, name)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have one value per point, but its shape is {values.shape}")
    return values.reshape(-1)
