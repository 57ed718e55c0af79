"""What can be done with a forward model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_rows
from ._budget import invert_within, warn_if_slow
from ._conditional import PhysicalPosterior, Posterior
from ._control import warn
from ._frames import in_order
from ._job import Job, observed
from ._layout import naming_places
from ._priors import NamedPriors, as_dictionary, as_priors
from ._problem import as_given
from ._refined import Imis, Plain, Refined, refine_settings
from ._settings import Path, fit_settings, simulated_training, simulation_settings

if TYPE_CHECKING:
    from ._model import GLLiM
    from .noise import NoiseModel
    from .priors import Prior

_SHARED_MISFIT = (
    "their residuals share a pattern, or are too large together. Check the model, the order of the "
    "bands and the noise, or give a noise model for errors that are correlated or follow the signal"
)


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
    _band_names: list[str] | None = None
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
        """Simulate, fit a GLLiM in the unit cube, and check its calibration.

        The GLLiM keeps the prior, and a built-in model itself, so its file is enough for
        `gllim invert --trained`. A function is called at `n_samples` points and no more.

        Args:
            n_samples: The number of simulations; 32,768 by default.
            noise: As in `simulate`. If you know the observations' noise, give it here and not to
                `GLLiM.invert`: the intervals are then narrower.
            design: As in `simulate`.
            settings: Those of `GLLiM`. `n_components` is 50, or chosen below 10,000 samples.
        """
        from ._model import GLLiM

        model = GLLiM(**settings)
        training = simulated_training(n_samples, noise, design, model._fit_settings())
        return model._adopt(_native.train(self._model, training))

    def refine(
        self,
        posterior: Posterior | PhysicalPosterior | None,
        y: ArrayLike,
        noise: ArrayLike | NoiseModel | None = None,
        model_error: float | str | None = "auto",
        target_ess: float = 400,
        seed: int = 0,
        *,
        sampler: str | Plain | Imis = "adaptive",
        max_evaluations: int | None = None,
        kept_draws: int | None = None,
        first_row: int = 0,
        given: Any = None,
        mask: ArrayLike | None = None,
    ) -> Refined:
        """Sample each observation's posterior under this model, in the unit cube.

        Warns of any observation whose status is not "ok".

        Args:
            posterior: What a GLLiM trained on this model gave for y. None starts from the prior.
            y: The observations (n, D), or (..., D). NaN is a missing band.
            noise: Their whole error, as standard deviations: a number, (D,) or (n, D). With None
                it is estimated, which needs more bands than parameters. Or a model from
                `gllim.noise`.
            model_error: A standard deviation that joins the noise in quadrature. "auto" adds, to
                an observation that the model does not fit, the one that makes it fit.
            target_ess: The effective sample size at which the adaptive sampler may stop.
            seed: With an observation's row number, it fixes the result.
            sampler: "adaptive", "imis" or "plain"; or an `Imis` or a `Plain` with settings.
            max_evaluations: The adaptive sampler's budget for one observation.
            kept_draws: The most draws that are kept of each posterior. By default 2.5 times
                `target_ess` and at least 1,000, but none for more than 2,000 observations.
            first_row: The first row's number, if y is one block of a larger set.
            given, mask: As in `gllim.invert`. The mask is by default the posterior's.
        """
        if isinstance(posterior, PhysicalPosterior):
            posterior = posterior.to_unit()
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
        guide, bands = None, None
        if posterior is not None:
            guide, bands, inside = posterior._posterior, posterior._bands, posterior._layout.mask
            if mask is None and inside is not None:
                mask = inside.reshape(posterior.shape)
        measured, layout = observed(self, y, noise, given, mask, bands)
        first_row = as_count(first_row, "first_row")
        settings["kept_draws"] = _native.Pilot.kept_draws(len(measured[0]), settings)
        with naming_places(layout, first_row):
            refined = Refined._of(Job(self, guide, measured, settings, first_row), physical=False)
        refined._warn_of_statuses()
        return refined._laid_out(layout)


def invert(
    model: ForwardModel,
    y: ArrayLike,
    noise: ArrayLike | NoiseModel | None = None,
    *,
    given: Any = None,
    mask: ArrayLike | None = None,
    budget: int | None = None,
    store: Path | None = None,
    n_samples: int | None = None,
    n_components: int | None = None,
    seed: int = 0,
    **refining: Any,
) -> Refined:
    """The whole job: each observation's posterior under the model, in physical units.

    It trains as much of a GLLiM as the number of observations repays, to guide the sampler. Warns
    of any observation whose status is not "ok".

    Args:
        model: The forward model.
        y: The observations (n, D), one (D,), or an image or a volume (..., D), whose results are
            then (..., L). NaN is a missing band.
        noise: Their standard deviations: a number, (D,), or shaped like y; for an image, also one
            for each pixel. With None they are estimated. Or a model from `gllim.noise`.
        given: The known inputs (..., G) of a model that takes them. By default they are the
            columns of y with their names.
        mask: True where an observation is to be inverted (...). The others are "no_data".
        budget: For a slow model: call it at no more than this many points, for all observations
            together, and sample an emulator of it. Where fresh calls find the emulator wrong, the
            status is "unreliable".
        store: With a budget, an NPZ file that keeps every call as it finishes. A later run uses
            them, and those that were made for the same observations count against its budget.
        n_samples: Train on this many simulations.
        n_components: Train a GLLiM with this K.
        seed: Fixes the result, on any number of threads.
        refining: `model_error`, `target_ess` and the other settings of `ForwardModel.refine`.
    """
    check_forward_model(model)
    training, settings = job_settings(n_samples, n_components, seed, **refining)
    if budget is not None:
        if training is not None:
            raise TypeError("with a budget no GLLiM is trained: drop n_samples and n_components")
        return invert_within(model, (y, noise, given, mask), settings, budget, store)
    if store is not None:
        raise TypeError("store needs a budget")
    measured, layout = observed(model, y, noise, given, mask)
    with naming_places(layout):
        pilot = _native.Pilot.of(model._model, measured, 0)
    warn_if_slow(model, measured, pilot.n_rows)
    settings["kept_draws"] = pilot.kept_draws(pilot.n_rows, settings)
    proposal = pilot.proposal(model._model, measured[2], training, settings)
    with naming_places(layout):
        result = Refined._of(Job(model, proposal, measured, settings), physical=True)
    shared = proposal is not None and proposal.shared_misfit
    result._warn_of_statuses(**{"misfit": _SHARED_MISFIT} if shared else {})
    return result._laid_out(layout)


def job_settings(
    n_samples: int | None = None, n_components: int | None = None, seed: int = 0, **refining: Any
) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The training, if any was asked for, and the sampler's settings."""
    training = None
    if n_samples is not None or n_components is not None:
        fit = fit_settings(n_components=n_components, seed=seed)
        training = simulated_training(n_samples, 0.0, "sobol", fit)
    return training, refine_settings(seed=seed, **refining)


def check_forward_model(model: object) -> None:
    if not isinstance(model, ForwardModel):
        found = type(model).__name__
        raise TypeError(
            f"model must be a forward model such as Hapke or FunctionModel, not {found}"
        )
