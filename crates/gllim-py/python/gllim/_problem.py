"""Observations, their noise model and their known inputs, as the compiled half takes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ._arrays import Floats, Noise, as_floats
from ._frames import covariance_order, in_order, split_columns
from ._rows import beside
from .noise import Correlated, Gaussian, Law, NoiseModel

if TYPE_CHECKING:
    from ._forward import ForwardModel

Measured: TypeAlias = tuple[Floats, Noise, Law, Floats | None]
"""Values (n, D), their levels, their law, and any known inputs (n, G)."""

_GAUSSIAN, _ = Gaussian()._parts()


def split_noise(noise: Any) -> tuple[Law, Any]:
    """The law, and the levels, which take the shapes that standard deviations do."""
    if isinstance(noise, type) and issubclass(noise, NoiseModel):
        raise TypeError(f"noise must be an instance: write {noise.__name__}(...)")
    return noise._parts() if isinstance(noise, NoiseModel) else (_GAUSSIAN, noise)


def noise_of(y: Any, noise: Any, bands: list[str]) -> tuple[Law, Any]:
    """`split_noise`, with a labelled covariance put in the order of the `bands`."""
    if isinstance(noise, Correlated) and (order := covariance_order(noise.cov, y, bands)):
        noise = Correlated(as_floats(noise.cov, "cov")[np.ix_(order, order)], noise.sd)
    return split_noise(noise)


def as_real(value: Any, name: str) -> Floats:
    """`as_floats`, with each complex value as its real and imaginary part along the last axis."""
    if np.iscomplexobj(value):
        parts = np.ma.filled(np.ma.asanyarray(value, np.complex128), complex(np.nan, np.nan))
        return np.ascontiguousarray(parts).view(np.float64)
    return as_floats(value, name)


def split_complex(model: ForwardModel, y: Any, level: Any) -> tuple[Any, Any]:
    """Complex observations as real and imaginary parts, which share their levels."""
    plain = isinstance(y, list | tuple) or hasattr(y, "dtype")
    if not (plain and np.iscomplexobj(y) and 2 * np.shape(y)[-1] == model.n_bands):
        return y, level
    if np.shape(level)[-1:] == np.shape(y)[-1:]:
        level = np.repeat(as_floats(level, "noise"), 2, axis=-1)
    return as_real(y, "y"), level


def split_given(model: ForwardModel, y: Any, given: Any) -> tuple[Any, Any]:
    """The observations and their known inputs, in step. By default those are columns of y."""
    if given is None and model.given and model._own_given is None:
        return split_columns(y, model.given)
    return y, beside(given, y, "given", model.given)


def as_given(model: ForwardModel, given: Any, shape: tuple[int, ...]) -> Floats | None:
    """The known inputs (*shape, G) of observations (*shape, D); None if the model takes none."""
    names, what = model.given, "given"
    if not names:
        if given is not None:
            raise ValueError("the model takes no given inputs: name them in FunctionModel(given=)")
        return None
    if given is None:
        given, what = model._own_given, "the geometries"
    if given is None:
        shown = ", ".join(names[:4]) + ", ..." * (len(names) > 4)
        raise ValueError(f"the model needs given= for each observation: {shown}")
    if isinstance(given, Mapping):
        if missing := [name for name in names if name not in given]:
            raise ValueError(f"given has no {missing[0]!r}")
        columns = [as_floats(given[name], f"given[{name!r}]") for name in names]
        return np.concatenate([_spread(column, shape, 1, what) for column in columns], axis=-1)
    values = as_floats(in_order(given, names, what) if what == "given" else given, what)
    if model._takes_geometries and values.shape[-2:] == (model.n_bands, 3):
        values = values.reshape(*values.shape[:-2], len(names))
    return _spread(values, shape, len(names), what)


def _spread(values: Floats, shape: tuple[int, ...], width: int, name: str) -> Floats:
    """One row for each observation, from that or from one row for all."""
    full = (*shape, width)
    if values.shape == full or (width == 1 and values.shape == shape):
        return values.reshape(full)
    if values.size == width and (width == 1 or values.shape[-1] == width):
        return np.broadcast_to(values.reshape(width), full).copy()
    if values.shape[-1:] == (width,) and values.size == np.prod(full) and len(shape) == 1:
        return values.reshape(full)
    expected = f"{full} or ({width},)" if width > 1 else f"{shape} or be one number"
    raise ValueError(f"{name} must have the shape {expected}, but its shape is {values.shape}")
