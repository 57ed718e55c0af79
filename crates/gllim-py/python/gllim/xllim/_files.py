"""The files that xllim writes. Nothing that a file names is ever opened or run."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _model, _parameters
from .._arrays import Floats, as_floats
from .._control import warn
from .._settings import Path
from .._tables import read_geometries
from ._functional import FunctionalModel, HapkeModel, ShkuratovModel, TestModel
from ._gllim import GLLiM, model_of


@dataclass(eq=False, repr=False)
class Experiment:
    """What an HDF5 experiment holds. A part that is absent is None."""

    gllim: GLLiM | None
    model: FunctionalModel | None
    """None for an external model too: make that yourself, with `ExternalPythonModel`."""
    X: Floats | None
    """The training parameters (L, N)."""
    Y: Floats | None
    """The training values (D, N)."""
    geometries: Floats | None
    """(D, 3)."""
    settings: dict[str, dict[str, Any]]
    """The attributes of each group, by its path. They may be stale."""

    def __repr__(self) -> str:
        held = [name for name, part in vars(self).items() if part is not None]
        return f"<Experiment with {', '.join(held)}>"


def load_geometries(path: Path) -> Floats:
    """The geometries (D, 3) of a JSON or NPZ file with `sza`, `vza` and `phi`."""
    return read_geometries(path)


def load_data(path: Path) -> dict[str, Floats]:
    """The arrays of an NPZ export: training `X` and `Y`, or observations `Y` and `Y_u`."""
    if not _starts_with(path, b"PK"):
        raise ValueError(f"{os.fspath(path)} is not an NPZ file")
    with np.load(path, allow_pickle=False) as arrays:
        return {name: as_floats(arrays[name], name) for name in arrays.files}


def load_gllim(path: Path, n_hidden_variables: int | None = None) -> GLLiM:
    """The trained model of an NPZ export, an HDF5 experiment or one of our model files.

    Args:
        n_hidden_variables: For an NPZ export, which does not say. By default, the last variables
            count as hidden if they are N(0, 1) in every component.
    """
    if _starts_with(path, b"PK"):
        return _gllim_of(load_data(path), n_hidden_variables)
    if not _starts_with(path, b"\x89HDF"):
        return GLLiM.wrap(_model.load(path))
    gllim = load_experiment(path).gllim
    if gllim is None:
        raise ValueError(f"{os.fspath(path)} holds no trained model")
    return gllim


def load_experiment(path: Path) -> Experiment:
    """Read an HDF5 experiment. This needs h5py."""
    arrays, settings = _read_hdf5(path)

    def group(prefix: str) -> dict[str, Floats]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    data, trained = group("train_data/"), group("gllim/trained_gllim/")
    angles = group("functional_model/geometries/")
    geometries = None
    if {"sza", "vza", "phi"} <= set(angles):
        geometries = np.column_stack([angles[name].ravel() for name in ("sza", "vza", "phi")])
    gllim = _gllim_of(trained, None) if trained else None
    model = _functional_model(settings.get("functional_model/config", {}), geometries)
    if gllim and model:
        sizes = len(gllim.model.names), len(gllim.model.band_names)
        if sizes != (model.getDimensionX(), model.getDimensionY()):
            warn(f"the file's forward model is left out: the GLLiM has other sizes, {sizes}")
            model = None
    return Experiment(gllim, model, data.get("X"), data.get("Y"), geometries, settings)


def _starts_with(path: Path, magic: bytes) -> bool:
    with open(path, "rb") as file:
        return file.read(len(magic)) == magic


def _read_hdf5(path: Path) -> tuple[dict[str, Floats], dict[str, dict[str, Any]]]:
    import h5py

    if not _starts_with(path, b"\x89HDF"):
        raise ValueError(f"{os.fspath(path)} is not an HDF5 file")
    arrays, settings = {}, {}

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def visit(name: str, item: Any) -> None:
        if item.attrs:
            settings[name] = {key: plain(value) for key, value in item.attrs.items()}
        wanted = name.startswith(("train_data/", "gllim/trained_gllim/", "functional_model/geom"))
        if wanted and isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise ValueError(f"{name} is stored in another file, which is not followed")
            arrays[name] = as_floats(item[()], name)

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return arrays, settings


def _gllim_of(arrays: Mapping[str, Floats], hidden: int | None) -> GLLiM:
    missing = [name for name in _parameters.NAMES if name not in arrays]
    if missing:
        raise ValueError(f"the file holds no trained model: it lacks {', '.join(missing)}")
    return GLLiM.wrap(model_of(arrays, _count_hidden(arrays) if hidden is None else hidden))


def _count_hidden(arrays: Mapping[str, Floats]) -> int:
    """How many of the last variables have mean 0 exactly, and variance 1 plus a floor."""
    means, gamma = arrays["C"], arrays["Gamma"]
    if means.ndim != 2:
        return 0
    hidden = (means == 0).all(axis=0)
    kind = _parameters.kind_of("Gamma", gamma, means.shape[1])
    if kind != "iso":
        variances = gamma if kind == "diag" else np.diagonal(gamma, axis1=1, axis2=2)
        hidden &= (abs(variances - 1) < 0.1).all(axis=0)
    return int(np.cumprod(hidden[:0:-1]).sum())


def _functional_model(config: dict[str, Any], geometries: Floats | None) -> FunctionalModel | None:
    name = config.get("model")
    if name == "Test model":
        return TestModel()
    if name not in ("Hapke", "Shkuratov") or geometries is None:
        return None
    try:
        if name == "Hapke":
            keys = ("variant", "adapter", "theta_bar_maximum", "b0", "h")
            return HapkeModel(geometries, *(config[key] for key in keys))
        ranges = [config[key] for key in ("scaling_coeffs", "offset")]
        scale, offset = (json.loads(it) if isinstance(it, str) else it for it in ranges)
        # The variant may be left over from a Hapke model.
        variant = config.get("variant") if config.get("variant") in ("3p", "5p") else None
        return ShkuratovModel(geometries, variant or f"{len(scale)}p", scale, offset)
    except (KeyError, TypeError, ValueError) as error:
        warn(f"the file's {name} model is left out, as its settings are unusable: {error!r}")
        return None
