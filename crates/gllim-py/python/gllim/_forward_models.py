"""The built-in forward models, and Python functions as models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_number, as_rows
from ._forward import ForwardModel


class _BuiltIn(ForwardModel):
    def __init__(self, model: _native.BuiltInModel) -> None:
        self._built_in = model
        self._describe()

    @property
    def _model(self) -> _native.BuiltInModel:
        return self._built_in

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make this model."""
        return self._built_in.settings()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.settings), ()

    def __repr__(self) -> str:
        shown = [
            f"<{len(value)} geometries>" if name == "geometries" else f"{name}={value!r}"
            for name, value in self.settings.items()
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class TestModel(_BuiltIn):
    """A small model (L = 4, D = 9) in which every y has two solutions, x3 and 1 - x3."""

    __test__ = False  # pytest would collect a class of this name

    def __init__(self) -> None:
        super().__init__(_native.BuiltInModel.test())


class _Photometric(_BuiltIn):
    @property
    def geometries(self) -> Floats:
        """Incidence, emergence and azimuth (D, 3), in degrees."""
        return np.array(self.settings["geometries"])


class Hapke(_Photometric):
    """Hapke's reflectance of a rough particulate surface, with one band for each geometry.

    Args:
        geometries: Incidence, emergence and azimuth (D, 3), in degrees.
        parameters: 3 (`w`, `theta`, `b`), 4 (and `c`) or 6 (and `b0`, `h`).
        h_function: The year of the H function: "1981", "1993" or "2002".
        max_roughness: The largest `theta`, in degrees.
        b0: The opposition effect's amplitude, when it is not a parameter.
        h: The opposition effect's width, when it is not a parameter.
    """

    def __init__(
        self,
        geometries: ArrayLike,
        parameters: int = 6,
        h_function: str = "2002",
        max_roughness: float = 30.0,
        b0: float = 0.0,
        h: float = 0.1,
    ) -> None:
        model = _native.BuiltInModel.hapke(
            as_rows(geometries, "geometries", 3).tolist(),
            as_count(parameters, "parameters"),
            str(h_function),
            as_number(max_roughness, "max_roughness"),
            as_number(b0, "b0"),
            as_number(h, "h"),
        )
        super().__init__(model)


class Shkuratov(_Photometric):
    """Shkuratov's photometric model, with one band for each geometry.

    Args:
        geometries: Incidence, emergence and azimuth (D, 3), in degrees.
        scale: Three values (`an`, `mu1`, `nu`) or five (and `m`, `mu2`). Each parameter is
            x * scale + offset. The default is (1, 1.5, 0.8, 1.5, 1.5).
        offset: As many values. The default is (0, 0, 0.2, 0, 0).
        exponent: The power of cos β: "akimov" for nu α / (π - α), "xllim" for nu α (π - α).
    """

    def __init__(
        self,
        geometries: ArrayLike,
        scale: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exponent: str = "akimov",
    ) -> None:
        model = _native.BuiltInModel.shkuratov(
            as_rows(geometries, "geometries", 3).tolist(),
            None if scale is None else as_floats(scale, "scale").ravel().tolist(),
            None if offset is None else as_floats(offset, "offset").ravel().tolist(),
            exponent,
        )
        super().__init__(model)


def built_in(model: _native.BuiltInModel) -> ForwardModel:
    """The Python class of a model that was read from a file."""
    classes: dict[str, Callable[..., ForwardModel]]
    classes = {"test": TestModel, "hapke": Hapke, "shkuratov": Shkuratov}
    return classes[model.name](**model.settings())


class FunctionModel(ForwardModel):
    """A Python function as a forward model, with a uniform prior between bounds.

    The function is called on whole batches, always from the thread that called gllim. It may return
    NaN at a point, which then has no weight. If it raises, the caller gets that exception.

    Args:
        f: Maps physical parameters (n, L) to values (n, D).
        bounds: Each parameter's least and greatest value (L, 2).
        names: The parameters' names; x1, x2 and so on by default.
        jacobian: Maps one physical point (L,) to the derivatives (D, L). Without it, finite
            differences are used.
        n_bands: D. Without it, `f` is called once to find out.
    """

    def __init__(
        self,
        f: Callable[[Floats], ArrayLike],
        bounds: ArrayLike,
        names: Sequence[str] | None = None,
        *,
        jacobian: Callable[[Floats], ArrayLike] | None = None,
        n_bands: int | None = None,
    ) -> None:
        if not callable(f) or not (jacobian is None or callable(jacobian)):
            raise TypeError("f and jacobian must be callable")
        self.f, self.jacobian = f, jacobian
        self._bounds = as_rows(bounds, "bounds", 2).tolist()
        self._names = None if names is None else [str(name) for name in names]
        self._n_bands = 1 if n_bands is None else as_count(n_bands, "n_bands", 1)
        self._describe()  # refuses bad bounds before f sees them
        if n_bands is None:
            probe = as_floats(f(self.to_physical(np.full((2, self.n_parameters), 0.5))), "f(x)")
            if probe.shape[:1] != (2,) or probe.ndim > 2:
                shapes = f"(2, {self.n_parameters}) gave {probe.shape}"
                raise ValueError(f"f must map (n, L) to (n, D), but {shapes}")
            self._n_bands = probe.size // 2
            self._describe()

    @property
    def bounds(self) -> Floats:
        """Each parameter's least and greatest value (L, 2)."""
        return np.array(self._bounds)

    @property
    def _model(self) -> FunctionModel:
        return self

    def _values(self, x: Floats) -> Floats:
        shape = (len(x), self.n_bands)
        y = as_floats(self.f(x), "f(x)")
        if y.shape != shape and (*y.shape, 1) != shape:
            raise ValueError(f"f must return shape {shape}, but returned {y.shape}")
        return y

    @property
    def _slopes(self) -> Callable[[Floats], Floats] | None:
        jacobian, shape = self.jacobian, (self._n_bands, len(self._bounds))
        if jacobian is None:
            return None

        def slopes(x: Floats) -> Floats:
            values = as_floats(jacobian(x[0]), "jacobian(x)")
            if values.shape != shape:
                raise ValueError(f"jacobian must return shape {shape}, but returned {values.shape}")
            return values

        return slopes

    def __repr__(self) -> str:
        name = getattr(self.f, "__name__", type(self.f).__name__)
        return f"FunctionModel({name}, names={self.names}, n_bands={self.n_bands})"
