"""The built-in forward models."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_number, as_rows
from ._forward import ForwardModel
from ._frames import angles_in_order
from ._function_model import FunctionModel as FunctionModel  # pickles name it here


class _BuiltIn(ForwardModel):
    def __init__(self, model: _native.BuiltInModel) -> None:
        self._built_in = model
        self._describe()

    @property
    def _model(self) -> _native.BuiltInModel:
        return self._built_in

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make this model, before any `with_prior`."""
        settings = self._built_in.settings()
        if self._own_given is not None:
            settings["geometries"] = self._own_given
        return settings

    def _under(self, priors: _native.Priors) -> ForwardModel:
        model = copy.copy(self)
        model.__setstate__(priors)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        changed = self._priors if self._built_in.is_changed else None
        return partial(type(self), **self.settings), (), changed

    def __setstate__(self, priors: _native.Priors) -> None:
        self._built_in = self._built_in.with_prior(priors)
        self._describe()

    def __repr__(self) -> str:
        shown = {name: f"{name}={value!r}" for name, value in self._built_in.settings().items()}
        if "geometries" in shown:
            shown["geometries"] = f"<{self.n_bands} geometries{' each' if self.given else ''}>"
        changes = f".with_prior({self.prior})" if self._built_in.is_changed else ""
        return f"{type(self).__name__}({', '.join(shown.values())}){changes}"


class TestModel(_BuiltIn):
    """A small model (L = 4, D = 9) in which every y has two solutions, x3 and 1 - x3."""

    __test__ = False  # pytest would collect a class of this name

    def __init__(self) -> None:
        super().__init__(_native.BuiltInModel.test())


class _Photometric(_BuiltIn):
    _takes_geometries = True

    def _take(self, geometries: ArrayLike) -> list[Any] | int:
        """The geometries that all observations share, or how many each has."""
        if isinstance(geometries, int | np.integer):
            return as_count(geometries, "the number of geometries", 1)
        angles = as_floats(angles_in_order(geometries), "geometries")
        if angles.ndim <= 2:
            return as_rows(angles, "geometries", 3).tolist()
        if angles.shape[-1] != 3:
            raise ValueError(f"geometries must be (D, 3) or (..., D, 3), but are {angles.shape}")
        self._own_given = angles
        return angles.shape[-2]

    @property
    def geometries(self) -> Floats:
        """Incidence, emergence and azimuth in degrees: (D, 3), or each pixel's (..., D, 3)."""
        geometries = self.settings["geometries"]
        return np.empty((0, geometries, 3)) if isinstance(geometries, int) else np.array(geometries)


class Hapke(_Photometric):
    """Hapke's reflectance of a rough particulate surface, with one band for each geometry.

    Args:
        geometries: Incidence, emergence and azimuth (D, 3), in degrees; or (..., D, 3) if each
            observation has its own; or just D, if they will come as `given=`.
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
            self._take(geometries),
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
        geometries: Incidence, emergence and azimuth (D, 3), in degrees; or (..., D, 3) if each
            observation has its own; or just D, if they will come as `given=`.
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
            self._take(geometries),
            None if scale is None else as_floats(scale, "scale").ravel().tolist(),
            None if offset is None else as_floats(offset, "offset").ravel().tolist(),
            exponent,
        )
        super().__init__(model)


def built_in(model: _native.BuiltInModel) -> ForwardModel:
    """The Python class of a model that was read from a file."""
    classes: dict[str, Callable[..., ForwardModel]]
    classes = {"test": TestModel, "hapke": Hapke, "shkuratov": Shkuratov}
    base = classes[model.name](**model.settings())
    return base._under(_native.describe(model)[0]) if model.is_changed else base
