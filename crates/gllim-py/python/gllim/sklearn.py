"""GLLiM and the sparse Gaussian process as scikit-learn regressors."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._arrays import Floats, unmasked
from ._conditional import Posterior
from ._control import warn
from ._frames import column_names, in_order
from ._model import GLLiM
from .gp import SparseGP
from .inducing import Selector
from .kernels import Kernel

__all__ = ["GLLiMRegressor", "SparseGPRegressor"]


def _complete_rows(X: Floats, targets: Floats) -> tuple[Floats, Floats]:
    complete = ~np.isnan(X).any(axis=1)
    if not complete.any():
        raise ValueError("every row of X has a missing feature: impute them before fitting")
    if not complete.all():
        warn(f"{np.sum(~complete)} of {len(X)} rows have a missing feature, and are not trained on")
        return X[complete], targets[complete]
    return X, targets


class GLLiMRegressor(RegressorMixin, BaseEstimator):
    """Predicts targets y from measurements X, by inverting a GLLiM from y to X.

    The settings are those of `gllim.GLLiM`, and:

    Args:
        random_state: A seed, a `RandomState`, or None for NumPy's global one.
        noise: The standard deviation of new measurements, on top of the training data's: a number,
            or one for each feature.
        allow_missing: Let NaN in X be a missing feature. Rows with one are not trained on.

    Attributes:
        gllim_: The fitted `gllim.GLLiM`.
        n_iter_: The number of EM iterations.
    """

    # For regressors that were pickled before these settings existed.
    tails, keep_outliers = "gaussian", False
    tied: str | None = None
    n_models: int | str = 1

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        gamma: str = "full",
        sigma: str = "auto",
        n_hidden: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        n_init: int = 1,
        floor: float | None = None,
        tails: str = "gaussian",
        tied: str | None = None,
        n_models: int | str = "auto",
        keep_outliers: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        noise: ArrayLike | None = None,
        allow_missing: bool = False,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.sigma = sigma
        self.n_hidden = n_hidden
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.floor = floor
        self.tails = tails
        self.tied = tied
        self.n_models = n_models
        self.keep_outliers = keep_outliers
        self.random_state = random_state
        self.noise = noise
        self.allow_missing = allow_missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = bool(self.allow_missing)
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> GLLiMRegressor:
        """Fit measurements X (n, D) and targets y, (n,) or (n, L)."""
        self._labels = column_names(X)
        X, targets = self._pairs(X, y, reset=True)
        settings = self.get_params(deep=False)
        del settings["noise"], settings["allow_missing"]
        seed = _seed(settings.pop("random_state"))
        self.gllim_ = GLLiM(seed=seed, **settings).fit(targets, X)
        if self._labels:
            self.gllim_._name_after(None, dict.fromkeys(self._labels))
        self.n_iter_ = len(self.gllim_.history)
        self._target_shape = targets.shape[1:]
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> GLLiMRegressor:
        """Learn from one more batch by online EM. The first should be a fair sample."""
        if not hasattr(self, "gllim_"):
            return self.fit(X, y)
        X, targets = self._pairs(_prepared(self, X), y, reset=False)
        self.gllim_.partial_fit(targets, X)
        return self

    def _pairs(self, X: Any, y: Any, reset: bool) -> tuple[Floats, Floats]:
        X, y = unmasked(X, "X"), unmasked(y, "y")
        finite = "allow-nan" if self.allow_missing else True
        X, targets = validate_data(
            self, X, y, reset=reset, multi_output=True, y_numeric=True, ensure_all_finite=finite
        )
        return _complete_rows(np.asarray(X), targets)

    def posterior(self, X: ArrayLike) -> Posterior:
        """The whole posterior of the targets, with its quantiles, draws and statuses.

        As `predict` does, it warns of rows that are far outside the training data.
        """
        check_is_fitted(self)
        finite = "allow-nan" if self.allow_missing else True
        X = validate_data(self, _prepared(self, X), reset=False, ensure_all_finite=finite)
        return self.gllim_.invert(X, self.noise)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The posterior means, shaped like y, and with `return_std` the standard deviations too."""
        posterior = self.posterior(X)
        shape = (len(posterior), *self._target_shape)
        mean = posterior.mean.reshape(shape)
        return (mean, posterior.sd.reshape(shape)) if return_std else mean


class SparseGPRegressor(RegressorMixin, BaseEstimator):
    """Gaussian process regression on inducing points. X and y need no scaling.

    The settings are those of `gllim.gp.SparseGP`, and:

    Args:
        random_state: A seed, a `RandomState`, or None for NumPy's global one.

    Attributes:
        gp_: The fitted `gllim.gp.SparseGP`.
    """

    def __init__(
        self,
        m: int = _native.GP_POINTS,
        *,
        kernel: Kernel | None = None,
        selector: Selector | ArrayLike | None = None,
        fit_kernel: bool = True,
        noise: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.m = m
        self.kernel = kernel
        self.selector = selector
        self.fit_kernel = fit_kernel
        self.noise = noise
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> SparseGPRegressor:
        """Fit inputs X (n, d) and targets y, (n,) or (n, D)."""
        self.gp_ = self._unfitted().fit(*self._pairs(X, y, reset=True))
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> SparseGPRegressor:
        """Take in a batch. Once there are 200 rows, or after `fit`, kernel and noise are held."""
        is_first = not hasattr(self, "gp_")
        gp = self._unfitted() if is_first else self.gp_
        self.gp_ = gp.update(*self._pairs(X, y, reset=is_first))
        return self

    def _unfitted(self) -> SparseGP:
        settings = self.get_params(deep=False)
        return SparseGP(seed=_seed(settings.pop("random_state")), **settings)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The means, shaped like y, and with `return_std` the sds of new observations too."""
        check_is_fitted(self)
        X = validate_data(self, _prepared(self, X), reset=False)
        return self.gp_.predict(X, True) if return_std else self.gp_.predict(X)

    def _pairs(self, X: Any, y: Any, reset: bool) -> tuple[Floats, Floats]:
        if reset:
            self._labels = column_names(X)
        X, y = _prepared(self, X), unmasked(y, "y")
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, y_numeric=True)
        return X, y


def _prepared(estimator: BaseEstimator, X: Any) -> Any:
    """X with its mask as NaN. scikit-learn checks labels that are strings, but ignores numbers."""
    if not hasattr(estimator, "feature_names_in_"):
        X = in_order(X, getattr(estimator, "_labels", None), "X")
    return unmasked(X, "X")


def _seed(random_state: Any) -> int:
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
