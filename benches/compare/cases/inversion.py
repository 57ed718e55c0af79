"""Conditional densities of a model fitted to 20,000 samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from .. import baselines, peer_xllim
from ..data import CURVES, HAPKE, TEST_MODEL, Array, Dataset, curves
from ..harness import Case, Sides

TITLE = "Inversion and prediction"
TRAINING = 20_000


def moments(
    noise: str, data: Dataset, count: int, k: int, hidden: int, sigma: str = "diag"
) -> Sides:
    model, (_, y) = data.fit(TRAINING, k, hidden, sigma=sigma), data.make(count, seed=1)
    p, rng = model.parameters, np.random.default_rng(2)
    size = p["A"].shape[2] - hidden
    sd = data.noise * rng.uniform(0.5, 2, y.shape[1] if noise == "shared" else y.shape)
    baseline = baselines.invert_shared if noise == "shared" else baselines.invert_each
    if sigma == "full":
        baseline = baselines.invert_shared_full if noise == "shared" else baselines.invert_each_full
    ours_y, peer_sd = y, sd
    if noise == "missing":
        # The baseline knows no gaps, but an enormous error bar comes to the same.
        gaps = rng.random(y.shape) < 0.1
        ours_y, peer_sd = np.where(gaps, np.nan, y), np.where(gaps, 1e6, sd)

    def ours() -> tuple[Array, Array]:
        posterior = model.invert(ours_y, noise=sd)
        return posterior.mean, posterior.cov

    def check(ours: tuple[Array, Array], peer: tuple[Array, Array]) -> None:
        # With hidden factors, the baseline's own cancellation reaches 3e-5.
        tolerance = 1e-4 if hidden else 1e-6
        assert_allclose(ours[0], peer[0][:, :size], atol=tolerance)
        assert_allclose(ours[1], peer[1][:, :size, :size], atol=tolerance)

    return Sides(ours, lambda: baseline(p, y, peer_sd), check)


def merging(data: Dataset, count: int, k: int, _: int) -> Sides:
    model, (_, y) = data.fit(TRAINING, k), data.make(count, seed=1)
    peer, y_columns = peer_xllim.gllim_model(model.parameters), peer_xllim.columns(y)

    def ours() -> tuple[Array, Array, Array]:
        merged = model.invert(y).merge(2)
        return merged.weights, merged.means, merged.covs

    def check(ours: tuple[Array, Array, Array], peer: Any) -> None:
        assert_allclose(ours[0], -np.sort(-peer.mergedGMM.weights), atol=1e-6)

    no_noise = np.zeros(y.shape[1])
    return Sides(ours, lambda: peer.inverseDensities(y_columns, no_noise, 2, 1e-10, 0), check)


def forward(member: str, data: Dataset, count: int, k: int, _: int) -> Sides:
    model, (x, _) = data.fit(TRAINING, k), data.make(count, seed=1)
    members: dict[str, Callable[..., Array]] = {
        "mean": baselines.forward,
        "sd": partial(baselines.forward, sd=True),
        "cov": baselines.forward_covariance,
    }
    return Sides(
        lambda: getattr(model.forward(x), member),
        partial(members[member], model.parameters, x),
        partial(assert_allclose, atol=1e-8),
    )


def log_density(data: Dataset, count: int, k: int, _: int) -> Sides:
    model, y = data.fit(TRAINING, k), data.make(count, seed=1)[1]
    sd = np.full(y.shape[1], data.noise)
    posterior = model.invert(y, noise=sd)
    x = posterior.sample(1)[:, 0]
    return Sides(
        lambda: posterior.log_prob(x),
        partial(baselines.log_density, model.parameters, x, y, sd),
        partial(assert_allclose, atol=1e-5),
    )


def mixtures(data: Dataset, count: int, k: int) -> tuple[Any, tuple[Array, Array, Array]]:
    """A posterior, and its components laid out for the baselines."""
    posterior = data.fit(TRAINING, k).invert(data.make(count, seed=1)[1])
    covs = posterior.covs
    return posterior, (posterior.weights, posterior.means, covs[0] if covs.ndim == 4 else covs)


def quantiles(data: Dataset, count: int, k: int, _: int) -> Sides:
    posterior, parts = mixtures(data, count, k)
    return Sides(
        lambda: posterior.quantile(0.05),
        lambda: baselines.quantile(*parts, 0.05),
        partial(assert_allclose, atol=1e-4),
    )


def draws(data: Dataset, count: int, k: int, _: int) -> Sides:
    posterior, parts = mixtures(data, count, k)

    def check(*samples: Array) -> None:
        for sample in samples:
            errors = (sample.mean(1) - posterior.mean) / posterior.sd
            assert_allclose(np.sqrt(100 * np.mean(errors**2)), 1, atol=0.1)

    return Sides(lambda: posterior.sample(100), lambda: baselines.draw(*parts, 100), check)


JOBS: dict[str, Callable[[Dataset, int, int, int], Sides]] = {
    "Shared noise": partial(moments, "shared"),
    "Own noise": partial(moments, "own"),
    "Own noise, 10% missing": partial(moments, "missing"),
    "Shared noise, full Σ": partial(moments, "shared", sigma="full"),
    "Own noise, full Σ": partial(moments, "own", sigma="full"),
    "Merged to 2": merging,
    "Forward mean": partial(forward, "mean"),
    "Forward sd": partial(forward, "sd"),
    "Forward covariance": partial(forward, "cov"),
    "Log density": log_density,
    "A quantile": quantiles,
    "100 draws each": draws,
}


def case(
    job: str, data: Dataset, count: int, at_least: float = 2, k: int = 50, hidden: int = 0
) -> Case:
    name = f"{job}: {data.name}, n = {count:,}" + (f", K = {k}" if k != 50 else "")
    name += f", {hidden} hidden factors" if hidden else ""
    peer = "xllim" if JOBS[job] is merging else "NumPy"
    return Case(name, peer, at_least, partial(JOBS[job], data, count, k, hidden))


CASES = [
    case("Shared noise", HAPKE, 20_000, 3),
    case("Shared noise", HAPKE, 20_000, 3, hidden=6),
    case("Shared noise", HAPKE, 1),
    case("Shared noise", TEST_MODEL, 20_000),
    case("Shared noise", CURVES, 5000),
    case("Shared noise", curves(2, 1), 1_000_000, k=10),
    case("Shared noise", curves(23, 3), 20_000, k=1),
    case("Shared noise", curves(23, 3), 10_000, k=500),
    case("Shared noise", curves(133, 20), 5000, k=20),
    case("Shared noise", curves(2000, 4), 2000, k=5, hidden=10),
    case("Own noise", HAPKE, 5000, 8),
    case("Own noise", HAPKE, 2000, 8, hidden=6),
    case("Own noise", HAPKE, 1),
    case("Own noise", TEST_MODEL, 5000, 4),
    case("Own noise", CURVES, 1000, 4),
    case("Own noise", curves(2, 1), 100_000, 4, k=10),
    case("Own noise", curves(133, 20), 1000, 4, k=20),
    case("Own noise, 10% missing", HAPKE, 5000, 4),
    case("Shared noise, full Σ", HAPKE, 5000),
    case("Shared noise, full Σ", TEST_MODEL, 20_000),
    case("Own noise, full Σ", HAPKE, 200),
    case("Own noise, full Σ", TEST_MODEL, 2000),
    case("Own noise, full Σ", HAPKE, 1),
    case("Own noise, full Σ", curves(133, 8), 64, k=5),
    case("Merged to 2", TEST_MODEL, 1000, 40),
    case("Merged to 2", TEST_MODEL, 5, 5),
    case("Forward mean", HAPKE, 20_000),
    case("Forward mean", curves(2000, 4), 2000, k=5),
    case("Forward mean", CURVES, 2000),
    case("Forward sd", HAPKE, 20_000),
    case("Forward covariance", HAPKE, 500),
    case("Log density", HAPKE, 5000),
    case("A quantile", HAPKE, 5000),
    case("100 draws each", HAPKE, 5000),
]
