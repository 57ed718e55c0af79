"""A model as the six arrays Pi, A, B, C, Gamma and Sigma, or as a joint mixture."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats

NAMES = ("Pi", "A", "B", "C", "Gamma", "Sigma")
_AXES = {"full": 2, "diag": 1, "iso": 0, "blocks": 2}


def shapes(components: int, outputs: int, inputs: int, gamma: str, sigma: str) -> dict[str, tuple]:
    """The shapes of a model from `inputs` values to `outputs`."""
    for name, kind in (("gamma", gamma), ("sigma", sigma)):
        if kind not in _AXES or (name, kind) == ("gamma", "blocks"):
            raise ValueError(f"{name} must be 'full', 'diag' or 'iso', but is {kind!r}")
    each = [(), (outputs, inputs), (outputs,), (inputs,)]
    each += [(inputs,) * _AXES[gamma], (outputs,) * _AXES[sigma]]
    return {name: (components, *shape) for name, shape in zip(NAMES, each, strict=True)}


def as_dict(arrays: list[Floats], shapes: Mapping[str, tuple]) -> dict[str, Floats]:
    return {name: array.reshape(shapes[name]) for name, array in zip(NAMES, arrays, strict=True)}


def kind_of(name: str, covariances: Floats, size: int) -> str:
    """The covariance type that an array's shape shows. xllim stores "iso" as (K, 1)."""
    each = covariances.shape[1:]
    kinds = {(1,): "iso", (): "iso", (size,): "diag", (size, size): "full"}
    if each not in kinds:
        expected = f"(K, {size}, {size}), (K, {size}) or (K,)"
        raise ValueError(f"{name} must have shape {expected}, but has {covariances.shape}")
    return kinds[each]


def model_of(
    parameters: Mapping[str, ArrayLike],
    n_hidden: int,
    degrees: ArrayLike | None = None,
    members: ArrayLike | None = None,
) -> _native.Model:
    arrays = {name: as_floats(parameters[name], name) for name in NAMES}
    if arrays["A"].ndim != 3:
        raise ValueError(f"A must have shape (K, D, L), but has {arrays['A'].shape}")
    components, bands, latent = arrays["A"].shape
    n_hidden = as_count(n_hidden, "n_hidden")
    if n_hidden >= latent:
        raise ValueError(f"n_hidden must be under L = {latent}, but is {n_hidden}")
    gamma = kind_of("Gamma", arrays["Gamma"], latent)
    sigma = kind_of("Sigma", arrays["Sigma"], bands)
    for name, shape in shapes(components, bands, latent, gamma, sigma).items():
        check_shape(name, arrays[name], shape)
    sizes = (components, latent - n_hidden, n_hidden, bands)
    model = _native.Model.from_parameters(list(arrays.values()), sizes, gamma, sigma)
    if degrees is not None:
        model = model.with_degrees_of_freedom(as_floats(degrees, "Nu").ravel().tolist())
    if members is not None:
        model = model.with_member_sizes([as_count(size, "Members") for size in np.ravel(members)])
    return model


def arrays_of(model: _native.Model) -> dict[str, Floats]:
    components, observed, hidden, bands = model.sizes
    arrays = as_dict(model.parameters(), shapes(components, bands, observed + hidden, *model.kinds))
    if len(model.member_sizes) > 1:
        arrays["Members"] = np.array(model.member_sizes)
    if model.degrees_of_freedom is not None:
        arrays["Nu"] = np.array(model.degrees_of_freedom)
    return arrays


def inverse_arrays_of(model: _native.Model) -> dict[str, Floats]:
    components, observed, hidden, bands = model.sizes
    turned = shapes(components, observed + hidden, bands, "full", "full")
    return as_dict(model.inverse_parameters(), turned)


def joint_of(model: _native.Model) -> tuple[Floats, Floats, Floats]:
    weights, means, covs = model.to_joint()
    return weights.ravel(), means, covs.reshape(*means.shape, -1)


def model_of_joint(
    weights: ArrayLike, means: ArrayLike, covs: ArrayLike, n_parameters: int
) -> _native.Model:
    joint = as_floats(weights, "weights"), as_floats(means, "means"), as_floats(covs, "covs")
    if [array.ndim for array in joint] != [1, 2, 3]:
        raise ValueError("weights, means and covs must have shapes (K,), (K, n) and (K, n, n)")
    count = as_count(n_parameters, "n_parameters")
    return _native.Model.from_joint(tuple(array[None] for array in joint), count)


def check_shape(name: str, array: Floats, shape: tuple) -> None:
    """Axes of length 1 do not count."""
    if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}")
