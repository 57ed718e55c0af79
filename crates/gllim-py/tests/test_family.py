"""Student components, blocks, tied covariances and ensembles, against dense formulas."""

import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import gllim
import gllim.dask

MEMBERS = {
    "student": {"tails": "student"},
    "student, full": {"tails": "student", "sigma": "full"},
    "blocks": {"sigma": "blocks"},
    "tied": {"tied": "both"},
    "tied gamma": {"tied": "gamma", "sigma": "iso"},
    "all": {"tails": "student", "sigma": "blocks", "tied": "sigma"},
}
LABELS = np.array([0, 1, 0, 2, 1, 0, 3])


def simulate(n, seed, degrees=(np.inf, np.inf), size=2):
    """Two linear maps with one Gamma and one Sigma, whose blocks are those of LABELS."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    slopes, k = fixed.normal(size=(2, 7, size)), rng.integers(0, 2, n)
    sigma = 0.09 * np.where(np.eye(7), 1, 0.7 * (LABELS[:, None] == LABELS))
    nu = np.minimum(np.array(degrees)[k], 1e9)
    root = np.sqrt(rng.gamma(nu / 2, 2 / nu))[:, None]
    x = 4.0 * k[:, None] + rng.normal(size=(n, size)) / root
    noise = rng.multivariate_normal(np.zeros(7), sigma, n) / root
    return x, np.einsum("ndl,nl->nd", slopes[k], x) + noise, sigma


def dense(matrices, size):
    return [m if np.ndim(m) == 2 else m * np.eye(size) for m in matrices]


def joint_laws(g, noise=0.0):
    """Each component's weight, degrees of freedom, and mean and scale of (x, w, y)."""
    p = g.parameters
    bands, latent = p["A"].shape[1:]
    parts = p["Pi"], p["A"], p["B"], p["C"], dense(p["Gamma"], latent), dense(p["Sigma"], bands)
    for k, (pi, a, b, c, gamma, sigma) in enumerate(zip(*parts, strict=True)):
        of_y = a @ gamma @ a.T + sigma + np.diag(np.broadcast_to(np.square(noise), bands))
        scale = np.block([[gamma, gamma @ a.T], [a @ gamma, of_y]])
        yield pi, p["Nu"][k] if "Nu" in p else np.inf, np.r_[c, a @ c + b], scale


def log_joint(g, points, keep, noise=0.0):
    """(K, n), over the coordinates `keep` of (x, w, y)."""
    logs = []
    for pi, nu, mean, scale in joint_laws(g, noise):
        law = stats.multivariate_t(mean[keep], scale[np.ix_(keep, keep)], nu)
        logs.append(np.log(pi) + law.logpdf(points))
    return np.array(logs)


def dense_step(g, x, y, tied):
    """One step of parameter-expanded EM: each component's Pi, nu, Gamma, slopes and Sigma."""
    size, latent, points = x.shape[1], x.shape[1] + g.n_hidden, np.c_[x, y]
    seen, hidden = np.r_[:size, latent : latent + 7], np.r_[size:latent]
    shares = special.softmax(log_joint(g, points, seen), axis=0)
    for r, (_, nu, mean, scale) in zip(shares, joint_laws(g), strict=True):
        gaps, precision = points - mean[seen], np.linalg.inv(scale[np.ix_(seen, seen)])
        u, new_nu = np.ones(len(x)), nu
        if np.isfinite(nu):
            half = (nu + np.einsum("ni,ij,nj->n", gaps, precision, gaps)) / 2
            shape = (nu + len(seen)) / 2
            u, log_u = shape / half, special.digamma(shape) - np.log(half)
            mean_u = r @ u / r.sum()
            gap = (mean_u - 1 if tied else np.log(mean_u)) - r @ log_u / r.sum()
            new_nu = 2 * optimize.brentq(
                lambda a, s=gap: np.log(a) - special.digamma(a) - s, 0.1, 1e4
            )
        gain = scale[np.ix_(hidden, seen)] @ precision
        total = np.cov(np.c_[x, gaps @ gain.T, y].T, aweights=r * u, bias=True) * (r @ u)
        total[size:latent, size:latent] += r.sum() * (
            np.eye(len(hidden)) - gain @ scale[np.ix_(seen, hidden)]
        )
        total /= r.sum() if tied else r @ u
        slopes = np.linalg.solve(total[:size, :size], total[:size, latent:]).T
        explained = total[latent:, :latent] @ np.linalg.solve(
            total[:latent, :latent], total[:latent, latent:]
        )
        yield r.mean(), new_nu, total[:size, :size], slopes, total[latent:, latent:] - explained


