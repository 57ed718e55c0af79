"""What can be done with a forward model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_measured, as_rows
from ._conditional import Posterior
from ._control import warn
from ._frames import in_order
from ._priors import NamedPriors, as_dictionary, as_priors
from ._problem import as_given
from ._refined import Imis, Plain, Refined, refine_settings
from ._settings import fit_settings, simulated_training, simulation_settings

if TYPE_CHECKING:
    from ._model import GLLiM
    from .noise import NoiseModel
    from .priors import Prior


class ForwardModel:
    """A map from the unit cube [0, 1]^L to D values. The prior is uniform on the cube.

    Use `TestModel`, `Hapke`, `Shkuratov`, or `FunctionModel` for a model of your own.
    """

    names: list[str]
    """The parameters' names."""
    n_parameters: int
    """L."""
    n_bands: int
    """D."""
    given: list[str]
    """The names of the inputs that are known for each observation."""
    _priors: _native.Priors
    # The known inputs that the model was made with, and whether they are angles (..., D, 3).
    _own_given: Floats | None = None
    _takes_geometries = False

    @property
    def _model(self) -> _native.Forward:
        raise TypeError("make a forward model of your own with gllim.FunctionModel")

    def _describe(self) -> None:
        priors, self.n_bands, self.given = _native.describe(self._model)
        self._set_prior(priors)

    def _set_prior(self, priors: _native.Priors) -> None:
        self._priors, self.names = priors, priors.names()
        self.n_parameters = len(self.names)

    def _assume_bands(self, count: int) -> None:
        """Take D from observations, if it is not known."""

    @property
    def prior(self) -> dict[str | tuple[str, ...], Prior | float]:
        """Each parameter's prior or fixed value, as `with_prior` takes them."""
        return as_dictionary(self._priors)

    def with_prior(self, prior: NamedPriors | _native.Priors) -> ForwardModel:
        """A copy with these priors or fixed values. The other parameters keep theirs.

        The copy has its own unit cube, of the parameters that are not fixed. See `gllim.priors`.
        """
        if not isinstance(prior, Mapping | _native.Priors):
            raise TypeError(f"prior must be a dictionary with keys among {self.names}")
        return self._under(self._priors.replaced(as_priors(prior)))

    def _under(self, priors: _native.Priors) -> ForwardModel:
        raise NotImplementedError

    def __call__(self, x: ArrayLike, given: Any = None) -> Floats:
        """The values (n, D) at points (n, L) of the cube; one point (L,) gives (D,).

        `given` holds the known inputs (n, G) of a model that takes them.
        """
        points = as_floats(in_order(x, self.names, "x"), "x")
        rows = as_rows(points, "x", self.n_parameters)
        y = _native.evaluate(self._model, rows, as_given(self, given, (len(rows),)))
        # An estimate may lie a little outside.
        if points.size and (points.min() < -0.5 or points.max() > 1.5):
            warn("x is far outside the unit cube: pass physical parameters through to_unit first")
        return y[0] if points.shape == (self.n_parameters,) else y

    def to_physical(self, x: ArrayLike) -> Floats:
        """Points (..., L) of the cube in physical units."""
        return self._convert(x, True)

    def to_unit(self, x: ArrayLike) -> Floats:
        """Physical parameters (..., L) as points of the cube."""
        return self._convert(x, False)

    def _convert(self, x: ArrayLike, to_physical: bool) -> Floats:
        points = as_floats(in_order(x, self.names, "x"), "x")
        flat = points.reshape(-1, points.shape[-1]) if points.ndim > 2 else points
        rows = as_rows(flat, "x", self.n_parameters)
        return _native.convert(self._priors, rows, to_physical).reshape(points.shape)

    def simulate(
        self,
        n: int,
        noise: ArrayLike | NoiseModel | None = 0.0,
        design: str = "sobol",
        seed: int = 0,
        *,
        relative: bool = False,
        given: Any = None,
    ) -> tuple[Floats, Floats]:
        """Points x (n, L) of the cube and the model's values y (n, D).

        Points where the model is not finite are left out, with a warning. With given inputs they
        are NaN instead, so that the rows stay beside their inputs.

        Args:
            n: The number of points.
            noise: The standard deviation added to y: a number, or one for each band. Or a model
                from `gllim.noise`.
            design: "sobol", "latin_hypercube" or "random".
            seed: Fixes the points and the noise.
            relative: Take `noise` as a fraction of each value.
            given: The known inputs (n, G), for a model that takes them.
        """
        n = as_count(n, "n")
        settings = simulation_settings(noise, design, seed, relative)
        places = np.arange(0)
        if (inputs := as_given(self, given, (n,))) is not None:
            places = np.flatnonzero(np.isfinite(inputs).all(axis=1))
            inputs = inputs[places]
        count = n if inputs is None else len(inputs)
        x, y, kept = _native.simulate(self._model, count, settings, inputs)
        if len(x) == n:
            return x, y
        fate = "were left out" if inputs is None else "are NaN"
        warn(f"the model is not finite at {n - len(x)} of {n} points, which {fate}")
        if inputs is None:
            return x, y
        all_x, all_y = np.full((n, self.n_parameters), np.nan), np.full((n, self.n_bands), np.nan)
        all_x[places[kept]], all_y[places[kept]] = x, y
        return all_x, all_y

    def train(
        self,
        n_samples: int | None = None,
        *,
        noise: ArrayLike | None = 0.0,
        design: str = "sobol",
        **settings: Any,
    ) -> GLLiM:
        """Simulate, fit a GLLiM in the unit cube, and check its calibration on fresh simulations.

        The GLLiM keeps a built-in model, so its file is enough for `gllim invert --trained`.

        Args:
            n_samples: The number of simulations; by default, as many as `gllim.invert` uses.
            noise: As in `simulate`. Leave it at 0 if the observations come with their own.
            design: As in `simulate`.
            settings: Those of `GLLiM`. `n_components` defaults to that of `gllim.invert`.
        """
        from ._model import GLLiM

        model = GLLiM(**settings)
        training = simulated_training(n_samples, noise, design, model._fit_settings())
        return model._adopt(_native.train(self._model, training))

    def refine(
        self,
        posterior: Posterior | None,
        y: ArrayLike,
        noise: ArrayLike | None = None,
        model_error: float | str | None = "auto",
        target_ess: float = 400,
        seed: int = 0,
        *,
        sampler: str | Plain | Imis = "adaptive",
        max_evaluations: int | None = None,
        kept_draws: int | None = None,
        first_row: int = 0,
    ) -> Refined:
        """Sample each observation's posterior under this model, in the unit cube.

        Warns of any observation whose status is not "ok".

        Args:
            posterior: What a GLLiM trained on this model gave for y. None starts from the prior.
            y: The observations (n, D). NaN is a missing band.
            noise: Their whole error, as standard deviations: a number, (D,) or (n, D). With None
                it is estimated, which needs more bands than parameters.
            model_error: A standard deviation that joins the noise in quadrature. "auto" adds, to
                an observation that the model does not fit, the one that makes it fit.
            target_ess: The effective sample size at which the adaptive sampler may stop.
            seed: With an observation's row number, it fixes the result.
            sampler: "adaptive", "imis" or "plain"; or an `Imis` or a `Plain` with settings.
            max_evaluations: The adaptive sampler's budget for one observation.
            kept_draws: The most draws that are kept of each posterior, for its quantiles.
            first_row: The first row's number, if y is one block of a larger set.
        """
        if not (posterior is None or isinstance(posterior, Posterior)):
            raise TypeError(f"posterior must be a Posterior, not {type(posterior).__name__}")
        settings = refine_settings(
            model_error=model_error,
            target_ess=target_ess,
            seed=seed,
            sampler=sampler,
            max_evaluations=max_evaluations,
            kept_draws=kept_draws,
        )
        proposals = None
        if posterior is not None:
            proposals = posterior._posterior
            y, noise = as_measured(y, noise, "y", posterior._bands, self.n_bands)
        refined = self._refine(proposals, y, noise, settings, as_count(first_row, "first_row"))
        refined._warn_of_statuses()
        return refined

    def _refine(
        self,
        proposals: _native.Posterior | tuple[Floats, ...] | None,
        y: ArrayLike,
        noise: ArrayLike | None,
        settings: dict[str, Any],
        first_row: int = 0,
    ) -> Refined:
        rows, sds = as_measured(y, noise, "y", None, self.n_bands)
        refined = _native.refine(self._model, proposals, rows, sds, settings, first_row)
        return Refined(refined, self.names, physical=False)


