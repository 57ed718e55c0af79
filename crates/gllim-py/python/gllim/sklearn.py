"""GLLiM as a scikit-learn regressor."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._arrays import Floats, unmasked
from ._conditional import Posterior
from ._frames import column_names, in_order
from ._model import GLLiM

__all__ = ["GLLiMRegressor"]


class GLLiMRegressor(RegressorMixin, BaseEstimator):
    """Predicts targets y from measurements X, by inverting a GLLiM from y to X.

    The settings are those of `gllim.GLLiM`, and:

    Args:
        random_state: A seed, a `RandomState`, or None for NumPy's global one.
        noise: The standard deviation of new measurements, on top of the training data's: a number,
            or one for each feature.
        allow_missing: Let NaN in X be a missing feature when predicting.

    Attributes:
        gllim_: The fitted `gllim.GLLiM`.
        n_iter_: The number of EM iterations.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        gamma: str = "full",
        sigma: str = "diag",
        n_hidden: int | str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        n_init: int = 1,
        floor: float | None = None,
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
        self.random_state = random_state
        self.noise = noise
        self.allow_missing = allow_missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> GLLiMRegressor:
        """Fit measurements X (n, D) and targets y, (n,) or (n, L)."""
        self._labels = column_names(X)
        X, y = unmasked(X, "X"), unmasked(y, "y")
        X, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        settings = self.get_params(deep=False)
        del settings["noise"], settings["allow_missing"]
        seed = settings.pop("random_state")
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.gllim_ = GLLiM(seed=seed, **settings).fit(targets, X)
        if self._labels:
            self.gllim_._name_after(None, dict.fromkeys(self._labels))
        self.n_iter_ = len(self.gllim_.history)
        self._target_shape = targets.shape[1:]
        return self

    def posterior(self, X: ArrayLike) -> Posterior:
        """The whole posterior of the targets, with its quantiles, draws and statuses."""
        check_is_fitted(self)
        finite = "allow-nan" if self.allow_missing else True
        # scikit-learn checks labels that are strings, and would ignore numbers.
        if getattr(self, "_labels", None) and not hasattr(self, "feature_names_in_"):
            X = in_order(X, self.gllim_.band_names, "X")
        X = validate_data(self, unmasked(X, "X"), reset=False, ensure_all_finite=finite)
        return self.gllim_._invert(X, self.noise)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The posterior means, shaped like y, and with `return_std` the standard deviations too."""
        posterior = self.posterior(X)
        shape = (len(posterior), *self._target_shape)
        mean = posterior.mean.reshape(shape)
        return (mean, posterior.sd.reshape(shape)) if return_std else mean