@pytest.mark.parametrize("hidden", [0, 1])
@pytest.mark.parametrize("name", MEMBERS)
def test_a_step_is_the_dense_one_and_the_likelihood_never_falls(name, hidden):
    x, y, _ = simulate(600, 1, (4, 8))
    settings = MEMBERS[name]
    g = gllim.GLLiM(2, n_hidden=hidden, max_iter=2, tol=0, **settings).fit(x, y)
    seen = np.r_[:2, 2 + hidden : 9 + hidden]
    expected = special.logsumexp(log_joint(g, np.c_[x, y], seen), axis=0)
    assert_allclose(g.log_likelihood(x, y), expected, atol=1e-9)

    tied = settings.get("tied")
    pi, nu, gamma, slopes, sigma = map(np.array, zip(*dense_step(g, x, y, tied), strict=True))
    if tied in ("gamma", "both"):
        gamma[:] = np.tensordot(pi, gamma, 1)
    if tied in ("sigma", "both"):
        sigma[:] = np.tensordot(pi, sigma, 1)
    kind = settings.get("sigma", "diag")
    if kind == "blocks":
        sigma *= g.blocks[:, :, None] == g.blocks[:, None, :]
    elif kind != "full":
        sigma = np.einsum("kii->ki", sigma) if kind == "diag" else np.einsum("kii->k", sigma) / 7
    found = g.resume(x, y, 1).parameters
    assert_allclose(found["Pi"], pi, rtol=1e-8)
    assert_allclose(found.get("Nu", np.inf), nu, rtol=1e-7)
    assert_allclose(found["Gamma"][:, :2, :2], gamma, rtol=1e-7)
    assert_allclose(found["A"][:, :, :2], slopes, atol=1e-8)
    assert_allclose(found["Sigma"], sigma, atol=1e-9)
    assert np.diff(g.resume(x, y, 25).history).min() > -1e-10


@pytest.mark.parametrize("seed", range(3))
def test_the_truth_is_recovered(seed):
    x, y, sigma = simulate(12_000, seed, (3, 8))
    g = gllim.GLLiM(2, tails="student", sigma="full", seed=seed).fit(x, y)
    order = np.argsort(g.parameters["C"][:, 0])
    assert_allclose(g.degrees_of_freedom[order], [3, 8], rtol=0.12)

    x, y, sigma = simulate(3000, seed)
    assert gllim.GLLiM(2, tails="student", sigma="full").fit(x, y).degrees_of_freedom.min() > 30
    assert_array_equal(gllim.GLLiM(2, sigma="blocks", seed=seed).fit(x, y).blocks, [LABELS] * 2)
    tied = gllim.GLLiM(2, sigma="full", tied="both", seed=seed).fit(x, y).parameters
    assert_array_equal(*tied["Sigma"])
    assert_allclose(tied["Sigma"][0], sigma, atol=0.008)
    assert_allclose(tied["Gamma"], [np.eye(2)] * 2, atol=0.08)


@pytest.mark.parametrize("name", [*MEMBERS, "ensemble"])
def test_posteriors_match_quadrature_with_noise_and_missing_bands(name):
    x, y, _ = simulate(800, 2, (3, 6), size=1)
    settings = MEMBERS.get(name, {"n_models": 3, "tails": "student"})
    g = gllim.GLLiM(3, n_hidden=1, max_iter=5, tol=0, **settings).fit(x, y)
    grid, rows = np.linspace(-40, 40, 16_001), y[:3].copy()
    rows[1, [0, 4]] = np.nan
    for noise in (None, np.linspace(0.1, 2, 7), np.linspace(0.1, 3, 21).reshape(3, 7)):
        found = g.invert(rows, noise)
        for i, (row, sd) in enumerate(
            zip(rows, np.broadcast_to(0 if noise is None else noise, (3, 7)), strict=True)
        ):
            bands = np.flatnonzero(np.isfinite(row))
            points = np.c_[grid, np.tile(row[bands], (len(grid), 1))]
            joints = [
                np.exp(log_joint(m, points, np.r_[0, 2 + bands], sd)).sum(0) for m in g.members
            ]
            mass = np.mean([joint / joint.sum() for joint in joints], axis=0)
            mean = mass @ grid
            sd = np.sqrt(mass @ (grid - mean) ** 2)
            evidence = np.log(np.mean([joint.sum() for joint in joints]) * 0.005)
            assert_allclose([found.mean[i, 0], found.sd[i, 0]], [mean, sd], rtol=2e-4, atol=1e-6)
            assert_allclose(found.log_evidence[i], evidence, atol=1e-6)
            for level in (0.01, 0.3, 0.95):
                below = np.interp(found.quantile(level)[i, 0], grid + 0.0025, mass.cumsum())
                assert below == pytest.approx(level, abs=5e-4)


