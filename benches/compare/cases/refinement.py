"""Forward models, importance sampling and the start of a fit."""

import warnings
from typing import Any

import numpy as np
import xllim
from numpy.testing import assert_allclose

import gllim

from .. import peer_xllim
from ..data import HAPKE, TEST_MODEL, Array, hapke_model, laboratory
from ..harness import Case, Sides

TITLE = "Simulation, starts and refinement"
MODEL_ERROR = 1e-3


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


def start() -> Sides:
    x, y = TEST_MODEL.make(20_000)
    x_columns, y_columns = peer_xllim.columns(x), peer_xllim.columns(y)

    def peer() -> dict[str, Array]:
        model = xllim.GLLiM(50, 9, 4, "full", "diag", 0)
        model.initialize(x_columns, y_columns, 1, 1e-12, 10, 1, 1e-12, 1, 1, 0)
        names = ("Pi", "A", "B", "C", "Gamma", "Sigma")
        return {name: np.squeeze(getattr(model, f"getParam{name}")()) for name in names}

    def check(ours: gllim.GLLiM, peer: dict[str, Array]) -> None:
        theirs = gllim.GLLiM.from_parameters(**peer).log_likelihood(x, y).mean()
        assert ours.history[-1] > theirs - 0.02 * abs(theirs), (ours.history, theirs)

    return Sides(lambda: gllim.GLLiM(50, n_hidden=0, max_iter=2, tol=0).fit(x, y), peer, check)


def refinement() -> Sides:
    _, y, sd = laboratory()
    warnings.simplefilter("ignore")
    model, fitted = hapke_model(), HAPKE.fit(32_768, 50)
    posterior = fitted.invert(y, noise=sd)
    y_columns, sd_columns = peer_xllim.columns(y), peer_xllim.columns(sd)
    proposals = peer_xllim.gllim_model(fitted.parameters).inverseDensities(y_columns, sd_columns)
    peer, model_error = peer_xllim.hapke_model(), np.full(y.shape[1], MODEL_ERROR)

    def check(ours: gllim.Refined, _: object) -> None:
        # xllim's effective sample size is near 1 here, so its answers are no yardstick.
        assert ours.ess.min() >= 400

    return Sides(
        lambda: model.refine(posterior, y, noise=sd, model_error=MODEL_ERROR),
        lambda: peer.importanceSampling(
            proposals.fullGMM, y_columns, sd_columns, 1000, 50, 20, model_error, -1, 0, 1
        ),
        check,
    )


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
    Case("Starting a fit: TestModel, N = 20,000, K = 50", "xllim", 2, start),
    Case("Refining 181 laboratory rows to an ESS of 400", "xllim's IMIS", 1, refinement),
]
