"""One EM iteration, from the same fitted parameters. The NumPy baseline has no M step."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

import gllim

from .. import baselines, peer_xllim
from ..data import CURVES, HAPKE, SWAMPED, TEST_MODEL, Array, Dataset, Parameters, curves
from ..harness import Case, Sides

TITLE = "EM, per iteration"
ITERATIONS = 20


def iterate(p: Parameters, x: Array, y: Array, hidden: int = 0) -> gllim.GLLiM:
    model = gllim.GLLiM.from_parameters(**p, n_hidden=hidden)
    return model.resume(x, y, max_iter=ITERATIONS, tol=0)


def against_numpy(data: Dataset, count: int, k: int, hidden: int, gamma: str, sigma: str) -> Sides:
    (x, y), model = data.make(count), data.fit(count, k, hidden, gamma=gamma, sigma=sigma)
    p, likelihood = model.parameters, model.log_likelihood(x, y).mean()
    k, bands, size = p["A"].shape
    dense = dict(p, Sigma=p["Sigma"].reshape(k, -1) * np.ones(bands))
    if gamma != "full":
        dense["Gamma"] = p["Gamma"].reshape(k, -1, 1) * np.eye(size)
    return Sides(
        lambda: iterate(p, x, y, hidden),
        lambda: baselines.em_pass(dense, x, y, hidden),
        lambda _, peer: assert_allclose(peer[0], likelihood, rtol=1e-6),
        our_units=ITERATIONS,
    )


def against_xllim(data: Dataset, count: int) -> Sides:
    (x, y), p = data.make(count), data.fit(count, 50).parameters
    x_columns, y_columns = peer_xllim.columns(x), peer_xllim.columns(y)
    one_step = (
        gllim.GLLiM.from_parameters(**p, n_hidden=0).resume(x, y, max_iter=1, tol=0).parameters
    )

    def peer() -> Array:
        model = peer_xllim.gllim_model(p)
        model.train(x_columns, y_columns, 1, 0.0, 1e-12, 0)
        return model.getParamC()

    return Sides(
        lambda: iterate(p, x, y),
        peer,
        lambda _, centres: assert_allclose(centres, one_step["C"], atol=1e-8),
        our_units=ITERATIONS,
    )


def against_scikit_learn(data: Dataset, count: int) -> Sides:
    (x, y), p = data.make(count), data.fit(count, 50, sigma="full").parameters
    cross = p["A"] @ p["Gamma"]
    covs = np.block([[p["Gamma"], cross.mT], [cross, p["Sigma"] + cross @ p["A"].mT]])
    means = np.c_[p["C"], (p["A"] @ p["C"][:, :, None])[:, :, 0] + p["B"]]
    joint, likelihood = (
        np.c_[x, y],
        gllim.GLLiM.from_parameters(**p, n_hidden=0).log_likelihood(x, y).mean(),
    )
    mixture = GaussianMixture(len(means), reg_covar=0)
    mixture.weights_, mixture.means_ = p["Pi"], means
    mixture.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covs)).mT

    def peer() -> float:
        # Its two steps alone: `fit` would add a start and a last E step to its time.
        start = GaussianMixture(len(means))
        vars(start).update(vars(mixture), reg_covar=1e-12)
        before, log_responsibilities = start._e_step(joint)
        start._m_step(joint, log_responsibilities)
        return float(before)

    return Sides(
        lambda: iterate(p, x, y),
        peer,
        lambda _, before: assert_allclose(before, likelihood, rtol=1e-6),
        our_units=ITERATIONS,
    )


def numpy_case(
    data: Dataset,
    count: int,
    at_least: float = 2,
    k: int = 50,
    hidden: int = 0,
    gamma: str = "full",
    sigma: str = "diag",
) -> Case:
    name = f"{data.name}, N = {count:,}" + (f", K = {k}" if k != 50 else "")
    name += f", {hidden} hidden factors" if hidden else ""
    name += f", {gamma}/{sigma}" if (gamma, sigma) != ("full", "diag") else ""
    return Case(
        name, "NumPy", at_least, partial(against_numpy, data, count, k, hidden, gamma, sigma)
    )


CASES = [
    numpy_case(HAPKE, 50_000, 6),
    numpy_case(HAPKE, 50_000, 5, hidden=6),
    numpy_case(TEST_MODEL, 50_000, 3),
    numpy_case(CURVES, 20_000, 5),
    numpy_case(SWAMPED, 50_000, 1),
    Case("Hapke, N = 50,000", "xllim", 150, partial(against_xllim, HAPKE, 50_000)),
    *(
        Case(
            f"{data.name}, N = {count:,}, full/full",
            "scikit-learn",
            10,
            partial(against_scikit_learn, data, count),
        )
        for data, count in [(TEST_MODEL, 50_000), (HAPKE, 20_000)]
    ),
    numpy_case(curves(23, 3), 100, k=3),
    numpy_case(curves(2, 1), 1_000_000, k=10),
    numpy_case(curves(2, 2), 20_000, k=200),
    numpy_case(curves(23, 3), 20_000, k=1),
    numpy_case(curves(23, 3), 100_000, k=500),
    numpy_case(curves(133, 20), 20_000, k=20),
    numpy_case(curves(133, 8), 20_000, k=20, hidden=3),
    numpy_case(curves(2000, 4), 2000, k=5, hidden=10),
    numpy_case(curves(23, 3), 20_000, k=20, gamma="diag", sigma="iso"),
    numpy_case(curves(133, 8), 20_000, k=20, gamma="iso", sigma="diag"),
]
