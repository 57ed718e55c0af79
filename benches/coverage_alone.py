"""How far GLLiM alone can be trusted on observations with more noise than it was trained on."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

import gllim

Array = NDArray[np.float64]
Model = Callable[[Array], Array]
SEEDS = 5


def grid(bands: int) -> Array:
    return np.linspace(0, 1, bands)


def ringing(x: Array) -> Array:
    return np.exp(-(0.5 + 2 * x[:, :1]) * grid(32)) * np.cos(
        (5 + 4 * x[:, 1:2]) * grid(32) + x[:, 2:]
    )


def growth(x: Array) -> Array:
    return (1 + x[:, :1]) / (1 + np.exp((5 + 10 * x[:, 1:2]) * (0.3 + 0.4 * x[:, 2:] - grid(14))))


def absorption(x: Array) -> Array:
    line = x[:, 2:3] / (1 + ((grid(100) - 0.35 - 0.3 * x[:, 3:]) / 0.1) ** 2)
    return (1 + x[:, :1] + x[:, 1:2] * grid(100)) * np.exp(-0.3 - line)


def saturation(x: Array) -> Array:
    return (1 + x[:, :1]) * (0.1 + grid(6)) / (0.2 + x[:, 1:] + grid(6))


MODELS: list[tuple[Model, int]] = [(absorption, 4), (ringing, 3), (growth, 3), (saturation, 2)]
# The sizes of the batches, and K.
FITS: list[tuple[list[int], int | str]] = [
    ([10], "auto"),
    ([30], "auto"),
    ([100], "auto"),
    ([300], 20),
    ([10_000], 10),
    ([300] + [10] * 70, 20),
]


def pairs(
    model: Model, shape: tuple[int, int], noise: float, seed: list[int]
) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    x = rng.random(shape)
    return x, rng.normal(model(x), noise)


def cell(model: Model, width: int, batches: list[int], components: int | str) -> str:
    """The coverage on clean rows; the share of noisier rows that are `ok`, and their coverage."""
    counts = np.zeros((2, 2))
    for seed in range(SEEDS):
        g = gllim.GLLiM(components, seed=seed)
        for step, count in enumerate(batches):
            g.partial_fit(*pairs(model, (count, width), 0.01, [seed, 0, step]))
        for total, noise in zip(counts, (0.01, 0.03), strict=True):
            x, y = pairs(model, (1000, width), noise, [seed, 1])
            found = g.invert(y)
            inside = (found.quantile(0.05) <= x) & (x <= found.quantile(0.95))
            total += np.sum(found.status == "ok"), inside[found.status == "ok"].sum() / width
    (clean, covered), (ok, noisier) = counts
    among = f"{noisier / ok:.0%}" if ok >= 100 else "–"
    return f"{covered / clean:.0%}; {among} of {ok / (1000 * SEEDS):.0%}"


def main() -> None:
    warnings.simplefilter("ignore", gllim.GllimWarning)
    for model, width in MODELS:
        cells = " | ".join(cell(model, width, *fit) for fit in FITS)
        print(f"| {model.__name__}, {model(np.zeros((1, width))).size} → {width} | {cells} |")


if __name__ == "__main__":
    main()
