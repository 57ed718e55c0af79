"""The time from many observations to their exact posteriors, training included."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import least_squares

import gllim

from ..data import Array
from ..harness import Case, Sides

TITLE = "Exact posteriors of many rows, for each row"
B_VALUES = np.array([0, 10, 20, 40, 80, 110, 140, 170, 200, 300, 400, 500, 600, 700, 800, 900.0])
BOUNDS = np.array([[0.5, 1.5], [0, 0.5], [0.005, 0.1], [1e-4, 3.5e-3]])
OVERFLIGHT = np.c_[np.full(11, 50.0), np.abs(np.linspace(-70, 70, 11)), [30.0] * 5 + [150.0] * 6]
# The loop's time for each row does not depend on their number.
PEER_ROWS = 300


def diffusion(x: Array) -> Array:
    """The intravoxel incoherent motion model of diffusion MRI."""
    fast, slow = np.exp(-B_VALUES * x[:, 2:3]), np.exp(-B_VALUES * x[:, 3:])
    return x[:, :1] * (x[:, 1:2] * fast + (1 - x[:, 1:2]) * slow)


def against_least_squares(
    model: Any, function: Any, bounds: Array, noise: float, rows: int
) -> Sides:
    """The peer gives only a best fit, from the middle of the bounds."""
    warnings.simplefilter("ignore")
    y = model.simulate(rows, noise=noise, design="random")[1]

    def fit(observed: Array) -> float:
        def residuals(x: Array) -> Array:
            return (function(x[None])[0] - observed) / noise

        scale = bounds[:, 1] - bounds[:, 0]
        return 2 * least_squares(residuals, bounds.mean(1), bounds=bounds.T, x_scale=scale).cost

    def check(ours: gllim.Refined, peer: list[float]) -> None:
        assert ours.ess.min() >= 400 and np.mean(ours.status == "ok") > 0.99
        assert np.median(np.abs(ours.chi2[:PEER_ROWS] - peer)) < 0.05

    return Sides(
        lambda: gllim.invert(model, y, noise=noise),
        lambda: [fit(observed) for observed in y[:PEER_ROWS]],
        check,
        rows,
        PEER_ROWS,
    )


def function_model() -> Sides:
    model = gllim.FunctionModel(diffusion, BOUNDS)
    return against_least_squares(model, diffusion, BOUNDS, 0.02, 10_000)


def built_in(make: Any) -> Sides:
    model = make()
    return against_least_squares(model, model, np.array([[0.0, 1.0]] * 4), 0.01, 20_000)


PEER = "SciPy's `least_squares`"
CASES = [
    Case("Diffusion MRI as a NumPy function, 10,000 rows", PEER, 8, function_model),
    Case(
        "Four-parameter Hapke at 11 geometries, 20,000 rows",
        PEER,
        2,
        partial(built_in, lambda: gllim.Hapke(OVERFLIGHT, parameters=4)),
    ),
    Case("TestModel, 20,000 rows", PEER, 2, partial(built_in, gllim.TestModel)),
]
