"""The manual's three worked examples, against general samplers.

Each peer gets a vectorised log-likelihood, and runs to the effective sample size that we reach.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import emcee
import nautilus
import numpy as np
from scipy import special

import gllim

from ..data import Array
from ..harness import Case, Sides

TITLE = "Posteriors with priors and noise models"
WALKERS = 32
# nautilus's default of 2,000 live points takes several times as long.
LIVE_POINTS = 500


@dataclass(frozen=True)
class Problem:
    """`log_likelihood` takes the model's values (n, D), for the first row of `y`."""

    model: gllim.FunctionModel
    y: Array
    noise: gllim.noise.NoiseModel
    log_likelihood: Callable[[Array], Array]
    given: float | None = None


def manual() -> dict[str, Any]:
    text = (Path(__file__).parents[3] / "docs/examples.md").read_text(encoding="utf-8")
    names: dict[str, Any] = {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def mri() -> Problem:
    page = manual()
    voxels, variance = page["volume"][page["brain"]], page["rician"].sd ** 2

    def log_likelihood(f: Array) -> Array:
        y = voxels[0]
        return (np.log(special.i0e(f * y / variance)) - (f - y) ** 2 / (2 * variance)).sum(1)

    return Problem(page["tissue"], voxels, page["rician"], log_likelihood)


def spectrum() -> Problem:
    page = manual()
    y, whitening = page["spectrum"], np.linalg.inv(np.linalg.cholesky(page["covariance"])).T
    noise = gllim.noise.Correlated(page["covariance"])
    return Problem(
        page["spectrometer"], y[None], noise, lambda f: -0.5 * (((f - y) @ whitening) ** 2).sum(1)
    )


def epidemic() -> Problem:
    page = manual()
    y, noise = page["cases"], gllim.noise.Poisson()
    return Problem(page["epidemic"], y[None], noise, lambda f: np.log(f) @ y - f.sum(1), 5000)


class Counted:
    """The log-likelihood in the unit cube. The peers thus use our fast maps of the priors."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.evaluations = problem, 0
        prior = problem.model.prior.values()
        self.fixed = {at: value for at, value in enumerate(prior) if isinstance(value, float)}

    def __call__(self, unit: Array) -> Array:
        problem, x = self.problem, self.problem.model.to_physical(unit)
        self.evaluations += len(x)
        for column, value in self.fixed.items():
            x = np.insert(x, column, value, axis=1)
        given = [] if problem.given is None else [np.full((len(x), 1), problem.given)]
        with np.errstate(all="ignore"):
            values = problem.log_likelihood(np.asarray(problem.model.f(x, *given)))
        return np.where(np.isnan(values), -np.inf, values)


def with_nautilus(density: Counted, size: int, ess: float) -> tuple[Array, Array]:
    sampler = nautilus.Sampler(
        lambda u: u, density, size, n_live=LIVE_POINTS, vectorized=True, seed=0
    )
    sampler.run(n_eff=ess)
    points, log_weights, _ = sampler.posterior()
    return points, np.exp(log_weights)


def with_emcee(density: Counted, size: int, ess: float) -> tuple[Array, Array]:
    """In normal scores, from the best of 1,000 prior draws; five autocorrelation times are cut."""

    def log_posterior(z: Array) -> Array:
        return density(special.ndtr(z)) - 0.5 * (z**2).sum(1)

    draws = np.random.default_rng(0).standard_normal((1000, size))
    start = draws[np.argsort(-log_posterior(draws))[:WALKERS]]
    state = emcee.State(start, random_state=np.random.RandomState(0).get_state())
    sampler = emcee.EnsembleSampler(WALKERS, size, log_posterior, vectorize=True)
    steps = 400
    while steps > 0:
        state = sampler.run_mcmc(state, steps)
        tau = sampler.get_autocorr_time(discard=sampler.iteration // 4, tol=0).max()
        steps = int((5 + ess / WALKERS) * tau) - sampler.iteration
    points = special.ndtr(sampler.get_chain(discard=int(5 * tau), flat=True))
    return points, np.ones(len(points))


def against(make: Callable[[], Problem], sampler: Callable[..., tuple[Array, Array]]) -> Sides:
    problem = make()
    model = problem.model
    ours = partial(gllim.invert, model, problem.y, noise=problem.noise, given=problem.given)
    ess = float(np.median(ours().ess))

    def peer() -> tuple[Array, Array, int]:
        density = Counted(problem)
        points, weights = sampler(density, model.n_parameters, ess)
        return model.to_physical(points), weights, density.evaluations

    def check(result: gllim.Refined, theirs: tuple[Array, Array, int]) -> None:
        points, weights, evaluations = theirs
        mean = np.average(points, axis=0, weights=weights)
        sd = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
        assert np.all(abs(result.mean[0] - mean) < 0.25 * sd), (result.mean[0], mean, sd)
        assert np.all(abs(result.sd[0] / sd - 1) < 0.2), (result.sd[0], sd)
        spent = result.n_evaluations.mean()
        print(f"ESS {ess:.0f}: {spent:.0f} evaluations against {evaluations}", file=sys.stderr)
        assert spent <= evaluations

    return Sides(ours, peer, check, our_units=len(problem.y))


CASES = [
    Case(name, peer, 20, partial(against, make, sampler))
    for name, make in [
        ("An MRI volume with Rician noise, for each voxel", mri),
        ("A spectrum with priors and correlated noise", spectrum),
        ("An epidemic's ODE with Poisson counts", epidemic),
    ]
    for peer, sampler in [("nautilus", with_nautilus), ("emcee", with_emcee)]
]
