"""The data files that the `gllim` command reads."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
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


def read_observations(
    path: Path,
    sample: str | None = None,
    *,
    labels: Iterable[str | int] | str = (),
    header: int | str | None = None,
    decimal: str | None = None,
) -> Table:
    """Read laboratory JSON, CSV, TSV, NPY, NPZ or an ENVI cube, whose pixels are the rows.

    Every numeric column is a band, unless each band has a `NAME_sd` column: those are then `sd`.
    The other arguments are the command's `--sample`, `--labels`, `--header` and `--decimal`.

    Args:
        path: The file.
        sample: The one sample to read, of a laboratory file that has several.
        labels: Columns that hold numbers but are labels, such as a depth.
        header: The line of the column names, counted from 1, or "none". By default it is found.
        decimal: "point" or "comma". By default it is found.
    """
    y, sd, names, others, geometries, notes = _native.read_table(
        os.fspath(path),
        sample,
        [labels] if isinstance(labels, str) else [str(name) for name in labels],
        None if header is None else str(header),
        decimal,
    )
    for note in notes:
        warn(note)
    columns = {name: _label(texts, numeric) for name, numeric, texts in others}
    return Table(y, sd, names, columns, None if geometries is None else np.array(geometries))


def _label(texts: list[str], numeric: bool) -> NDArray[Any]:
    """Floats, unless those would round long integers."""
    try:
        values = np.array(texts, float if numeric else str)
    except ValueError:
        return np.array(texts)
    if numeric and any(
        texts[at].lstrip("-").isdigit() for at in np.flatnonzero(abs(values) >= 2**53)
    ):
        for dtype in (np.int64, np.uint64):
            with contextlib.suppress(ValueError, OverflowError):
                return np.array([int(text) for text in texts], dtype)
        return np.array(texts)
    return values


def read_geometries(path: Path) -> Floats:
    """Read incidence, emergence and azimuth (D, 3) from CSV, JSON, NPZ or a laboratory file."""
    return np.array(_native.read_geometries(os.fspath(path)))
