"""Forward models under xllim's names."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _forward_models as models
from .._arrays import Floats, as_count, as_floats
from .._forward import ForwardModel
from .._job import Job, observed
from .._refined import Imis, Plain, Refined, refine_settings
from ._columns import rows_of, sds_of
from ._results import FullGMMResult, ImportanceSamplingResult, MergedGMMResult

Mixtures = FullGMMResult | MergedGMMResult | Sequence[tuple[ArrayLike, ArrayLike, ArrayLike]]


class FunctionalModel:
    """A forward model on the unit cube. `model` is the `gllim.ForwardModel` that it wraps."""

    def __init__(self, model: ForwardModel) -> None:
        self.model = model

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.model!r}>"

    def getDimensionX(self) -> int:
        """L."""
        return self.model.n_parameters

    def getDimensionY(self) -> int:
        """D."""
        return self.model.n_bands

    def F(self, x: ArrayLike) -> Floats:
        """The value (D,) at one point (L,) of the cube, or the values (D, N) at points (L, N)."""
        return self._by_columns(self.model, x)

    def toPhysic(self, x: ArrayLike) -> Floats:
        """A point (L,), or points (L, N), of the cube in physical units."""
        return self._by_columns(self.model.to_physical, x)

    def fromPhysic(self, x: ArrayLike) -> Floats:
        """The inverse of `toPhysic`."""
        return self._by_columns(self.model.to_unit, x)

    def _by_columns(self, function: Callable[[Floats], Floats], x: ArrayLike) -> Floats:
        values = function(rows_of(x, "x", self.model.n_parameters))
        return values[0] if len(values) == 1 else values.T

    def genData(
        self,
        N: int,
        generator_type: str = "sobol",
        noise: ArrayLike = 0.0,
        seed: int = 0,
        *,
        covariance: ArrayLike | None = None,
        noise_ratio: float | None = None,
    ) -> tuple[Floats, Floats]:
        """Points X (L, N) and values Y (D, N).

        Args:
            generator_type: "sobol", "random" or "latin_cube".
            noise: A vector (D,) of standard deviations, or a number, which is a percentage of y.
            covariance: xllim's name for a vector `noise`.
            noise_ratio: xllim's name for a number `noise`.
        """
        given = next(level for level in (covariance, noise_ratio, noise) if level is not None)
        levels = np.abs(as_floats(given, "noise"))
        relative = levels.ndim == 0 and covariance is None
        sds = levels / 100 if relative else np.squeeze(levels)
        design = generator_type.replace(" ", "_")
        x, y = self.model.simulate(N, sds, design, seed, relative=relative)
        return x.T, y.T

    def importanceSampling(
        self,
        GMMs: Mixtures,
        y: ArrayLike,
        y_err: ArrayLike,
        N_0: int | None = None,
        B: int = 0,
        J: int = 0,
        covariance: ArrayLike = 0,
        idx_gaussian: int = -1,
        verbose: int = 1,
        seed: int = 0,
    ) -> ImportanceSamplingResult:
        """Sample the posteriors of y (D, N). Warns of any whose status is not "ok".

        Args:
            GMMs: The proposals: `fullGMM`, `mergedGMM`, or for each observation a tuple of weights
                (K,), means (L, K) and covariances (L, L, K).
            y_err: Standard deviations, (D,) or (D, N).
            N_0: The draws from the proposal. Leave it out for the adaptive sampler, which xllim
                lacks, and which goes on until it has converged.
            B: The draws in each step of IMIS.
            J: The steps of IMIS; with none, sampling is plain.
            covariance: The model error, as standard deviations: a number or (D,).
            idx_gaussian: Draw from this component alone; -1 draws from all.
        """
        rows = rows_of(y, "y", self.model.n_bands)
        noise = np.hypot(sds_of(y_err, "y_err", rows), sds_of(covariance, "covariance", rows))
        sampler: str | Plain | Imis = "adaptive"
        if N_0 is not None:
            steps = as_count(B, "B") and as_count(J, "J")
            sampler = Imis(N_0, B, J) if steps else Plain(N_0)
        proposals = _proposals(GMMs, self.model.n_parameters)
        if idx_gaussian != -1:
            proposals = _one_component(*proposals, as_count(idx_gaussian, "idx_gaussian"))
        settings = refine_settings(model_error=0.0, seed=seed, sampler=sampler, kept_draws=1)
        arrays = tuple(np.ascontiguousarray(array) for array in proposals)
        job = Job(self.model, arrays, observed(self.model, rows, noise, None, None)[0], settings)
        refined = Refined._of(job, physical=False)
        refined._warn_of_statuses()
        return ImportanceSamplingResult(
            predictions=refined.mean.T,
            predictions_variance=np.diagonal(refined.cov, axis1=1, axis2=2).T.copy(),
            nb_effective_sample=refined._diagnostics["n_finite_draws"][None],
            effective_sample_size=refined.ess[None],
            qn=refined._diagnostics["largest_weight"][None],
            status=refined.status,
        )


def _proposals(GMMs: Mixtures, size: int) -> tuple[Floats, Floats, Floats]:
    """Weights (N, K), means (N, K, L) and covariances (N or 1, K, L, L)."""
    if isinstance(GMMs, FullGMMResult | MergedGMMResult):
        if len(GMMs.weights) and not GMMs.weights.size:
            raise ValueError("mergedGMM has no components: give inverseDensities a K_merged")
        each = GMMs.covs if isinstance(GMMs.covs, list) else [GMMs.covs]
        stacked = as_floats(each, "covs").reshape(-1, size, size, GMMs.weights.shape[1])
        return GMMs.weights, GMMs.means.transpose(1, 2, 0), stacked.transpose(0, 3, 1, 2)
    mixtures = [[as_floats(part, "GMMs") for part in mixture] for mixture in GMMs]
    most = max((mixture[0].size for mixture in mixtures), default=1)
    weights, means, covs = (np.zeros((len(mixtures), most, *(size,) * n)) for n in range(3))
    for n, mixture in enumerate(mixtures):
        count = mixture[0].size
        shapes = [(count,), (size, count), (size, size, count)]
        found = [part.shape for part in mixture]
        squeezed = [[length for length in shape if length != 1] for shape in (*shapes, *found)]
        if squeezed[:3] != squeezed[3:]:
            raise ValueError(f"mixture {n} must have the shapes {shapes}, but has {found}")
        for out, part, shape in zip((weights, means, covs), mixture, shapes, strict=True):
            out[n, :count] = part.reshape(shape).T
    return weights, means, covs


def _one_component(
    weights: Floats, means: Floats, covs: Floats, index: int
) -> tuple[Floats, Floats, Floats]:
    if index >= weights.shape[1]:
        raise ValueError(f"idx_gaussian must be under {weights.shape[1]}, but is {index}")
    return np.ones((len(weights), 1)), means[:, [index]], covs[:, [index]]


class TestModel(FunctionalModel):
    """A small model (L = 4, D = 9) in which every y has two solutions."""

    __test__ = False  # pytest would collect a class of this name

    def __init__(self) -> None:
        super().__init__(models.TestModel())


class HapkeModel(FunctionalModel):
    """Hapke's model at geometries (D, 3).

    Args:
        variant: "1993" or "2002". As in xllim, "2002" computes the **1981** H function. For the
            2002 one, use `FunctionalModel(gllim.Hapke(...))`.
        adapter: "three", "four" or "six" parameters.
        theta_bar_scaling: The largest roughness, in degrees.
    """

    def __init__(
        self,
        geometries: ArrayLike,
        variant: str = "2002",
        adapter: str = "six",
        theta_bar_scaling: float = 30.0,
        b0: float = 0.0,
        h: float = 0.1,
    ) -> None:
        h_function = _choose("variant", str(variant), {"1993": "1993", "2002": "1981"})
        count = _choose("adapter", adapter, {"three": 3, "four": 4, "six": 6})
        super().__init__(models.Hapke(geometries, count, h_function, theta_bar_scaling, b0, h))


class ShkuratovModel(FunctionalModel):
    """Shkuratov's model at geometries (D, 3), with xllim's exponent nu α (π - α).

    Args:
        variant: "3p" or "5p".
        scaling_coeffs: Each parameter is x * scaling_coeffs + offset.
    """

    def __init__(
        self, geometries: ArrayLike, variant: str, scaling_coeffs: ArrayLike, offset: ArrayLike
    ) -> None:
        count = _choose("variant", variant, {"3p": 3, "5p": 5})
        scale = as_floats(scaling_coeffs, "scaling_coeffs").ravel()
        if len(scale) < count:
            raise ValueError(f"{variant} needs {count} scaling_coeffs, but there are {len(scale)}")
        offset = as_floats(offset, "offset").ravel()
        super().__init__(models.Shkuratov(geometries, scale[:count], offset[:count], "xllim"))


def _choose(name: str, given: str, choices: dict[str, Any]) -> Any:
    if given not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, but is {given!r}")
    return choices[given]


class ExternalPythonModel(FunctionalModel):
    """The class `className` of the Python file `fileName` in the folder `filePath`.

    It has `getDimensionX`, `getDimensionY`, and `F`, `toPhysic` and `fromPhysic`, which take one
    point. `gllim.FunctionModel` takes whole batches, and is much faster.
    """

    def __init__(self, className: str, fileName: str, filePath: str | os.PathLike[str]) -> None:
        self._arguments = className, fileName, os.path.abspath(filePath)
        self._instance = getattr(_import_file(*self._arguments[1:]), className)()
        bounds = [[0.0, 1.0]] * self._instance.getDimensionX()
        bands = self._instance.getDimensionY()
        super().__init__(models.FunctionModel(self._values, bounds, n_bands=bands))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def _values(self, points: Floats) -> Floats:
        return np.array([np.ravel(self._instance.F(point)) for point in points])

    def toPhysic(self, x: ArrayLike) -> Floats:
        return self._convert(self._instance.toPhysic, x)

    def fromPhysic(self, x: ArrayLike) -> Floats:
        return self._convert(self._instance.fromPhysic, x)

    def _convert(self, method: Callable[[Floats], Any], x: ArrayLike) -> Floats:
        def convert(points: Floats) -> Floats:
            points = points.copy()
            for point in points:
                # The method may return its result, or change its argument.
                result = method(point)
                if result is not None:
                    point[:] = np.ravel(result)
            return points

        return self._by_columns(convert, x)


def _import_file(name: str, folder: str) -> Any:
    name = name.removesuffix(".py")
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, f"{name}.py"))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    # The file may import its neighbours.
    if folder not in sys.path:
        sys.path.append(folder)
    spec.loader.exec_module(module)
    return module
