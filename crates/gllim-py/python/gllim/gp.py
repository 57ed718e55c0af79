"""Gaussian process regression on inducing points, with one or many outputs.

>>> import numpy as np
>>> x = np.linspace(0, 600, 300)
>>> gp = SparseGP(30).fit(x, np.sin(x / 50))
>>> mean, sd = gp.predict([50 * np.pi / 2], return_std=True)
>>> round(float(mean[0]), 2)
1.0
"""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_named_rows, as_number, as_rows
from ._frames import column_names, without_labels
from ._rows import as_pairs, in_step
from ._settings import Path
from .inducing import Selector, State
from .inducing._selector import optional_kernel
from .kernels import Kernel, _from_compiled

__all__ = ["HeldOut", "SparseGP", "load"]

# Fewer rows tell too little of the kernel and the noise to hold them for a whole stream.
_FIRST_ROWS = 200


@dataclass(frozen=True)
class HeldOut:
    """Scores on rows that played no part in choosing the kernel or the points, for each output."""

    rows: int
    """How many rows were held out."""
    rmse: float | Floats
    """The root mean squared error, in the output's units."""
    coverage: float | Floats
    """The share of rows within their 90% intervals."""
    random_rmse: float | Floats
    """The error with as many random points, and a kernel fitted to those."""
    random_coverage: float | Floats
    """Their coverage."""


