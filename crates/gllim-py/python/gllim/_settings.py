"""A fit's settings and data, as the compiled half takes them."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from ._arrays import as_count, as_floats, as_number, as_rows
from ._problem import split_noise

Path: TypeAlias = str | os.PathLike[str]
Samples: TypeAlias = ArrayLike | Path


class Setting:
    """An attribute that is kept in its owner's `settings`."""

    def __init__(self, default: Any = None) -> None:
        self._default = default  # for a model that was pickled before the setting existed

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        return self if model is None else model.settings.get(self._name, self._default)

    def __set__(self, model: Any, value: Any) -> None:
        model.settings = model.settings | {self._name: value}


def fit_settings(
    *,
    n_components: int | str | None = None,
    gamma: str = "full",
    sigma: str = "auto",
    n_hidden: int | str | None = None,
    seed: int = 0,
    max_iter: int | None = None,
    tol: float | None = None,
    n_init: int = 1,
    floor: float | None = None,
    floor_type: str = "absolute",
    start: Any = "kmeans",
    tails: str = "gaussian",
    tied: str | None = None,
    n_models: int | str | None = None,
    keep_outliers: bool = False,
) -> dict[str, Any]:
    """None leaves a setting at the library's default."""
    if not isinstance(start, str | dict):
        raise TypeError(f"start must be 'kmeans', 'joint' or 'gmm', not {type(start).__name__}")
    if floor_type not in ("absolute", "relative", "added"):
        raise ValueError(f"floor_type must be absolute, relative or added, but is {floor_type!r}")
    return {
        "n_components": _size(n_components, "n_components"),
        "gamma": str(gamma),
        "sigma": str(sigma),
        "n_hidden": _size(n_hidden, "n_hidden"),
        "seed": as_count(seed, "seed"),
        "max_iter": None if max_iter is None else as_count(max_iter, "max_iter"),
        "tol": None if tol is None else as_number(tol, "tol"),
        "n_init": as_count(n_init, "n_init"),
        "floor": None if floor is None else (str(floor_type), as_number(floor, "floor")),
        "start": start,
        "tails": str(tails),
        "tied": str(tied),
        "n_models": _size(n_models, "n_models"),
        "keep_outliers": bool(keep_outliers),
    }


def _size(value: int | str | None, name: str) -> int | None:
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be an integer or 'auto', but is {value!r}")
    return None if value is None or isinstance(value, str) else as_count(value, name)


def training_data(x: Samples, y: Samples) -> tuple[Any, Any]:
    """Two arrays, or two paths of NPY files."""
    if isinstance(x, str | os.PathLike) and isinstance(y, str | os.PathLike):
        return os.fspath(x), os.fspath(y)
    if isinstance(x, str | os.PathLike) or isinstance(y, str | os.PathLike):
        raise TypeError("x and y must both be arrays, or both be paths of NPY files")
    return as_rows(x, "x"), as_rows(y, "y")


def simulation_settings(
    noise: Any, design: str, seed: int, relative: bool = False
) -> dict[str, Any]:
    law, noise = split_noise(noise)
    levels = as_floats(0.0 if noise is None else noise, "noise")
    if levels.ndim > 1:
        raise ValueError(f"noise must be a number or (D,), but its shape is {levels.shape}")
    return {
        "noise": levels.tolist(),
        "law": law,
        "relative": bool(relative),
        "design": str(design),
        "seed": as_count(seed, "seed"),
    }


def simulated_training(
    n_samples: int | None, noise: Any, design: str, fit: dict[str, Any]
) -> dict[str, Any]:
    return {
        "n_samples": None if n_samples is None else as_count(n_samples, "n_samples"),
        "simulation": simulation_settings(noise, design, fit["seed"]),
        "fit": fit,
    }
