"""Seeded data for the GLLiM cases, and models fitted to them."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import gllim

Array = Any
Parameters = dict[str, Array]


@dataclass(frozen=True)
class Dataset:
    """`make(n, seed)` gives x and y, in which y has noise of standard deviation `noise`."""

    name: str
    noise: float
    clean: Callable[[int, int], tuple[Array, Array]]

    def make(self, count: int, seed: int = 0) -> tuple[Array, Array]:
        x, y = self.clean(count, seed)
        return x, y + self.noise * np.random.default_rng(seed).standard_normal(y.shape)

    def fit(self, count: int, k: int, hidden: int = 0, **kinds: Any) -> gllim.GLLiM:
        """A model that is well into its fit."""
        return gllim.GLLiM(k, n_hidden=hidden, max_iter=20, tol=0, **kinds).fit(*self.make(count))


def laboratory_file() -> Path | None:
    """The JSC-1 measurements, if `GLLIM_DATA_DIR` names their folder."""
    folder = os.environ.get("GLLIM_DATA_DIR")
    return Path(folder) / "JSC1_BRDF.json" if folder else None


def laboratory() -> tuple[Array, Array, Array]:
    """Geometries, reflectances and their sds: JSC-1's, or else simulated ones of its shape."""
    if path := laboratory_file():
        sample = json.loads(path.read_text())["JSC1_analogue"]
        values, sds = np.array(sample["reflectance_JSC1"]).transpose(1, 0, 2).copy()
        return np.array(sample["geometries"], float), values, sds
    grid = [(i, e, a) for i in (20, 40, 60) for e in range(5, 80, 14) for a in (0, 45, 120, 180)]
    angles = np.array(grid[:71], float)
    _, values = gllim.Hapke(angles, h_function="1981").simulate(181, noise=1e-3, seed=9)
    return angles, values, np.full_like(values, 1e-4)


def hapke_model() -> gllim.Hapke:
    """Six parameters at 71 geometries, with the H function that xllim computes."""
    return gllim.Hapke(laboratory()[0], h_function="1981")


def curves(bands: int, size: int, noise: float = 1e-2, name: str | None = None) -> Dataset:
    """Smooth curves: one bump for each parameter, which sets its height and moves it."""

    def clean(count: int, seed: int) -> tuple[Array, Array]:
        x, t = np.random.default_rng(seed + 1000).random((count, size)), np.linspace(0, 1, bands)
        y = np.zeros((count, bands))
        for i in range(size):
            value = x[:, i : i + 1]
            y += (0.5 + value) * np.exp(-0.5 * ((t - (i + value) / size) * 2.5 * size) ** 2)
        return x, y

    return Dataset(name or f"curves, D = {bands:,}, L = {size}", noise, clean)


HAPKE = Dataset("Hapke", 1e-3, lambda count, seed: hapke_model().simulate(count, seed=seed))
TEST_MODEL = Dataset(
    "TestModel", 1e-2, lambda count, seed: gllim.TestModel().simulate(count, seed=seed)
)
CURVES = curves(1000, 5)
SWAMPED = Dataset("Hapke under noise 10", 10.0, HAPKE.clean)
