"""The default fit's error on varied data, beside a grid of settings, PLS and nearest neighbours.

Run `python benches/accuracy.py [--tuned] [WORD...]`. It prints the table of docs/fitting.md, or
with --tuned the same for some of the sets that the fit was developed on. Errors are root mean
squares, in units of each parameter's standard deviation. The grid's best is picked on the test
data; the peers' settings are cross-validated.

A set is skipped if it lacks a package (mlxtend, prosail, pillow) or a file in GLLIM_DATA_DIR. Those
are uci/NAME.npz (x, y and a test mask), and tables from R's pls, mlbench, MASS, modeldata and
ggplot2, each written as by `data(gasoline); write.csv(gasoline, "gasoline.csv", row.names=FALSE)`.
"""

import importlib
import itertools
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from sklearn import datasets
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import gllim

Array = NDArray[np.float64]
# x and y to train on, and x and y to test on.
Split = tuple[Array, Array, Array, Array]
Simulate = Callable[[int, np.random.Generator], tuple[Array, Array]]
DATA = Path(os.environ.get("GLLIM_DATA_DIR", "."))


def folds(y: Array, x: Array) -> list[Split]:
    x = x.reshape(len(x), -1).astype(float)
    splits = KFold(5, shuffle=True, random_state=0).split(x)
    return [(x[a], y[a], x[b], y[b]) for a, b in splits][
        : 5 if len(x) < 2000 else 2 if len(x) < 5000 else 1
    ]


def one_from_the_rest(table: Array, column: int) -> list[Split]:
    return folds(np.delete(table, column, axis=1), table[:, column])


def r_table(name: str) -> pd.DataFrame:
    return pd.read_csv(DATA / f"{name}.csv")


def from_r(name: str, *targets: int) -> list[Split]:
    table = r_table(name).select_dtypes("number").to_numpy(float)
    return folds(np.delete(table, targets, axis=1), table[:, targets])


def diamonds() -> list[Split]:
    table = pd.get_dummies(r_table("diamonds"), drop_first=True)
    prices = np.log(table.pop("price").to_numpy(float))
    return folds(table.to_numpy(float), prices)


def from_mlxtend(name: str) -> list[Split]:
    y, x = getattr(importlib.import_module("mlxtend.data"), name)()
    return folds(y[:, ~np.isnan(y).any(axis=0)].astype(float), x)


def uci(name: str) -> list[Split]:
    with np.load(DATA / "uci" / f"{name}.npz") as file:
        y, x, test = file["x"].astype(float), file["y"].astype(float).reshape(-1, 1), file["test"]
    return [(x[~test], y[~test], x[test], y[test])]


def simulated(simulate: Simulate, count: int) -> list[Split]:
    rngs = map(np.random.default_rng, range(4 if count < 1000 else 1))
    return [(*simulate(count, rng), *simulate(1000, rng)) for rng in rngs]