def invert(
    model: ForwardModel,
    y: ArrayLike,
    noise: ArrayLike | None = None,
    *,
    n_samples: int | None = None,
    n_components: int | None = None,
    seed: int = 0,
    **refining: Any,
) -> Refined:
    """The whole job: simulate, train, invert and refine. The result is in physical units.

    Warns of any observation whose status is not "ok". To invert several sets of observations with
    one training, use `ForwardModel.train`, `GLLiM.invert` and `ForwardModel.refine`.

    Args:
        model: The forward model.
        y: The observations (n, D), or one (D,). NaN is a missing band.
        noise: Their standard deviations: a number, (D,) or (n, D). With None they are estimated.
        n_samples: The number of simulations to train on.
        n_components: The GLLiM's K.
        seed: Fixes the result, on any number of threads.
        refining: `model_error`, `target_ess` and the other settings of `ForwardModel.refine`.
    """
    check_forward_model(model)
    rows, sds = as_measured(y, noise, "y", None, model.n_bands)
    settings = fit_settings(n_components=n_components, seed=seed)
    refined = _native.invert(
        model._model,
        rows,
        sds,
        simulated_training(n_samples, 0.0, "sobol", settings),
        refine_settings(seed=seed, **refining),
    )
    result = Refined(refined, model.names, physical=True)
    result._warn_of_statuses()
    return result


def check_forward_model(model: object) -> None:
    if not isinstance(model, ForwardModel):
        found = type(model).__name__
        raise TypeError(
            f"model must be a forward model such as Hapke or FunctionModel, not {found}"
        )
