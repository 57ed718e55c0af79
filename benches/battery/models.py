"""Forward models of many kinds. Each maps (n, L) physical parameters to (n, D) values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import cos, exp, linspace, logspace, pi, sin
from numpy.typing import NDArray
from scipy.integrate import solve_ivp

from gllim.priors import LogNormal, LogUniform, Normal, Periodic

Array = NDArray[np.float64]
Function = Callable[[Array], Array]


@dataclass(frozen=True)
class Problem:
    """A model with its prior, and the sd of its noise."""

    name: str
    kind: str
    function: Function
    prior: list[Any]
    noise: float


def of_columns(formula: Callable[..., Array]) -> Function:
    """A model from a formula that takes each parameter as a column."""
    return lambda x: formula(*x.T[:, :, None])


def solved(
    rates: Callable[..., list[Array]], start: list[float], times: Array, seen: list[int]
) -> Function:
    """Some states of an ODE at these times, by SciPy's adaptive Runge–Kutta method.

    A batch is solved as one system, so its steps, and its errors, depend on the whole batch.
    """

    def function(x: Array) -> Array:
        def slopes(_: float, state: Array) -> Array:
            return np.concatenate(rates(*state.reshape(len(start), -1), *x.T))

        first = np.repeat(start, len(x)).astype(float)
        path = solve_ivp(slopes, (0, times[-1]), first, t_eval=times, rtol=1e-6, atol=1e-8).y
        return np.hstack(path.reshape(len(start), len(x), -1)[seen])

    return function


def bumps(centres: Array, width: float, bands: int) -> Array:
    """A Gaussian of this width for each centre, on bands from 0 to 1."""
    return exp(-0.5 * ((linspace(0, 1, bands) - centres[..., None]) / width) ** 2)


def ranges(x: Array) -> Array:
    """Distances from a source to receivers on a line, which cannot tell its side."""
    return np.hypot(x[:, :1] - linspace(-1, 1, 8), x[:, 1:2]) + x[:, 2:]


def orbit(period: Array, size: Array, shape: Array, phase: Array) -> Array:
    """A radial velocity to first order in the eccentricity."""
    angle = 2 * pi * NIGHTS / period + phase
    return size * (cos(angle) + shape * cos(2 * angle))


def impedance(series: Array, parallel: Array, time: Array) -> Array:
    """The real and imaginary parts of a resistor in series with a parallel RC pair."""
    value = series + parallel / (1 + 1j * logspace(-3, 3, 13) * time)
    return np.hstack([value.real, value.imag])


RNG = np.random.default_rng(7)
NIGHTS = np.sort(RNG.uniform(0, 60, 28))
DIRECTIONS = RNG.normal(size=(12, 40)) / 3
LAYERS = exp(-np.outer(linspace(0.2, 3, 8), linspace(0, 2, 20)))
DOSES = logspace(-4, 4, 17)
BLUR = bumps(linspace(0, 1, 30), 0.025, 80)
TURN = Periodic(0, 2 * pi)
T12, T20, T32 = (linspace(0, 1, count) for count in (12, 20, 32))

PROBLEMS = [
    Problem(
        "Epidemic",
        "ODE",
        solved(lambda s, i, b, g: [-b * s * i, b * s * i - g * i], [0.99, 0.01], 30 * T12[1:], [1]),
        [(0.3, 1), (0.05, 0.25)],
        0.01,
    ),
    Problem(
        "Predator and prey",
        "ODE",
        solved(
            lambda u, v, a, b, c, d: [u * (a - b * v), v * (d * u - c)],
            [2, 1],
            8 * T12[1:],
            [0, 1],
        ),
        [(0.6, 1.4)] * 4,
        0.1,
    ),
    Problem(
        "Saturable elimination",
        "ODE, ridge",
        solved(
            lambda gut, c, k, v, m: [-k * gut, k * gut - v * c / (m + c)],
            [5, 0],
            10 * T12[1:],
            [1],
        ),
        [LogNormal(0, 0.3), LogNormal(0, 0.3), LogNormal(0.7, 0.4)],
        0.05,
    ),
    Problem(
        "Damped oscillation",
        "Periodic",
        of_columns(lambda a, k, w, p: a * exp(-k * T32) * cos(w * T32 + p)),
        [(0.5, 2), (0.2, 3), (5, 60), TURN],
        0.1,
    ),
    Problem("Orbit", "Periodic", of_columns(orbit), [(2, 40), (1, 3), (0, 0.4), TURN], 0.3),
    Problem(
        "Polariser",
        "Periodic, two modes",
        of_columns(lambda a, b, p: a + b * cos(pi * T12 - p) ** 2),
        [(0, 1), (0.2, 1), TURN],
        0.03,
    ),
    Problem(
        "Thin-film fringes",
        "Many optima",
        of_columns(lambda d, r: 1 / (1 + r * sin(2 * pi * d / (0.4 + 0.4 * T32)) ** 2)),
        [(0.1, 3), (0.3, 2)],
        0.02,
    ),
    Problem("Ranging", "Two modes", ranges, [(-1, 1), (-1, 1), (0, 0.3)], 0.02),
    Problem(
        "Two lines",
        "Two modes",
        lambda x: (x[:, 2:, None] * bumps(x[:, :2], 0.06, 32)).sum(1),
        [(0.1, 0.9)] * 2 + [(0.5, 1.5)] * 2,
        0.05,
    ),
    Problem(
        "Three equal lines", "Six modes", lambda x: bumps(x, 0.07, 32).sum(1), [(0, 1)] * 3, 0.05
    ),
    Problem(
        "Two exponentials",
        "Ridge, two modes",
        of_columns(lambda a, b, k, m: a * exp(-k * T20) + b * exp(-m * T20)),
        [(0.2, 1)] * 2 + [(0.5, 15)] * 2,
        0.01,
    ),
    Problem(
        "A product",
        "Curved ridge",
        of_columns(lambda a, b, k: a * b * exp(-k * T12)),
        [(0.2, 3), (0.2, 3), (0.5, 3)],
        0.01,
    ),
    Problem(
        "Michaelis–Menten",
        "Ridge",
        of_columns(lambda v, k: v * T12[1:] / (k + T12[1:])),
        [(0.5, 10), (0.05, 10)],
        0.01,
    ),
    Problem(
        "Dose and response",
        "Six decades",
        of_columns(lambda low, high, c, n: low + (high - low) / (1 + (c / DOSES) ** n)),
        [(0, 0.3), (0.7, 1.2), LogUniform(1e-3, 1e3), (0.5, 3)],
        0.04,
    ),
    Problem(
        "Impedance",
        "Five decades",
        of_columns(impedance),
        [(0, 1), (0.5, 5), LogUniform(1e-2, 1e3)],
        0.03,
    ),
    Problem(
        "Arrhenius",
        "Eight decades, ridge",
        of_columns(lambda a, e: np.tanh(a * exp(-e / (0.8 + 0.4 * T12)))),
        [LogUniform(1, 1e8), (2, 18)],
        0.01,
    ),
    Problem(
        "Logistic, 3 decimals",
        "Rounded",
        of_columns(lambda k, r, t: np.round(k / (1 + exp(-r * (T20 - t))), 3)),
        [(0.5, 2), (4, 20), (0.2, 0.8)],
        0.01,
    ),
    Problem(
        "Broken line",
        "Kink",
        of_columns(lambda a, b, c, t: a + b * T20 + c * np.maximum(T20 - t, 0)),
        [Normal(0, 1), Normal(0, 1), Normal(0, 2), (0.1, 0.9)],
        0.05,
    ),
    Problem(
        "Spin–lattice recovery",
        "Single precision, fold",
        of_columns(lambda m, e, t: np.abs(m * (1 - e * exp(-3 * T12 / t))).astype(np.float32)),
        [(0.5, 1.5), (1.5, 2), (0.2, 2)],
        0.02,
    ),
    Problem("Sounding", "Ill-posed", lambda x: x**2 @ LAYERS, [(0, 1)] * 8, 0.05),
    Problem(
        "Saturating sensors",
        "12 parameters",
        lambda x: np.tanh(x @ DIRECTIONS),
        [(-1, 1)] * 12,
        0.05,
    ),
    Problem(
        "Deconvolution",
        "30 parameters",
        lambda x: exp(0.3 * x) @ BLUR,
        [Normal(0, 1)] * 30,
        0.05,
    ),
]