class SparseGP:
    """Titsias's regression. It fits a lengthscale for each column, the variance and the noise.

    Columns need no scaling. The outputs share the points and the lengthscales.

    Args:
        m: The most inducing points, unless `selector` gives points or has a number of its own.
        kernel: The kernel, before its fitted variance and lengthscales. By default
            `SqExponential`.
        selector: Any selector of `gllim.inducing`, which is given the fitted kernel; or points
            (m, d). An online selector, or its `State`, goes on choosing in `update`. By default
            points are drawn by `RpCholesky`, then moved for as long as a held-out error falls.
        seed: Fixes the result on any number of threads.
        fit_kernel: With False, `kernel` is used exactly as it is given.
        noise: The noise's standard deviation. By default it is fitted, for each output.
    """

    _first_rows: tuple[Floats, Floats] | None = None

    def __init__(
        self,
        m: int = _native.GP_POINTS,
        kernel: Kernel | None = None,
        selector: Selector | State | ArrayLike | None = None,
        seed: int = 0,
        *,
        fit_kernel: bool = True,
        noise: float | None = None,
    ) -> None:
        if kernel is None and not fit_kernel:
            raise ValueError("fit_kernel=False needs a kernel")
        if isinstance(selector, type | str):
            raise TypeError(f"selector must be like gllim.inducing.KMeans({m}), not {selector!r}")
        if isinstance(selector, State):
            selector = selector.copy()
        elif selector is not None and not isinstance(selector, Selector):
            selector = as_rows(selector, "selector").copy()
        self.m, self.seed = as_count(m, "m", 1), as_count(seed, "seed")
        self.selector, self.fit_kernel = selector, bool(fit_kernel)
        self._given_kernel = kernel
        self._given_noise = None if noise is None else as_number(noise, "noise")
        self._fitted: _native.Regression | None = None
        self._lock = threading.Lock()
        self._settings(False)

    def _settings(self, score: bool) -> _native.RegressionSettings:
        source: Any = self.selector
        if isinstance(source, Selector | State):
            source = source._selector if isinstance(source, Selector) else source._state
        kernel = optional_kernel(self._given_kernel), self.fit_kernel
        return _native.RegressionSettings(
            self.m, source, kernel, self._given_noise, score, self.seed
        )

    def fit(self, x: ArrayLike | Path, y: ArrayLike | Path, *, score: bool = False) -> SparseGP:
        """Fit inputs x (n, d) and outputs y, (n,) or (n, D), and return this model.

        They may be arrays, data frames, Dask arrays or the paths of NPY files. The last two are
        read in blocks, so memory does not grow with n. With `score`, `held_out` is filled in too.
        """
        settings = self._settings(score)
        if isinstance(x, str | os.PathLike) and isinstance(y, str | os.PathLike):
            self._fitted, self._first_rows = settings.fit_files(x, y), None
            return self
        x, y = as_pairs(_opened(x), _opened(y))
        if _is_lazy(x) or _is_lazy(y):
            from ._gp_dask import fit

            fitted = fit(settings, x, y)
        else:
            fitted = settings.fit(as_rows(x, "x"), as_rows(y, "y"))
        is_vector = fitted.shape()[2] == 1 and _dimensions(y) == 1
        label = getattr(y, "name", None) if is_vector and hasattr(y, "to_frame") else None
        outputs = [label] if label and isinstance(label, str) else _names(y)
        self._fitted, self._first_rows = fitted.named(_names(x), outputs, is_vector), None
        return self

    def update(self, x: ArrayLike | Path, y: ArrayLike | Path) -> SparseGP:
        """Take in more rows, with the kernel and the noise held, and return this model.

        An online selector moves the points first. Default points that are fewer than `m` spread to
        any rows beyond their reach. An error changes nothing.

        A model that has not been fitted is fitted to these rows, and again at each update until
        it has 200.
        """
        x, y = _opened(x), in_step(_opened(y), x)
        with self._lock:
            fitted, first = self._fitted, self._first_rows
            if fitted is None:
                fitted = self.fit(x, y)._regression
                if self.n_rows < _FIRST_ROWS and not (_is_lazy(x) or _is_lazy(y)):
                    self._first_rows = _rows(fitted, x, "x").copy(), _rows(fitted, y, "y").copy()
            elif _is_lazy(x) or _is_lazy(y):
                from ._gp_dask import updated

                self._fitted, self._first_rows = updated(fitted, x, y), None
            elif first is None:
                self._fitted = fitted.updated(_rows(fitted, x, "x"), _rows(fitted, y, "y"))
            else:
                x = np.vstack([first[0], _rows(fitted, x, "x")])
                y = np.vstack([first[1], _rows(fitted, y, "y")])
                again = self._settings(False).fit(x, y)
                self._fitted = again.named(*fitted.names(), fitted.shape()[3])
                self._first_rows = (x, y) if len(x) < _FIRST_ROWS else None
        return self

    @overload
    def predict(
        self, x: ArrayLike, return_std: Literal[False] = False, *, include_noise: bool = True
    ) -> Floats: ...

    @overload
    def predict(
        self, x: ArrayLike, return_std: Literal[True], *, include_noise: bool = True
    ) -> tuple[Floats, Floats]: ...

    def predict(self, x: ArrayLike, return_std: bool = False, *, include_noise: bool = True) -> Any:
        """The means at x (n, d), shaped like y. A Dask array gives lazy results.

        With `return_std`, also the standard deviations of new observations, or without
        `include_noise` those of the function itself. A data frame is matched by its columns' names.
        After a fit on few rows, they allow for all the kernels and noise levels that suit those.
        """
        fitted, with_noise = self._regression, bool(include_noise) if return_std else None
        if _is_lazy(x):
            from ._gp_dask import predict

            results = predict(fitted, x, with_noise)
        else:
            results = fitted.predict(_rows(fitted, x, "x"), with_noise)
        mean, sd = (values[:, 0] if fitted.shape()[3] else values for values in results)
        return (mean, sd) if return_std else mean

    @property
    def _regression(self) -> _native.Regression:
        if self._fitted is None:
            raise ValueError("the model has not been fitted: call fit first")
        return self._fitted

    def _by_output(self, values: list[float]) -> float | Floats:
        return values[0] if self._regression.shape()[3] else np.array(values)

    @property
    def points(self) -> Floats:
        """The inducing points (m, d), in the inputs' own units."""
        return self._regression.points()

    @property
    def kernel(self) -> Kernel:
        """The fitted kernel, in the data's own units. Of several outputs, the first one's."""
        return _from_compiled(self._regression.kernels()[0])

    @property
    def kernels(self) -> list[Kernel]:
        """Each output's kernel. They differ only in their variance."""
        return [_from_compiled(kernel) for kernel in self._regression.kernels()]

    @property
    def noise(self) -> float | Floats:
        """The noise's standard deviation: a number, or (D,)."""
        return self._by_output(self._regression.noise())

    @property
    def prior_mean(self) -> float | Floats:
        """What is predicted far from the data: the mean of y over all rows so far."""
        return self._by_output(self._regression.prior_means())

    @property
    def elbo(self) -> float:
        """Titsias's bound on the log marginal likelihood of y - `prior_mean`, over all outputs."""
        return self._regression.elbo()

    @property
    def n_rows(self) -> int:
        """How many rows it has taken in."""
        return self._regression.shape()[0]

    @property
    def input_names(self) -> list[str] | None:
        """The names of the columns of x, if they had any."""
        return self._regression.names()[0]

    @property
    def output_names(self) -> list[str] | None:
        """The names of the columns of y, if they had any."""
        return self._regression.names()[1]

    @property
    def held_out(self) -> HeldOut | None:
        """The scores of `fit(x, y, score=True)`, if there were at least 50 rows."""
        found = self._regression.held_out()
        if found is None:
            return None
        columns = (column for scores in found[1:] for column in zip(*scores, strict=True))
        return HeldOut(found[0], *(self._by_output(list(column)) for column in columns))

    def save(self, path: Path) -> None:
        """Write a model file, which `load`, `gllim predict` and `gllim regress --resume` read."""
        self._regression.save(path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"<SparseGP of up to {self.m:,} points, not fitted>"
        rows, inputs, outputs, _ = self._fitted.shape()
        sizes = f"{len(self.points):,} points, from {rows:,} rows"
        return f"<SparseGP of {sizes} of {inputs} input(s) and {outputs} output(s)>"

    @classmethod
    def _of(cls, fitted: _native.Regression) -> SparseGP:
        model = cls(len(fitted.points()))
        model._fitted = fitted
        return model


def load(path: Path) -> SparseGP:
    """Read a model file that `SparseGP.save` or `gllim regress` wrote."""
    return SparseGP._of(_native.Regression.load(path))


def _opened(value: ArrayLike | Path) -> Any:
    """An NPY file as an array that is read on demand."""
    return np.load(value, mmap_mode="r") if isinstance(value, str | os.PathLike) else value


def _is_lazy(value: object) -> bool:
    graph = getattr(value, "__dask_graph__", None)
    return graph is not None and graph() is not None


def _dimensions(value: Any) -> int:
    if hasattr(value, "shape"):
        return len(value.shape)
    return 2 if isinstance(value, dict) else np.ndim(value)


def _names(value: Any) -> list[str] | None:
    return column_names(value) if _dimensions(value) == 2 or _is_structured(value) else None


def _is_structured(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.names is not None


def _rows(fitted: _native.Regression, value: Any, side: str) -> Floats:
    """The model's columns of x or y. A vector for a single column is not looked into for names."""
    names, width = fitted.names()[side == "y"], fitted.shape()[1 + (side == "y")]
    if names is None or (width == 1 and _dimensions(value) == 1 and not _is_structured(value)):
        return as_rows(value if names else without_labels(value), side, width)
    return as_named_rows(value, side, names)
