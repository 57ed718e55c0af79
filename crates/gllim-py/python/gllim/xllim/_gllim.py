"""GLLiM under xllim's names."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _model, _parameters
from .._arrays import Floats, as_count, as_floats, as_number
from .._control import warn
from .._settings import Path
from ._columns import rows_of, sds_of
from ._results import FullGMMResult, MergedGMMResult, PredictionResult


class GLLiMParameters:
    """Pi (1, K), A (K, D, L), B (K, D), C (K, L), Gamma and Sigma, zero apart from Pi.

    A covariance is (K, n, n) when "full", (K, n) when "diag" and (K, 1) when "iso".
    """

    Pi: Floats
    A: Floats
    B: Floats
    C: Floats
    Gamma: Floats
    Sigma: Floats

    def __init__(self, K: int, D: int, L: int, gamma_type: str, sigma_type: str) -> None:
        sizes = as_count(K, "K", 1), as_count(D, "D", 1), as_count(L, "L", 1)
        for name, shape in _parameters.shapes(*sizes, gamma_type, sigma_type).items():
            setattr(self, name, np.zeros(shape if len(shape) > 1 else (K, 1)))
        self.Pi = np.full((1, K), 1 / K)

    def __repr__(self) -> str:
        return "<GLLiMParameters: K={}, D={}, L={}>".format(*np.shape(self.A))

    def _replaced(self, arrays: dict[str, Any]) -> GLLiMParameters:
        """A copy with copies of these arrays, which must have the present shapes."""
        result = copy.copy(self)
        for name, value in arrays.items():
            array, shape = as_floats(value, name), getattr(self, name).shape
            _parameters.check_shape(name, array, shape)
            setattr(result, name, array.reshape(shape).copy())
        return result


@dataclass
class _Timed:
    N_obs: int = 0
    start_time: datetime = field(default_factory=datetime.now)
    end_time: datetime | None = None

    @property
    def time(self) -> timedelta:
        return (self.end_time or self.start_time) - self.start_time


@dataclass
class InitialisationInsights(_Timed):
    """The last `initialize`."""

    gllim_em_iteration: int = 0
    gllim_em_floor: float = 0.0
    gmm_kmeans_iteration: int = 0
    gmm_em_iteration: int = 0
    gmm_floor: float = 0.0
    nb_experiences: int = 0


@dataclass
class TrainingInsights(_Timed):
    """The last `train` or `trainJGMM`."""

    max_iteration: int = 0
    ratio_ll: float = 0.0
    floor: float = 0.0


@dataclass
class Insights:
    """What `getInsights` gives."""

    initialisation: InitialisationInsights = field(default_factory=InitialisationInsights)
    training: TrainingInsights = field(default_factory=TrainingInsights)
    log_likelihood: Floats = field(default_factory=lambda: np.empty((0, 1)))
    """A column: -inf, as in xllim, then the mean before each iteration of the last training."""

    @property
    def time(self) -> timedelta:
        return self.initialisation.time + self.training.time


def _getter(name: str) -> Callable[[GLLiM], Floats]:
    def get(self: GLLiM) -> Floats:
        return getattr(self._parameters, name).copy()

    get.__doc__ = f"A copy of {name}."
    return get


def _setter(name: str) -> Callable[[GLLiM, ArrayLike], None]:
    def set_(self: GLLiM, value: ArrayLike) -> None:
        self._set({name: value})

    set_.__doc__ = f"Replace {name}. The parameters are checked together when they are next used."
    return set_


class GLLiM:
    """K components from L values to D. L counts the hidden variables.

    Its covariances start as identities. `model` is the `gllim.GLLiM` that it wraps.
    """

    def __init__(
        self,
        K: int,
        D: int,
        L: int,
        gamma_type: str = "full",
        sigma_type: str = "diag",
        n_hidden_variables: int = 0,
    ) -> None:
        self._parameters = GLLiMParameters(K, D, L, gamma_type, sigma_type)
        for covariances in (self._parameters.Gamma, self._parameters.Sigma):
            covariances += np.eye(covariances.shape[1]) if covariances.ndim == 3 else 1
        self._is_set = False
        self._hidden = as_count(n_hidden_variables, "n_hidden_variables")
        if self._hidden >= L:
            raise ValueError(f"n_hidden_variables must be under L = {L}, but is {self._hidden}")
        self._K, self._D, self._L, self._types = K, D, L, (gamma_type, sigma_type)
        self._wrapped: _model.GLLiM | None = None
        self._insights = Insights()

    @classmethod
    def wrap(cls, model: _model.GLLiM) -> GLLiM:
        """A fitted `gllim.GLLiM`, such as `gllim.load` gives, under xllim's names."""
        components, observed, hidden, bands = model._model.sizes
        result = cls(components, bands, observed + hidden, *model._model.kinds, hidden)
        result._hold(copy.copy(model))
        return result

    def __repr__(self) -> str:
        return f"<{self.getDimensions()}; {self.getConstraints()}>"

    def __getstate__(self) -> dict[str, Any]:
        # A model's own pickle is versioned and checked.
        return vars(self) | ({"_parameters": None} if self._wrapped else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._wrapped:
            self._hold(self._wrapped)
        # In release 0.1.0, a Sigma of zeros marked a new model.
        vars(self).setdefault("_is_set", bool(self._parameters.Sigma.any()))

    @property
    def model(self) -> _model.GLLiM:
        if self._wrapped is None:
            if not self._is_set:
                raise ValueError("the model is not trained: call initialize or setParams first")
            self._wrapped = model_of(vars(self._parameters), self._hidden)
        return self._wrapped

    def _hold(self, model: _model.GLLiM) -> None:
        self._wrapped, self._K, self._is_set = model, model.n_components, True
        blank = GLLiMParameters(self._K, self._D, self._L, *self._types)
        self._parameters = blank._replaced(model.parameters)

    def _set(self, arrays: dict[str, Any]) -> None:
        self._parameters, self._wrapped = self._parameters._replaced(arrays), None
        self._is_set = self._is_set or arrays.keys() != {"Pi"}

    def _pairs(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        return rows_of(x, "x", self._L - self._hidden), rows_of(y, "y", self._D)

    def initialize(
        self,
        t: ArrayLike,
        y: ArrayLike,
        gllim_em_iteration: int = 10,
        gllim_em_floor: float = 1e-12,
        gmm_kmeans_iteration: int = 5,
        gmm_em_iteration: int = 10,
        gmm_floor: float = 1e-12,
        nb_experiences: int = 5,
        seed: int = 0,
        verbose: int = 0,
    ) -> None:
        """Keep the best of `nb_experiences` starts: k-means and a GMM on t, then some EM."""
        t, y = self._pairs(t, y)
        record = InitialisationInsights(
            N_obs=len(t),
            gllim_em_iteration=gllim_em_iteration,
            gllim_em_floor=gllim_em_floor,
            gmm_kmeans_iteration=gmm_kmeans_iteration,
            gmm_em_iteration=gmm_em_iteration,
            gmm_floor=gmm_floor,
            nb_experiences=nb_experiences,
        )
        start: Any = {
            "kmeans_iterations": as_count(gmm_kmeans_iteration, "gmm_kmeans_iteration"),
            "em_iterations": as_count(gmm_em_iteration, "gmm_em_iteration"),
            "floor": (_floor_type(gmm_floor, t), gmm_floor),
        }
        model = _model.GLLiM(
            self._K,
            *self._types,
            self._hidden,
            seed,
            max_iter=gllim_em_iteration,
            tol=0,
            n_init=nb_experiences,
            floor=gllim_em_floor,
            floor_type=_floor_type(gllim_em_floor, t, y),
            start=start,
        )
        self._hold(model.fit(t, y))
        record.end_time = datetime.now()
        self._insights = Insights(initialisation=record)

    def train(
        self,
        x: ArrayLike,
        y: ArrayLike,
        max_iteration: int = 100,
        ratio_ll: float = 1e-5,
        floor: float = 1e-12,
        verbose: int = 0,
    ) -> None:
        """Run EM until the likelihood per sample grows by `ratio_ll` percent or less.

        `floor` is added to each covariance's diagonal. A new model is first initialised.
        """
        x, y = self._pairs(x, y)
        tol = math.log1p(max(as_number(ratio_ll, "ratio_ll"), 0.0) / 100)
        if not self._is_set:
            self.initialize(x.T, y.T, gllim_em_floor=floor)
        record = TrainingInsights(
            len(x), max_iteration=max_iteration, ratio_ll=ratio_ll, floor=floor
        )
        model = _model.GLLiM.from_parameters(**self.model.parameters, n_hidden=self._hidden)
        model.keep_outliers = True
        model.floor, model.floor_type = floor, _floor_type(floor, x, y)
        if len(model.resume(x, y, max_iteration, tol).history) < max_iteration:
            model.resume(x, y, 1)  # xllim finishes the iteration in which it sees convergence
        self._hold(model)
        record.end_time = datetime.now()
        assert model.report is not None
        trace = np.append([-np.inf, model.report.initial_log_likelihood], model.history)[:-1, None]
        self._insights = Insights(self._insights.initialisation, record, trace)

    def trainJGMM(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kmeans_iteration: int = 5,
        em_iteration: int = 100,
        floor: float = 1e-12,
        verbose: int = 0,
    ) -> None:
        """Run EM on the joint Gaussian mixture, which is what a full/full model is.

        `kmeans_iteration` serves only to initialise a new model.
        """
        if self._types != ("full", "full"):
            raise ValueError("trainJGMM needs gamma_type and sigma_type to be 'full'")
        if not self._is_set:
            self.initialize(x, y, 0, floor, kmeans_iteration, 0, floor, nb_experiences=1)
        self.train(x, y, em_iteration, 1e-10, floor)

    def inverseDensities(self, y: ArrayLike, *arguments: Any, **named: Any) -> PredictionResult:
        """inverseDensities(y, [y_incertitude], K_merged=0, merging_threshold=1e-10, verbose=0)

        The posteriors of y (D, N), whose standard deviations are (D,), (D, 1) or (D, N).
        """
        return self._inverse(y, *_without_noise(arguments), **named)

    def _inverse(
        self,
        y: ArrayLike,
        y_incertitude: ArrayLike | None = None,
        K_merged: int = 0,
        merging_threshold: float = 1e-10,
        verbose: int = 0,
    ) -> PredictionResult:
        rows = rows_of(y, "y", self._D)
        posterior = self.model.invert(rows, sds_of(y_incertitude, "y_incertitude", rows))
        merging = as_count(K_merged, "K_merged") > 0
        merged = posterior.merge(K_merged, merging_threshold) if merging else posterior
        return PredictionResult(FullGMMResult(posterior), MergedGMMResult(merged, merging))

    def directDensities(self, x: ArrayLike, *arguments: Any, **named: Any) -> PredictionResult:
        """directDensities(x, [x_incertitude], verbose=0)

        The law of y at each column of x, which may leave out the hidden variables' rows.
        """
        return self._direct(x, *_without_noise(arguments), **named)

    def _direct(
        self, x: ArrayLike, x_incertitude: ArrayLike | None = None, verbose: int = 0
    ) -> PredictionResult:
        rows = rows_of(x, "x", self._L - self._hidden, self._L)
        model = self.model
        if rows.shape[1] != len(model.names):
            arrays = dict(vars(self._parameters))
            if self._types[0] == "iso":
                is_observed = np.arange(self._L) < len(model.names)
                arrays["Gamma"] = np.where(is_observed, arrays["Gamma"], 1.0)
            model = _model.GLLiM.from_parameters(**arrays, n_hidden=0)
        prediction = model.forward(rows, sds_of(x_incertitude, "x_incertitude", rows))
        return PredictionResult(FullGMMResult(prediction), MergedGMMResult(prediction, False))

    def getInverse(self) -> GLLiMParameters:
        """The parameters from y to x, with full covariances."""
        blank = GLLiMParameters(self._K, self._L, self._D, "full", "full")
        model = self.model if self._is_set else model_of(vars(self._parameters), self._hidden)
        return blank._replaced(model.inverse_parameters)

    def getParams(self) -> GLLiMParameters:
        """A copy of the parameters."""
        return copy.deepcopy(self._parameters)

    def setParams(self, parameters: GLLiMParameters) -> None:
        """Replace the parameters. They are checked when they are next used."""
        self._set({name: getattr(parameters, name) for name in _parameters.NAMES})

    getParamPi, setParamPi = _getter("Pi"), _setter("Pi")
    getParamA, setParamA = _getter("A"), _setter("A")
    getParamB, setParamB = _getter("B"), _setter("B")
    getParamC, setParamC = _getter("C"), _setter("C")
    getParamGamma, setParamGamma = _getter("Gamma"), _setter("Gamma")
    getParamSigma, setParamSigma = _getter("Sigma"), _setter("Sigma")

    def getDimensions(self) -> str:
        """L, D and K, as a sentence."""
        return f"GLLiM dimensions are (L={self._L}, D={self._D}, K={self._K})"

    def getConstraints(self) -> str:
        """The covariance types, as a sentence."""
        return "GLLiM constraints are gamma_type = '{}', sigma_type = '{}'".format(*self._types)

    def getInsights(self) -> Insights:
        """Times, settings and the likelihood trace."""
        return copy.deepcopy(self._insights)

    def save(self, path: Path) -> None:
        """Write a model file, which `load_gllim` and the `gllim` command read. xllim has none."""
        self.model.save(path)


def model_of(parameters: Mapping[str, Floats], hidden: int) -> _model.GLLiM:
    """xllim adds its floor to the hidden variances too. Here their scale moves into A."""
    arrays = dict(parameters)
    a, gamma = arrays["A"], arrays["Gamma"]
    if hidden and a.ndim == 3 and gamma.shape in (a.shape[::2], (*a.shape[::2], a.shape[2])):
        variances = gamma if gamma.ndim == 2 else np.diagonal(gamma, axis1=1, axis2=2)
        is_hidden = np.arange(a.shape[2]) >= a.shape[2] - hidden
        scales = np.sqrt(np.where(is_hidden & (variances > 0), variances, 1.0))
        arrays["A"] = a * scales[:, None]
        arrays["Gamma"] = gamma / (
            scales**2 if gamma.ndim == 2 else scales[:, None] * scales[..., None]
        )
    return _model.GLLiM._of(_parameters.model_of(arrays, hidden))


def _without_noise(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """xllim tells its overloads apart by type: an integer in the noise's place means no noise."""
    skipped = arguments and isinstance(arguments[0], numbers.Integral)
    return (None, *arguments) if skipped else arguments


def _floor_type(floor: float, *arrays: Floats) -> str:
    """Add the floor, as xllim does, unless the data are so small that it would drown them."""
    floor = as_number(floor, "floor")
    # A tiny floor is meant to guard against rounding, and a larger one to regularise.
    least_variance = floor * 1e4 if floor <= 1e-8 else floor
    for array in arrays:
        sample = array[:: len(array) // 1000 + 1]
        if len(sample) < 2 or not np.isfinite(sample).all():
            continue
        variances = sample.var(axis=0)[np.ptp(sample, axis=0) > 0]
        if variances.size and np.median(variances) < least_variance:
            warn(f"the floor {floor} would drown data this small: it is taken as a relative one")
            return "relative"
    return "added"
