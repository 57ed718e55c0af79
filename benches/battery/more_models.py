"""A second set of models, from other fields."""

import numpy as np
from numpy import cos, exp, linspace, log, logspace, pi, sin, sqrt
from scipy.special import erf, erfc, exp1, j1, voigt_profile

from gllim.priors import LogNormal, LogUniform, Normal

from .models import T12, T20, T32, TURN, Array, Problem, bumps, of_columns, solved

RNG = np.random.default_rng(23)
STATIONS = RNG.uniform(-1, 1, (2, 9))
BASELINES = RNG.normal(0, 1.2, (2, 12))
HOURS = np.sort(RNG.uniform(0, 72, 36))
RAYS = RNG.random((16, 40)) * (RNG.random((16, 40)) < 0.3)
FIBRES = RNG.normal(size=(3, 24))
FIBRES /= np.linalg.norm(FIBRES, axis=0)
PROFILE = linspace(-2, 2, 21)


def arrivals(east: Array, north: Array, depth: Array, origin: Array) -> Array:
    """The times at which a wave from below reaches stations on the surface."""
    return origin + sqrt((east - STATIONS[0]) ** 2 + (north - STATIONS[1]) ** 2 + depth**2)


def visibilities(east: Array, north: Array, ratio: Array) -> Array:
    """The squared visibilities of a binary star, which cannot tell it from its mirror image."""
    phase = 2 * pi * (east * BASELINES[0] + north * BASELINES[1])
    return (1 + ratio**2 + 2 * ratio * cos(phase)) / (1 + ratio) ** 2


def magnification(impact: Array, peak: Array, duration: Array, blend: Array) -> Array:
    """The light curve of a star behind a point lens."""
    square = impact**2 + ((T32 - peak) / duration) ** 2
    return 1 - blend + blend * (square + 2) / sqrt(square * (square + 4))


def ball_and_stick(azimuth: Array, tilt: Array, share: Array, rate: Array) -> Array:
    """A diffusion signal with one fibre."""
    along = sin(tilt) * (cos(azimuth) * FIBRES[0] + sin(azimuth) * FIBRES[1])
    along += cos(tilt) * FIBRES[2]
    return (1 - share) * exp(-rate) + share * exp(-rate * along**2)


def spheres(radius: Array, scale: Array, background: Array) -> Array:
    """The log of the intensity that equal spheres scatter."""
    angle = radius * (0.05 + T32)
    return log(scale * (3 * (sin(angle) - angle * cos(angle)) / angle**3) ** 2 + background)


