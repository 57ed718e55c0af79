"""Forward models, importance sampling and the start of a fit."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import xllim
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV

import gllim

from .. import baselines, peer_xllim
from ..data import HAPKE, TEST_MODEL, Array, Dataset, curves, hapke_model, laboratory
from ..harness import Case, Sides

TITLE = "Simulation, starts and refinement"
NAMES = ("Pi", "A", "B", "C", "Gamma", "Sigma")


def simulation(ours: Any, peer: Any) -> Sides:
    def check(_: object, pairs: tuple[Array, Array]) -> None:
        assert_allclose(ours(pairs[0].T), pairs[1].T, rtol=1e-7, atol=1e-9)

    noise = np.full(peer.getDimensionY(), 1e-12)
    return Sides(
        lambda: ours.simulate(50_000, noise=noise),
        lambda: peer.genData(50_000, "sobol", noise, 1),
        check,
    )


def shkuratov() -> Sides:
    angles = laboratory()[0]
    scale, offset = np.array([1.0, 1.5, 0.8, 1.5, 1.5]), np.array([0.0, 0.0, 0.2, 0.0, 0.0])
    return simulation(
        gllim.Shkuratov(angles, scale, offset, exponent="xllim"),
        xllim.ShkuratovModel(np.array(angles), "5p", scale.copy(), offset.copy()),
    )


def start_against_xllim() -> Sides:
    x, y = TEST_MODEL.make(20_000)
    x_columns, y_columns = peer_xllim.columns(x), peer_xllim.columns(y)

    def peer() -> dict[str, Array]:
        model = xllim.GLLiM(50, 9, 4, "full", "diag", 0)
        model.initialize(x_columns, y_columns, 1, 1e-12, 10, 1, 1e-12, 1, 1, 0)
        return {name: np.squeeze(getattr(model, f"getParam{name}")()) for name in NAMES}

    def check(ours: gllim.GLLiM, peer: dict[str, Array]) -> None:
        theirs = gllim.GLLiM.from_parameters(**peer).log_likelihood(x, y).mean()
        assert ours.history[-1] > theirs - 0.02 * abs(theirs), (ours.history, theirs)

    return Sides(lambda: gllim.GLLiM(50, n_hidden=0, max_iter=2, tol=0).fit(x, y), peer, check)


def start_against_numpy(data: Dataset, count: int, k: int) -> Sides:
    """k-means on a subsample, a regression in each cluster, and one pass over all the rows."""
    # Imported late, or its loader would log into the table.
    import faiss

    x, y = data.make(count)

    def peer() -> float:
        chosen = np.random.default_rng(0).permutation(count)[: max(200 * k, 4096)]
        points = ((x[chosen] - x.mean(0)) / x.std(0)).astype(np.float32)
        clusters = faiss.Kmeans(x.shape[1], k, niter=10, min_points_per_centroid=1)
        clusters.train(points)
        labels = clusters.assign(points)[1]
        groups = np.split(chosen[np.argsort(labels)], np.cumsum(np.bincount(labels))[:-1])
        parts = []
        for group in groups:
            inputs, outputs = x[group], y[group]
            centre, level = inputs.mean(0), outputs.mean(0)
            inputs -= centre
            outputs -= level
            gamma, cross = inputs.T @ inputs / len(group), inputs.T @ outputs / len(group)
            slopes = np.linalg.solve(gamma, cross)
            sigma = np.einsum("nd,nd->d", outputs, outputs) / len(group) - (slopes * cross).sum(0)
            weight = len(group) / len(chosen)
            parts.append((weight, slopes.T, level - centre @ slopes, centre, gamma, sigma))
        p = dict(zip(NAMES, map(np.array, zip(*parts, strict=True)), strict=True))
        return baselines.em_pass(p, x, y)[0]

    def check(ours: gllim.GLLiM, theirs: float) -> None:
        assert ours.log_likelihood(x, y).mean() > theirs - 0.02 * abs(theirs)

    return Sides(lambda: gllim.GLLiM(k, n_hidden=0, max_iter=0).fit(x, y), peer, check)


def wide_fit() -> Sides:
    """Both choose their size by five-fold cross-validation. Ours also calibrates its intervals."""
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((1150, 5))
    waves = np.sin(np.outer(5 + 7 * np.arange(5), np.linspace(0, 1, 700)))
    x, y = latent[:, :2], latent @ waves + 3 * rng.standard_normal((1150, 700))
    search = GridSearchCV(PLSRegression(), {"n_components": [1, 2, 3, 4, 6, 8]})

    def check(ours: gllim.GLLiM, peer: GridSearchCV) -> None:
        guesses = ours.invert(y[150:]).mean, peer.predict(y[150:])
        our_error, their_error = (np.linalg.norm(guess - x[150:]) for guess in guesses)
        assert our_error < 1.1 * their_error

    return Sides(
        lambda: gllim.GLLiM().fit(x[:150], y[:150]), lambda: search.fit(y[:150], x[:150]), check
    )


def refinement(
    model: Any, peer: Any, fitted: gllim.GLLiM, y: Array, sd: Array, model_error: float
) -> Sides:
    warnings.simplefilter("ignore")
    posterior = fitted.invert(y, noise=sd)
    y_columns, sd_columns = peer_xllim.columns(y), peer_xllim.columns(sd)
    proposals = peer_xllim.gllim_model(fitted.parameters).inverseDensities(y_columns, sd_columns)
    model_errors = np.full(y.shape[1], model_error)

    def check(ours: gllim.Refined, _: object) -> None:
        # xllim's effective sample size is far lower, so its answers are no yardstick.
        assert ours.ess.min() >= 400

    return Sides(
        lambda: model.refine(posterior, y, noise=sd, model_error=model_error),
        lambda: peer.importanceSampling(
            proposals.fullGMM, y_columns, sd_columns, 1000, 50, 20, model_errors, -1, 0, 1
        ),
        check,
    )


def refining_the_laboratory_rows() -> Sides:
    _, y, sd = laboratory()
    return refinement(hapke_model(), peer_xllim.hapke_model(), HAPKE.fit(32_768, 50), y, sd, 1e-3)


def refining_the_test_model() -> Sides:
    y, fitted = TEST_MODEL.make(100, seed=1)[1], TEST_MODEL.fit(20_000, 50)
    sd = np.full_like(y, TEST_MODEL.noise)
    return refinement(gllim.TestModel(), xllim.TestModel(), fitted, y, sd, 1e-4)


CASES = [
    Case(
        "Simulating Hapke, N = 50,000",
        "xllim",
        8,
        lambda: simulation(hapke_model(), peer_xllim.hapke_model()),
    ),
    Case("Simulating Shkuratov, N = 50,000", "xllim", 2, shkuratov),
    Case(
        "Simulating TestModel, N = 50,000",
        "xllim",
        2,
        lambda: simulation(gllim.TestModel(), xllim.TestModel()),
    ),
    Case("Starting a fit: TestModel, N = 20,000, K = 50", "xllim", 2, start_against_xllim),
    *(
        Case(
            f"Starting a fit: {data.name}, N = {count:,}, K = {k}",
            "faiss and NumPy",
            2,
            partial(start_against_numpy, data, count, k),
        )
        for data, count, k in [
            (curves(23, 3), 20_000, 1),
            (curves(23, 3), 50_000, 500),
            (curves(2000, 4), 2000, 5),
        ]
    ),
    Case("The default fit of 150 samples of 700 bands", "scikit-learn's PLS", 2, wide_fit),
    Case(
        "Refining 181 laboratory rows to an ESS of 400",
        "xllim's IMIS",
        1,
        refining_the_laboratory_rows,
    ),
    Case(
        "Refining 100 TestModel rows to an ESS of 400", "xllim's IMIS", 2, refining_the_test_model
    ),
]