@pytest.mark.parametrize("settings", [{"tails": "student"}, {"n_models": 3}])
def test_predictions_match_quadrature(settings):
    x, y, _ = simulate(800, 3, (5, 7), size=1)
    g = gllim.GLLiM(3, n_hidden=1, max_iter=5, tol=0, **settings).fit(x, y)
    grid, found = np.linspace(-300, 300, 60_001), g.forward([[2.0], [-3.0]])
    for i, at in enumerate([2.0, -3.0]):
        points = np.c_[np.full(len(grid), at), grid]
        joints = [np.exp(log_joint(m, points, [0, 5])).sum(0) for m in g.members]
        mass = np.mean([joint / joint.sum() for joint in joints], axis=0)
        variance = mass @ (grid - mass @ grid) ** 2
        assert_allclose(found.mean[i, 3], mass @ grid, atol=1e-6)
        assert_allclose([found.sd[i, 3] ** 2, found.cov[i, 3, 3]], variance, rtol=1e-3)


EACH = [*MEMBERS.values(), {"n_models": 3}, {"n_models": 3, "tied": "gamma"}]


@pytest.mark.parametrize("settings", EACH, ids=str)
@pytest.mark.filterwarnings("ignore:.*outside", "ignore:left out")
def test_the_command_and_dask_give_each_members_quantiles(settings, tmp_path):
    x, y, _ = simulate(1000, 7, (6, 9))
    rows = y[:40].copy()
    rows[::3, 2] = np.nan
    for name, values in {"x": x, "y": y, "rows": rows}.items():
        np.save(tmp_path / f"{name}.npy", values)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    for line in (
        ["train", "x.npy", "y.npy", "-k", "3", "--max-iter", "4", "-o", "m.gllim", *options],
        ["invert", "rows.npy", "--trained", "m.gllim", "--noise", "0.1", "-o", "found.csv"],
    ):
        subprocess.run([sys.executable, "-m", "gllim", *line], cwd=tmp_path, check=True)
    g = gllim.GLLiM(3, max_iter=4, **settings).fit(x, y)
    expected, table = g.invert(rows, 0.1), pd.read_csv(tmp_path / "found.csv")
    lazy = gllim.dask.invert(g, da.from_array(rows, (15, -1)), noise=0.1)
    assert_array_equal(lazy.quantile(0.95).compute(), expected.quantile(0.95))
    assert_allclose(table.filter(like="q95"), expected.quantile(0.95), atol=1e-5)


@pytest.mark.parametrize("settings", EACH, ids=str)
def test_each_member_goes_through_files_dask_and_online_em(settings, tmp_path):
    x, y, _ = simulate(3000, 4, (5, 9))
    x[1234, 1] = -9999
    with pytest.warns(UserWarning, match="1234"):
        g = gllim.GLLiM(3, max_iter=4, **settings).fit(x, y)
        chunks = da.from_array(x, (700, -1)), da.from_array(y, (700, -1))
        spread = gllim.dask.fit(gllim.GLLiM(3, max_iter=4, **settings), *chunks)
    assert_array_equal(spread.report.outliers, g.report.outliers)
    assert_allclose(spread.history, g.history, rtol=1e-9)
    expected = g._invert(y[:50], 0.1).quantile(0.9)
    lazy = gllim.dask.invert(g, da.from_array(y[:50], (20, -1)), noise=0.1)
    assert_array_equal(lazy.quantile(0.9).compute(), expected)
    g.save(tmp_path / "model.gllim")
    for copy in gllim.load(tmp_path / "model.gllim"), pickle.loads(pickle.dumps(g)):
        assert_array_equal(copy._invert(y[:50], 0.1).quantile(0.9), expected)
        assert all(getattr(copy, name) == value for name, value in settings.items())
        assert copy.n_components == 3
    fresh = simulate(3000, 5, (5, 9))[:2]
    g.keep_outliers, before = True, g.log_likelihood(*fresh).mean()
    assert g.partial_fit(*fresh).log_likelihood(*fresh).mean() > before - 0.05
    assert len(g.members) == settings.get("n_models", 1)


def test_student_parameters_make_the_model_again():
    x, y, _ = simulate(500, 6, (4, 4))
    g = gllim.GLLiM(2, n_hidden=0, tails="student").fit(x, y)
    again = gllim.GLLiM.from_parameters(**g.parameters)
    assert_allclose(again.log_likelihood(x, y), g.log_likelihood(x, y))
    with pytest.raises(ValueError, match="not a Gaussian mixture"):
        g.to_joint()
    with pytest.raises(ValueError, match="of one kind"):
        gllim.GLLiM.ensemble([g, gllim.GLLiM(2, n_hidden=0, tol=0).fit(x, y)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tails": "fat"}, "student"),
        ({"tied": "all"}, "both"),
        ({"n_models": 0}, "n_models"),
        ({"gamma": "blocks"}, "only Sigma"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        gllim.GLLiM(**settings)
