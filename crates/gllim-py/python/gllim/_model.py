"""Gaussian locally linear mapping."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _parameters
from ._arrays import Floats, Noise, as_count, as_measured, as_rows
from ._conditional import Posterior, Prediction
from ._control import warn
from ._forward import ForwardModel, check_forward_model
from ._forward_models import built_in
from ._frames import column_names, in_order
from ._layout import as_laid_out, naming_places
from ._problem import split_noise
from ._reports import Calibration, Candidate, FitReport, Repair
from ._rows import as_pairs, beside, in_step
from ._settings import Path, Samples, Setting, fit_settings, training_data

_UNTRAINED = "the model is not trained: call fit first"


class GLLiM:
    """A mixture of K local linear maps from x (L values) to y (D bands), inverted in closed form.

    Component k has weight Pi, x ~ N(C, Gamma) and y | x ~ N(A x + B, Sigma).

    Args:
        n_components: K, or "auto".
        gamma: The type of Gamma: "full", "diag" or "iso".
        sigma: The type of Sigma: one of those, or "blocks" for blocks of bands that are found from
            the data. "auto" is "diag", or "iso" if the fit chooses both sizes and that does better.
        n_hidden: The number of hidden factors, which model errors that are correlated between
            bands: from 0 to D, or "auto".
        seed: Fixes the result, on any number of threads.
        max_iter: The most iterations of EM; 100 by default.
        tol: EM stops when the mean log-likelihood gains no more than this; 1e-3 by default. It is
            widened for a large model or many rows. With 0 every iteration is run, on every row.
        n_init: The number of starts. The likeliest is kept.
        floor: The least variance. By default it is 1e-10 of each column's, so units do not matter.
        floor_type: How a given `floor` applies: "absolute", "relative" to each column's variance,
            or "added" to each diagonal.
        start: How the rows are first clustered: "kmeans" or "gmm" on x, or "joint" on x and y.
        tails: "gaussian", or "student" for components with heavy tails (SLLiM).
        tied: "gamma", "sigma" or "both", for covariances that all components share.
        n_models: The size of an ensemble, whose members' posteriors are averaged. "auto" is one
            model, or up to six unlike ones if the fit chooses K and their mean does better.
        keep_outliers: Fit gross errors and rows with fill values too. By default they are left out
            with a warning, and listed in `report.outliers`.
    """

    settings: dict[str, Any]
    """The arguments as given, most of which are attributes too. Changes apply to the next fit."""
    candidates: list[Candidate]
    """What the last `search` tried."""

    gamma, sigma, seed, start = Setting(), Setting(), Setting(), Setting()
    max_iter, tol, n_init, floor, floor_type = Setting(), Setting(), Setting(), Setting(), Setting()
    tails, tied, n_models, keep_outliers = (
        Setting("gaussian"),
        Setting(),
        Setting(1),
        Setting(False),
    )

    def __init__(
        self,
        n_components: int | str | None = "auto",
        gamma: str = "full",
        sigma: str = "auto",
        n_hidden: int | str | None = "auto",
        seed: int = 0,
        *,
        max_iter: int | None = None,
        tol: float | None = None,
        n_init: int = 1,
        floor: float | None = None,
        floor_type: str = "absolute",
        start: str = "kmeans",
        tails: str = "gaussian",
        tied: str | None = None,
        n_models: int | str = "auto",
        keep_outliers: bool = False,
    ) -> None:
        self.settings = {
            "n_components": n_components,
            "gamma": gamma,
            "sigma": sigma,
            "n_hidden": n_hidden,
            "seed": seed,
            "max_iter": max_iter,
            "tol": tol,
            "n_init": n_init,
            "floor": floor,
            "floor_type": floor_type,
            "start": start,
            "tails": tails,
            "tied": tied,
            "n_models": n_models,
            "keep_outliers": keep_outliers,
        }
        _native.check_settings(self._fit_settings())
        self.candidates = []
        self._fitted: _native.Model | None = None
        self._online: _native.OnlineFit | None = None

    def _fit_settings(self, **changes: Any) -> dict[str, Any]:
        given = {name: value for name, value in changes.items() if value is not None}
        return fit_settings(**(self.settings | given))

    @classmethod
    def _of(cls, model: _native.Model) -> GLLiM:
        components, _, hidden, _ = model.sizes
        floor_type, floor = model.floor or ("absolute", None)
        tails, tied, n_models = model.family
        new = cls(floor=floor, floor_type=floor_type, gamma=model.kinds[0], sigma=model.kinds[1])
        new.tails, new.tied = tails, None if tied == "none" else tied
        if n_models is not None:
            sizes = {"n_components": -(-components // n_models), "n_hidden": hidden}
            new.settings |= sizes | {"n_models": n_models}
        return new._hold(model)

    def _hold(self, model: _native.Model, online: _native.OnlineFit | None = None) -> GLLiM:
        self._fitted, self._online, self._names = model, online, model.names
        return self

    @property
    def _model(self) -> _native.Model:
        if self._fitted is None:
            raise ValueError(_UNTRAINED)
        return self._fitted

    def __repr__(self) -> str:
        if self._fitted is not None:
            return f"<{self.summary().splitlines()[0]}>"
        default = GLLiM().settings
        given = [f"{k}={v!r}" for k, v in self.settings.items() if v != default.get(k)]
        return f"GLLiM({', '.join(given)})"

    def fit(
        self,
        x: Samples,
        y: Samples,
        *,
        centres: ArrayLike | None = None,
        responsibilities: ArrayLike | None = None,
        checkpoint: Path | None = None,
    ) -> GLLiM:
        """Fit by EM, and return this model.

        Args:
            x: The parameters (n, L), or the path of an NPY file, which may be larger than memory.
            y: The measurements (n, D), or a path. The column names of data frames are kept.
            centres: Start from these points (K, L), such as a selector's.
            responsibilities: Start from each sample's weight in each component (n, K).
            checkpoint: A file that holds the unfinished fit. If it exists, the fit goes on from it,
                to the same model. It is removed at the end.
        """
        start = None
        if centres is not None and responsibilities is not None:
            raise ValueError("give centres or responsibilities, not both")
        if centres is not None:
            start = {"centres": as_rows(getattr(centres, "points", centres), "centres")}
        if responsibilities is not None:
            responsibilities = in_step(responsibilities, x, "responsibilities")
            start = {"responsibilities": as_rows(responsibilities, "responsibilities")}
        x, y = as_pairs(x, y)
        self._fit(training_data(x, y), start, checkpoint)
        return self._name_after(x, y)

    def _fit(self, data: Any, start: Any, checkpoint: Path | None) -> GLLiM:
        path = None if checkpoint is None else os.fspath(checkpoint)
        return self._adopt(_native.fit(data, self._fit_settings(start=start), path))

    def _adopt(self, model: _native.Model) -> GLLiM:
        """Hold a new fit, and warn if it is smaller than was asked for or left rows out."""
        asked, found = (
            self._fit_settings()["n_components"],
            model.sizes[0] // (model.family[2] or 1),
        )
        _warn_of_outliers((model.report() or {}).get("outliers", []))
        if asked and found < asked:
            warn(f"only {found} of the {asked} components had samples: the others were dropped")
        return self._hold(model)

    def _name_after(self, x: Any, y: Any) -> GLLiM:
        names = column_names(x) or self.names, column_names(y) or self.band_names
        return self._hold(self._model.with_names(*names), self._online)

    def resume(
        self, x: Samples, y: Samples, max_iter: int | None = None, tol: float | None = None
    ) -> GLLiM:
        """Go on with EM from the present parameters, and return this model.

        `max_iter` counts the further iterations. It and `tol` default to the model's settings.
        """
        return self._resume(training_data(*self._matched(x, y)), max_iter, tol)

    def _matched(self, x: Any, y: Any) -> tuple[Any, Any]:
        return in_order(x, self.names, "x"), in_order(in_step(y, x), self.band_names, "y")

    def _resume(self, data: Any, max_iter: int | None, tol: float | None) -> GLLiM:
        settings = self._fit_settings(max_iter=max_iter, tol=tol)
        self._hold(_native.resume(self._model, data, settings))
        _warn_of_outliers(list(self.report.outliers) if self.report else [])
        return self

    def partial_fit(self, x: ArrayLike, y: ArrayLike) -> GLLiM:
        """Learn from one more batch by stepwise online EM, and return this model.

        The first batch starts an untrained model, so it should be a fair sample of the whole.
        """
        if self._fitted is None:
            return self.fit(x, y)
        x, y = self._pairs(x, y)
        online = self._online
        if online is None:
            # With no record, the model counts for ample samples: a short batch would replace it.
            components, observed, hidden, _ = self._fitted.sizes
            ample = 25 * components * (1 + observed + hidden)
            seen = self.report.n_samples if self.report else max(len(x), ample)
            online = _native.OnlineFit.from_model(self._fitted, seen, self._fit_settings())
        online, model = online.updated(x, y, self._fitted)
        _warn_of_outliers(online.outliers())
        return self._hold(model, online)

    def search(
        self,
        x: ArrayLike,
        y: ArrayLike,
        n_components: Iterable[int],
        n_hidden: Iterable[int] = (),
        criterion: str = "bic",
    ) -> GLLiM:
        """Fit every pair of sizes, keep the best, and return this model. See `candidates`.

        Args:
            n_hidden: By default, the number that a fit with the most components would have.
            criterion: "bic", or "held_out" for the likelihood of samples left out of the fit.
        """
        x, y = as_pairs(x, y)
        data = as_rows(x, "x"), as_rows(y, "y")
        components = [as_count(count, "n_components") for count in n_components]
        hidden = [as_count(count, "n_hidden") for count in n_hidden]
        if components and not hidden:
            start = self._fit_settings(n_components=max(components), max_iter=0)
            hidden = [_native.fit(data, start, None).sizes[2]]
        model, tried = _native.search(*data, self._fit_settings(), components, hidden, criterion)
        self.candidates = [Candidate(*candidate) for candidate in tried]
        _warn_of_outliers((model.report() or {}).get("outliers", []))
        return self._hold(model)._name_after(x, y)

    def _pairs(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        return self._measured(x, None, "x")[0], self._measured(in_step(y, x), None, "y")[0]

    def _columns(self, side: str) -> list[str]:
        if self._fitted is None:
            raise ValueError(_UNTRAINED)
        return self._names[side == "y"]

    def _measured(self, value: ArrayLike, noise: Any, side: str) -> tuple[Floats, Noise]:
        names = self._columns(side)
        if noise is not None:
            noise = beside(noise, value, "noise", names)
        return as_measured(value, noise, side, names, len(names))

    def invert(
        self, y: ArrayLike, noise: ArrayLike | None = None, *, mask: ArrayLike | None = None
    ) -> Posterior:
        """The posterior of x for each observation. Warns of any whose status is not "ok".

        Args:
            y: The observations (n, D), or one (D,). NaN is a missing band. A data frame is
                matched to `band_names`, and its `NAME_sd` columns are the noise if none is given.
            noise: Standard deviations, on top of the training data's: a number, (D,) or (n, D).
            mask: True where an observation is to be inverted. y may be an image (..., D).
        """
        posterior = self._invert(y, noise, mask)
        if not posterior._posterior.all_ok():
            posterior._warn_of_statuses()
        return posterior

    def _invert(self, y: ArrayLike, noise: Any, mask: ArrayLike | None = None) -> Posterior:
        bands = self._columns("y")
        rows, sds, layout = as_laid_out(y, gaussian_sds(noise), mask, bands, len(bands))
        if layout is None:
            return Posterior(self._model.invert(rows, sds), *self._names, self._model.priors)
        with naming_places(layout):
            found = self._model.invert(rows, sds)
        return Posterior(found, *self._names, self._model.priors)._laid_out(layout)

    def forward(self, x: ArrayLike, noise: ArrayLike | None = None) -> Prediction:
        """The law of y at each point x (n, L), which has the standard deviations `noise`."""
        return Prediction(self._model.forward(*self._measured(x, noise, "x")))

    def log_likelihood(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """log p(x, y) of each sample (n)."""
        return self._model.log_likelihood(*self._pairs(x, y))

    def bic(self, x: ArrayLike, y: ArrayLike) -> float:
        """The Bayesian information criterion. Lower is better."""
        return self._model.bic(*self._pairs(x, y))

    def calibrate(self, x: ArrayLike, y: ArrayLike, noise: ArrayLike | None = None) -> Calibration:
        """Measure error and interval coverage on pairs that the model was not trained on.

        The figures are kept, as `calibration`.
        """
        x, _ = self._measured(in_step(x, y, "x", "y"), None, "x")
        return self._calibrated(_native.calibrate(self._model, x, *self._measured(y, noise, "y")))

    def cross_validate(self, x: Samples, y: Samples) -> Calibration:
        """As `calibrate`, from the training data, by refitting without part of them."""
        data = training_data(*self._matched(x, y))
        return self._calibrated(_native.cross_validate(self._model, data, self._fit_settings()))

    def _calibrated(self, model: _native.Model) -> Calibration:
        calibration = self._hold(model, self._online).calibration
        assert calibration is not None
        return calibration

    @property
    def calibration(self) -> Calibration | None:
        """The last calibration check."""
        fields = _native.calibration(self._model)
        arrays = ("rmse", "spread", "levels", "coverage")
        return Calibration(self.names, **_with_arrays(fields, arrays)) if fields else None

    @property
    def report(self) -> FitReport | None:
        """How the fit went; None for a model made from parameters or by `partial_fit`."""
        fields = self._model.report()
        if fields is None:
            return None
        fields["repairs"] = [Repair(*repair) for repair in fields["repairs"]]
        return FitReport(**_with_arrays(fields, ("history", "starts")))

    @property
    def history(self) -> Floats:
        """The mean log-likelihood after each iteration, resumed ones included."""
        report = self.report
        return report.history if report else np.empty(0)

    def summary(self) -> str:
        """The model's sizes, how its fit went, and its calibration, as text."""
        return self._model.summary()

    @property
    def n_components(self) -> int:
        """K, as fitted; for each member if `n_models` was given, and otherwise in all."""
        return -(-self._model.sizes[0] // (self._model.family[2] or 1))

    @property
    def degrees_of_freedom(self) -> Floats | None:
        """Each Student component's degrees of freedom (K); None if they are Gaussian."""
        degrees = self._model.degrees_of_freedom
        return None if degrees is None else np.array(degrees)

    @property
    def blocks(self) -> NDArray[np.intp] | None:
        """Each band's block in each component's Sigma (K, D); None unless sigma is "blocks"."""
        labels = self._model.blocks
        return None if labels is None else np.array(labels, np.intp)

    @property
    def members(self) -> list[GLLiM]:
        """The models of an ensemble, and otherwise a copy of this one."""
        return [GLLiM._of(member) for member in self._model.members()]

    @classmethod
    def ensemble(cls, models: Iterable[GLLiM]) -> GLLiM:
        """The ensemble of fitted models, which must agree in all but their K."""
        return cls._of(_native.Model.ensemble([model._model for model in models]))

    @property
    def n_hidden(self) -> int:
        """The number of hidden factors, as fitted."""
        return self._model.sizes[2]

    @property
    def names(self) -> list[str]:
        """The names of x's columns."""
        return list(self._columns("x"))

    @property
    def band_names(self) -> list[str]:
        """The names of y's columns."""
        return list(self._columns("y"))

    @property
    def forward_model(self) -> ForwardModel | None:
        """The built-in model whose unit cube is x. It is saved with the GLLiM, and may be set.

        Of a `FunctionModel` that is set, only the prior is kept.
        """
        model = self._model.forward_model
        return None if model is None else built_in(model)

    @forward_model.setter
    def forward_model(self, model: ForwardModel) -> None:
        check_forward_model(model)
        self._hold(self._model.with_forward_model(model._model), self._online)

    @classmethod
    def from_parameters(
        cls,
        Pi: ArrayLike,
        A: ArrayLike,
        B: ArrayLike,
        C: ArrayLike,
        Gamma: ArrayLike,
        Sigma: ArrayLike,
        n_hidden: int = 0,
        *,
        Nu: ArrayLike | None = None,
        Members: ArrayLike | None = None,
    ) -> GLLiM:
        """The model with these `parameters`. The covariance types follow from the shapes."""
        arrays = dict(zip(_parameters.NAMES, (Pi, A, B, C, Gamma, Sigma), strict=True))
        return cls._of(_parameters.model_of(arrays, n_hidden, Nu, Members))

    @property
    def parameters(self) -> dict[str, Floats]:
        """Copies of Pi (K), A (K, D, L), B (K, D), C (K, L), Gamma and Sigma.

        L counts the hidden factors, which come last. A covariance is (K, n, n) when full or in
        blocks, (K, n) when diagonal and (K) when isotropic. Student components add their degrees of
        freedom, Nu (K). An ensemble gives its `members`' components end to end, and adds how
        many each has, Members.
        """
        return _parameters.arrays_of(self._model)

    @property
    def inverse_parameters(self) -> dict[str, Floats]:
        """The same six for the model turned round: y ~ N(C, Gamma), x | y ~ N(A y + B, Sigma)."""
        return _parameters.inverse_arrays_of(self._model)

    def to_joint(self) -> tuple[Floats, Floats, Floats]:
        """The weights, means and covariances of the same density as a mixture over (x, y)."""
        return _parameters.joint_of(self._model)

    @classmethod
    def from_joint(
        cls, weights: ArrayLike, means: ArrayLike, covs: ArrayLike, n_parameters: int
    ) -> GLLiM:
        """The model of a Gaussian mixture whose first `n_parameters` coordinates are x."""
        return cls._of(_parameters.model_of_joint(weights, means, covs, n_parameters))

    def save(self, path: Path) -> None:
        """Write a model file, which `gllim.load` and the `gllim` command read."""
        self._model.save(os.fspath(path))


def gaussian_sds(noise: Any) -> Any:
    """The standard deviations of `noise`, which GLLiM alone needs to be Gaussian."""
    if noise is None or type(noise) is float:
        return noise
    law, sds = split_noise(noise)
    if law != split_noise(None)[0]:
        raise TypeError(f"GLLiM alone takes only Gaussian noise: give {noise!r} to gllim.invert")
    return sds


def load(path: Path) -> GLLiM:
    """Read a model file."""
    return GLLiM._of(_native.Model.load(os.fspath(path)))


def _warn_of_outliers(rows: list[int]) -> None:
    if rows:
        listed = ", ".join(map(str, rows[:10])) + (", ..." if len(rows) > 10 else "")
        warn(
            f"left out {len(rows)} training row{'s' * (len(rows) > 1)} with a gross error or a "
            f"fill value: {listed} (counting from 0). keep_outliers=True fits them too"
        )


def _with_arrays(fields: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return fields | {name: np.array(fields[name]) for name in names}