def mixtures(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Absorption spectra of three wanted and three unwanted compounds, with a drifting baseline."""
    fixed, t = np.random.default_rng(7), np.linspace(0, 1, 300)
    centres, widths = fixed.random((6, 4, 1)), fixed.uniform(0.02, 0.1, (6, 4, 1))
    amounts = rng.random((count, 6))
    y = amounts @ np.exp(-0.5 * ((t - centres) / widths) ** 2).sum(1)
    y = y * rng.normal(1, 0.05, (count, 1)) + rng.normal(0, 0.1, (count, 2)) @ [t**0, t]
    return amounts[:, :3], y + rng.normal(0, 0.01, y.shape)


def stars(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A continuum with lines, whose depths, widths and places follow four parameters."""
    fixed, t, x = np.random.default_rng(8), np.linspace(0, 1, 200), rng.random((count, 4))
    y = (1 + t) ** (2 * x[:, :1] - 1)
    for centre, strength, slope in fixed.random((15, 3)):
        depth = strength * (0.2 + x[:, 1:2]) * np.exp((2 * slope - 1) * x[:, :1])
        shape = np.exp(-0.5 * ((t - centre - 0.03 * x[:, 2:3]) / (0.005 + 0.01 * x[:, 3:])) ** 2)
        y = y * np.exp(-depth * shape)
    return x, y + rng.normal(0, 0.02, y.shape)


def rings(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Photon counts in 24 x 24 images of a ring, with its place and radius."""
    x, (u, v) = rng.random((count, 3)), np.mgrid[-1:1:24j, -1:1:24j].reshape(2, -1)
    radius = np.hypot(u - 0.6 * (x[:, :1] - 0.5), v - 0.6 * (x[:, 1:2] - 0.5))
    rate = 2 + 30 * np.exp(-0.5 * ((radius - 0.3 - 0.3 * x[:, 2:]) / 0.08) ** 2)
    return x, rng.poisson(rate).astype(float)


def friedman(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    y, x = datasets.make_friedman1(count, noise=0.5, random_state=rng.integers(1 << 30))
    return x[:, None], y


def hapke(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    angles = list(itertools.product((20.0, 55.0), (10.0, 30.0, 50.0, 70.0), (20.0, 160.0)))
    model = gllim.Hapke(angles, parameters=4)
    return model.simulate(count, noise=0.003, design="random", seed=int(rng.integers(1 << 30)))


def canopies(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """PROSAIL's reflectance, for chlorophyll, water, dry matter and leaf area. Four more vary."""
    run, u = importlib.import_module("prosail").run_prosail, rng.random((count, 8))
    low, high = [10, 0.003, 0.002, 0.3, 1.2, 30, 0.5, 0], [80, 0.04, 0.02, 6, 2.2, 70, 1.5, 1]
    y = np.array(
        [
            run(n, cab, 8, 0, cw, cm, lai, angle, 0.05, 30, 10, 0, rsoil=soil, psoil=dry)[::20]
            for cab, cw, cm, lai, n, angle, soil, dry in low + u * np.subtract(high, low)
        ]
    )
    return u[:, :4], y + rng.normal(0, 0.005, y.shape)


def diffusion(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The two-compartment signal of diffusion MRI, with Rician noise."""
    x, b = rng.random((count, 4)), np.r_[0, np.geomspace(10, 1000, 15)]
    size, share, fast, slow = ([0.5, 0, 0.005, 1e-4] + x * [1, 0.5, 0.095, 3.4e-3]).T[..., None]
    y = size * (share * np.exp(-b * fast) + (1 - share) * np.exp(-b * slow))
    return x, np.hypot(y + rng.normal(0, 0.01, y.shape), rng.normal(0, 0.01, y.shape))


def patches(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A 20 x 20 view of scikit-learn's photograph of China, turned and shifted."""
    photo = ndimage.gaussian_filter(datasets.load_sample_image("china.jpg").mean(2) / 255, 3)
    x, (u, v) = rng.random((count, 3)), np.mgrid[-50:50:20j, -50:50:20j].reshape(2, -1)
    turned = (u + 1j * v) * np.exp(1j * x[:, :1]) + 200 + 200j + 30 * (x[:, 1:2] + 1j * x[:, 2:])
    y = ndimage.map_coordinates(photo, [turned.real, turned.imag], order=1)
    return x, y + rng.normal(0, 0.02, y.shape)


def galaxies(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sersic profiles: flux, size, index and flattening, at an unknown angle."""
    x, (u, v) = rng.random((count, 4)), np.mgrid[-1:1:16j, -1:1:16j].reshape(2, -1)
    turned = (u + 1j * v) * np.exp(1j * rng.uniform(0, np.pi, (count, 1)))
    radius = np.hypot(turned.real, turned.imag / (0.4 + 0.6 * x[:, 3:])) / (0.2 + 0.4 * x[:, 1:2])
    index = 0.7 + 2 * x[:, 2:3]
    y = np.exp(-(2 * index - 1 / 3) * radius ** (1 / index))
    y *= (1 + x[:, :1]) / y.sum(1, keepdims=True)
    return x, y + rng.normal(0, 0.001, y.shape)


def double_stars(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A blurred star and its companion's distance, angle and brightness."""
    x, (u, v) = rng.random((count, 3)), np.mgrid[-1:1:12j, -1:1:12j].reshape(2, -1)
    companion = (0.2 + 0.4 * x[:, :1]) * np.exp(1.5j * x[:, 1:2])
    y, other = (np.exp(-0.5 * abs((u + 1j * v - at) / 0.25) ** 2) for at in (0, companion))
    y = y + (0.3 + 0.7 * x[:, 2:]) * other
    return x, y + rng.normal(0, 0.03, y.shape)


Sets = dict[str, Callable[[], list[Split]]]
# These were listed before any was run, and nothing was tuned on them. Keep it so.
UNSEEN: Sets = {
    "Gasoline spectra: octane": partial(from_r, "gasoline", 0),
    "Landsat: a pixel from its neighbours": partial(from_r, "Satellite", 16, 17, 18, 19),
    "Canopy spectra, simulated": partial(simulated, canopies, 2000),
    "Diffusion MRI, simulated": partial(simulated, diffusion, 50_000),
    "MNIST: the digit": partial(from_mlxtend, "mnist_data"),
    "Views of a photograph, simulated": partial(simulated, patches, 600),
    "Galaxy images, simulated": partial(simulated, galaxies, 1000),
    "Double star images, simulated": partial(simulated, double_stars, 50),
    "Boston housing": partial(from_r, "Boston", 13),
    "Concrete strength": partial(from_r, "concrete", 8),
    "Auto MPG": partial(from_mlxtend, "autompg_data"),
    "Diamonds: log price": diamonds,
}
TUNED: Sets = {
    "Tecator meat spectra": partial(from_r, "meats", 100, 101, 102),
    "Mixture spectra, simulated": partial(simulated, mixtures, 50),
    "Stellar spectra, simulated": partial(simulated, stars, 1500),
    "Hapke, simulated": partial(simulated, hapke, 50_000),
    "Digits": lambda: folds(*datasets.load_digits(return_X_y=True)),
    "Ring images, simulated": partial(simulated, rings, 400),
    "Diabetes": lambda: folds(*datasets.load_diabetes(return_X_y=True)),
    "Wine: alcohol": lambda: one_from_the_rest(datasets.load_wine().data, 0),
    "Breast cancer: mean texture": lambda: one_from_the_rest(datasets.load_breast_cancer().data, 1),
    "Friedman 1, simulated": partial(simulated, friedman, 2000),
    "Elevators": partial(uci, "elevators"),
    "Kin40k": partial(uci, "kin40k"),
}


def error(splits: list[Split], predict: Callable[[Array, Array, Array], Array]) -> float:
    squares = [
        ((predict(x, y, new_y).reshape(new_x.shape) - new_x) / x.std(0)) ** 2
        for x, y, new_x, new_y in splits
    ]
    return float(np.sqrt(np.concatenate(squares).mean()))


def by_gllim(x: Array, y: Array, new_y: Array, **settings: object) -> Array:
    return gllim.GLLiM(**settings).fit(x, y).invert(new_y).mean  # type: ignore[arg-type]


def grid(count: int, parameters: int, bands: int) -> Iterator[dict[str, object]]:
    for k, hidden, sigma in itertools.product((1, 4, 16, 64, 256), (0, 3, 10, 30), ("diag", "iso")):
        if hidden < bands and k * (parameters + hidden + 4) <= count:
            yield {"n_components": k, "n_hidden": hidden, "sigma": sigma, "max_iter": 20}


def by_peer(name: str, x: Array, y: Array, new_y: Array) -> Array:
    if name == "PLS":
        most = min(y.shape[1], len(y) // 2)
        counts = [n for n in (1, 2, 3, 4, 6, 8, 10, 12, 15, 20) if n < most] + [min(most, 30)]
        model, choices = PLSRegression(scale=False), {"model__n_components": counts}
    else:
        model = KNeighborsRegressor(weights="distance", algorithm="brute")
        choices = {"model__n_neighbors": [1, 3, 5, 10, 20]}
    pipeline = Pipeline([("scale", "passthrough"), ("model", model)])
    choices["scale"] = ["passthrough", StandardScaler()]  # type: ignore[list-item]
    search = GridSearchCV(pipeline, choices, cv=KFold(5), scoring="neg_mean_squared_error")
    chosen = search.fit(y[:4000], (x / x.std(0))[:4000]).best_estimator_
    return chosen.fit(y, x / x.std(0)).predict(new_y).reshape(-1, x.shape[1]) * x.std(0)


def default_fit(splits: list[Split]) -> tuple[float, float, float]:
    """Its error, the coverage of its 90% intervals, and the seconds of one fit."""
    covered, seconds = [], []
    truths = iter(split[2] for split in splits)

    def predict(x: Array, y: Array, new_y: Array) -> Array:
        start = time.process_time()
        model = gllim.GLLiM().fit(x, y)
        seconds.append(time.process_time() - start)
        posterior, truth = model.invert(new_y), next(truths)
        covered.append((posterior.quantile(0.05) <= truth) & (truth <= posterior.quantile(0.95)))
        return posterior.mean

    return error(splits, predict), float(np.concatenate(covered).mean()), float(np.mean(seconds))


def main() -> None:
    warnings.simplefilter("ignore")
    gllim.set_threads(1)
    print("| Data | N × D → L | Default | Covers | Fit | Grid's best | PLS | Neighbours |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    words = [word.lower() for word in sys.argv[1:] if word != "--tuned"]
    for name, load in (TUNED if "--tuned" in sys.argv else UNSEEN).items():
        if words and not any(word in name.lower() for word in words):
            continue
        try:
            splits = load()
        except (FileNotFoundError, ImportError) as missing:
            print(f"| {name} | skipped: {missing} |")
            continue
        (count, parameters), bands = splits[0][0].shape, splits[0][1].shape[1]
        ours, coverage, seconds = default_fit(splits)
        settings = grid(count, parameters, bands)
        others = [min(error(splits, partial(by_gllim, **each)) for each in settings)]
        others += [error(splits, partial(by_peer, peer)) for peer in ("PLS", "neighbours")]
        figures = f"{ours:.3f} | {coverage:.0%} | {seconds:.1f} s | " + " | ".join(
            f"{e:.3f}" for e in others
        )
        print(f"| {name} | {count:,} × {bands} → {parameters} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
