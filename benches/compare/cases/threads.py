"""gllim on two threads beside itself on one. The answers must have the same bits."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal

import gllim
from gllim import inducing, kernels

from ..data import HAPKE, Array, hapke_model, laboratory
from ..harness import Case, Sides

TITLE = "Two threads"
Job = Callable[[], Array]


def sides(prepare: Callable[[], Job]) -> Sides:
    warnings.simplefilter("ignore")
    job = prepare()

    def on(threads: int) -> Array:
        gllim.set_threads(threads)
        return job()

    return Sides(partial(on, 2), partial(on, 1), assert_array_equal)


def fit(**settings: Any) -> Job:
    x, y = HAPKE.make(50_000)
    return lambda: gllim.GLLiM(50, **settings).fit(x, y).history


def inversion() -> Job:
    model, (_, y) = HAPKE.fit(20_000, 50, hidden=6), HAPKE.make(100_000, seed=1)
    return lambda: model.invert(y, noise=HAPKE.noise).mean


def refinement() -> Job:
    _, y, sd = laboratory()
    model, posterior = hapke_model(), HAPKE.fit(20_000, 50, hidden=6).invert(y, noise=sd)
    return lambda: model.refine(posterior, y, noise=sd, model_error=1e-3).mean


def selection(selector: Any, count: int, size: int, lengthscale: float) -> Job:
    x, kernel = np.random.default_rng(0).random((count, size)), kernels.SqExponential(lengthscale)
    targets = {"y": np.sin(5 * x.sum(1)), "noise_variance": 0.1}
    more = targets if isinstance(selector, inducing.Greedy) else {}
    return lambda: selector.select(x, kernel=kernel, **more).points


JOBS: dict[str, Callable[[], Job]] = {
    "A whole fit: Hapke, N = 50,000, K = 50": fit,
    "The same with no hidden factors": partial(fit, n_hidden=0),
    "Inversion: Hapke, n = 100,000": inversion,
    "Refining 181 laboratory rows": refinement,
    "KMeans(500), N = 100,000": partial(selection, inducing.KMeans(500), 100_000, 8, 0.5),
    "GreedyVarSelection(500), N = 100,000": partial(
        selection, inducing.GreedyVarSelection(500), 100_000, 8, 0.5
    ),
    "RpCholesky(1000), N = 100,000": partial(selection, inducing.RpCholesky(1000), 100_000, 8, 0.5),
    "Greedy(50, 50), N = 100,000": partial(selection, inducing.Greedy(50, 50), 100_000, 4, 0.3),
    "CoverTree(0.02), N = 1,000,000": partial(selection, inducing.CoverTree(0.02), 10**6, 3, 1),
    "StdDpp, N = 4,000": partial(selection, inducing.StdDpp(), 4000, 4, 0.3),
    "StdDpp that keeps half of N = 2,000": partial(selection, inducing.StdDpp(), 2000, 8, 0.2),
    "KDpp(300), N = 20,000, approximate": partial(selection, inducing.KDpp(300), 20_000, 8, 0.5),
    "KDpp(100), N = 4,000": partial(selection, inducing.KDpp(100), 4000, 4, 0.3),
}
CASES = [Case(name, "one thread", 1.7, partial(sides, job)) for name, job in JOBS.items()]