MORE_PROBLEMS = [
    Problem(
        "Nerve impulse",
        "ODE",
        solved(
            lambda v, w, a, b, c: [c * (v - v**3 / 3 + w), (a - v - b * w) / c],
            [-1, 1],
            12 * T20[1:],
            [0],
        ),
        [(0, 0.5), (0, 0.6), (1.5, 3.5)],
        0.15,
    ),
    Problem(
        "Consecutive reactions",
        "ODE, two modes",
        solved(lambda a, b, k, m, g: [-k * a, g * k * a - m * b], [1, 0], 6 * T12[1:], [1]),
        [LogUniform(0.2, 3), LogUniform(0.2, 3), (0.3, 3)],
        0.02,
    ),
    Problem(
        "Pendulum",
        "ODE, periodic",
        solved(lambda p, v, g, d: [v, -g * sin(p) - d * v], [2, 0], 8 * T20[1:], [0]),
        [(1, 16), (0.05, 0.8)],
        0.1,
    ),
    Problem(
        "Microbial growth",
        "ODE, ridge",
        solved(
            lambda x, s, m, k, c: [m * x * s / (k + abs(s)), -c * m * x * s / (k + abs(s))],
            [0.05, 2],
            12 * T12[1:],
            [0],
        ),
        [(0.4, 1.2), (0.2, 2), (1, 3)],
        0.02,
    ),
    Problem(
        "Tide",
        "Periodic",
        of_columns(lambda a, b, t, p: a + b * cos(2 * pi * HOURS / t + p)),
        [Normal(0, 1), (0.4, 1.5), (6, 30), TURN],
        0.2,
    ),
    Problem(
        "Chirp",
        "Many optima",
        of_columns(lambda f, r, p: sin(2 * pi * (f * T32 + r * T32**2) + p)),
        [(1, 5), (0, 4), TURN],
        0.25,
    ),
    Problem(
        "Binary star",
        "Many optima, two modes",
        of_columns(visibilities),
        [(-1, 1), (-1, 1), (0.1, 0.9)],
        0.03,
    ),
    Problem(
        "Fibre direction",
        "Periodic, two modes",
        of_columns(ball_and_stick),
        [TURN, (0, pi), (0.2, 0.9), (0.8, 2.5)],
        0.03,
    ),
    Problem(
        "Small-angle scattering",
        "Many optima, three decades",
        of_columns(spheres),
        [(3, 25), LogNormal(0, 0.5), LogUniform(1e-5, 1e-2)],
        0.15,
    ),
    Problem(
        "Diffraction",
        "Side lobes",
        of_columns(lambda a, c, w: a * (2 * j1(w * (T32 - c)) / (w * (T32 - c))) ** 2),
        [(0.5, 2), (0.11, 0.88), (10, 50)],
        0.03,
    ),
    Problem(
        "Earthquake",
        "Ridge, bound",
        of_columns(arrivals),
        [(-1.5, 1.5), (-1.5, 1.5), (0, 1), (0, 1)],
        0.02,
    ),
    Problem(
        "Microlensing",
        "Curved ridge",
        of_columns(magnification),
        [(0.1, 1), (0.3, 0.7), (0.05, 0.3), (0.2, 1)],
        0.03,
    ),
    Problem(
        "Buried mass",
        "Ridge",
        of_columns(lambda m, c, z, b: b + m * z / ((PROFILE - c) ** 2 + z**2) ** 1.5),
        [(0.2, 2), (-1, 1), (0.5, 2), Normal(0, 0.1)],
        0.02,
    ),
    Problem(
        "Pumping test",
        "Four decades",
        of_columns(lambda t, s: exp1(s / (4 * t * logspace(-3, 1, 14))) / t),
        [LogUniform(0.5, 10), LogUniform(1e-5, 0.1)],
        0.05,
    ),
    Problem(
        "Tracer front",
        "Three decades",
        of_columns(lambda c, v, d: c * erfc((1 - v * T20[1:]) / sqrt(4 * d * T20[1:])) / 2),
        [(0.7, 1.3), (1.2, 5), LogUniform(1e-3, 1)],
        0.02,
    ),
    Problem(
        "Voigt line",
        "Ridge, bound",
        of_columns(lambda a, c, s, g, b: b + a * voigt_profile(T32 - c, s, g)),
        [(0.1, 0.4), (0.35, 0.65), (0.02, 0.08), (0, 0.08), (0, 0.2)],
        0.04,
    ),
    Problem(
        "Transit",
        "Kinks",
        of_columns(lambda d, c, w, i: 1 - d * np.clip((w - abs(T32 - c)) / i, 0, 1)),
        [(0.01, 0.03), (0.35, 0.65), (0.12, 0.3), (0.03, 0.12)],
        0.0015,
    ),
    Problem(
        "Knife edge, 2 decimals",
        "Rounded",
        of_columns(lambda a, c, w: np.round(a * (1 + erf((T20 - c) / w)), 2)),
        [(0.5, 2), (0.25, 0.75), (0.05, 0.3)],
        0.04,
    ),
    Problem("Tomography", "16 parameters", lambda x: 1 / x @ RAYS, [(1, 2)] * 16, 0.03),
    Problem(
        "Absorbers",
        "24 parameters",
        lambda x: exp(-x @ bumps(linspace(0, 1, 24), 0.025, 72)),
        [LogNormal(-1, 0.5)] * 24,
        0.01,
    ),
]
