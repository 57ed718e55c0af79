"""The data files that the `gllim` command reads."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats
from ._control import warn
from ._settings import Path


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Observations from a file."""

    y: Floats
    """The values (n, D). NaN is a missing band."""
    sd: Floats | None
    """Their standard deviations (n, D), if the file has them."""
    band_names: list[str]
    labels: dict[str, NDArray[Any]]
    """The other columns, such as the wavelength."""
    geometries: Floats | None
    """Each band's incidence, emergence and azimuth (D, 3), if the file has them."""

    def __repr__(self) -> str:
        rows, bands = self.y.shape
        held = [name for name in ("sd", "geometries") if getattr(self, name) is not None]
        return f"<Table of {rows} observations in {bands} bands; has {[*held, *self.labels]}>"


def read_observations(path: Path, sample: str | None = None) -> Table:
    """Read laboratory JSON, CSV, TSV, NPY, NPZ or an ENVI cube, whose pixels are the rows.

    Args:
        path: The file.
        sample: The one sample to read, of a laboratory file that has several.
    """
    y, sd, names, labels, geometries, notes = _native.read_table(os.fspath(path), sample)
    for note in notes:
        warn(note)
    columns = {name: _label(texts, numeric) for name, numeric, texts in labels}
    return Table(y, sd, names, columns, None if geometries is None else np.array(geometries))


def _label(texts: list[str], numeric: bool) -> NDArray[Any]:
    try:
        return np.array(texts, float if numeric else str)
    except ValueError:
        return np.array(texts)


def read_geometries(path: Path) -> Floats:
    """Read incidence, emergence and azimuth (D, 3) from CSV, JSON, NPZ or a laboratory file."""
    return np.array(_native.read_geometries(os.fspath(path)))
