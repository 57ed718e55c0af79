import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.utils.estimator_checks import check_estimator

import gllim
from gllim import inducing, kernels
from gllim.gp import SparseGP
from gllim.sklearn import SparseGPRegressor

UNITS = np.array([1e4, 1e-3, 1.0])


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.random((n, 3))
    return u * UNITS, 50 + np.sin(5 * u[:, 0]) * np.cos(4 * u[:, 1]) + 0.05 * rng.normal(size=n)


def test_with_few_rows_it_is_the_exact_process_at_its_best_likelihood():
    (x, y), (new, _) = table(80), table(20, 1)
    gp = SparseGP().fit(x, y)
    wide = (1e-12, 1e12)
    kernel = ConstantKernel(gp.kernel.variance, wide) * RBF(gp.kernel.lengthscale, wide)
    kernel += WhiteKernel(gp.noise**2, wide)
    exact = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y - y.mean())
    mean, sd = exact.predict(new, return_std=True)
    held = SparseGP(kernel=gp.kernel, fit_kernel=False, noise=gp.noise).fit(x, y)
    np.testing.assert_allclose(held.predict(new, True), (mean + y.mean(), sd), atol=1e-6)
    np.testing.assert_allclose(gp.predict(new), mean + y.mean(), atol=1e-6)
    assert gp.elbo == pytest.approx(exact.log_marginal_likelihood_value_, abs=1e-5)
    slopes = exact.log_marginal_likelihood(kernel.theta, eval_gradient=True)[1]
    assert abs(slopes).max() < 1
    assert np.allclose(held.predict(new, True, include_noise=False)[1] ** 2, sd**2 - gp.noise**2)


def test_intervals_from_five_rows_hold_in_every_interface(tmp_path):
    new, truth = table(200, 100)
    covered = []
    for seed in range(40):
        gp = SparseGP().fit(*table(5, seed))
        mean, sd = gp.predict(new, True)
        covered.append(abs(mean - truth) < 1.645 * sd)
    assert 0.85 < np.mean(covered) < 0.97
    x, y = table(5, seed)
    gp.save(tmp_path / "gp.gllim")
    lazy = SparseGP().fit(da.from_array(x, (2, 3)), y)
    for other in gllim.gp.load(tmp_path / "gp.gllim"), SparseGPRegressor().fit(x, y), lazy:
        np.testing.assert_allclose(other.predict(new, return_std=True)[1], sd, rtol=1e-6)


@pytest.mark.parametrize(
    "selector",
    [
        None,
        inducing.KMeans(40),
        inducing.Greedy(40),
        inducing.KDpp(40),
        inducing.Oips(0.95),
        inducing.Webscale(40),
        inducing.StreamKMeans(40),
        inducing.UniGrid(6),
    ],
    ids=repr,
)
def test_any_selector_fits_a_raw_table_and_takes_batches(selector):
    (x, y), (new, truth) = table(900), table(1000, 1)
    gp = SparseGP(40, selector=selector).fit(x[:600], y[:600])
    gp = pickle.loads(pickle.dumps(gp)).update(x[600:], y[600:])
    mean, sd = gp.predict(new, return_std=True)
    assert gp.n_rows == 900
    assert np.sqrt(np.mean((mean - truth) ** 2)) < 0.06
    assert 0.86 < np.mean(abs(mean - truth) < 1.645 * sd) < 0.95


def test_a_stream_of_small_batches_is_as_good_as_one_fit():
    (x, y), (new, truth) = table(900), table(1000, 1)
    gp = SparseGPRegressor()
    for rows in np.split(np.arange(900), 90):
        gp.partial_fit(x[rows], y[rows])
    mean, sd = gp.predict(new, return_std=True)
    assert gp.gp_.n_rows == 900 and np.sqrt(np.mean((mean - truth) ** 2)) < 0.06
    assert 0.85 < np.mean(abs(mean - truth) < 1.645 * sd) < 0.95


def test_default_points_follow_rows_into_new_ground(tmp_path):
    t = np.linspace(0, 60, 2000)
    y = np.sin(t) + 0.1 * np.random.default_rng(0).standard_normal(2000)
    SparseGP().fit(t[:500], y[:500]).save(tmp_path / "gp.gllim")
    gp = gllim.gp.load(tmp_path / "gp.gllim")
    points = gp.points
    assert np.array_equal(gp.update(t[:500], y[:500]).points, points)
    for rows in np.split(np.arange(500, 2000), 3):
        gp.update(t[rows], y[rows])
    assert abs(gp.predict(t) - np.sin(t)).max() < 0.1
    held = SparseGP(kernel=gp.kernel, selector=gp.points, fit_kernel=False, noise=gp.noise)
    held.fit(np.r_[t[:500], t], np.r_[y[:500], y])
    np.testing.assert_allclose(gp.predict(t, True), held.predict(t, True), atol=1e-4)


def test_arrays_files_and_dask_give_one_fit(tmp_path):
    x, y = table(1500)
    y = np.c_[y, -2 * y]
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    expected = SparseGP(20).fit(x, y).predict(x, True)
    lazy = da.from_array(x, (400, 2))
    for data in ((tmp_path / "x.npy", tmp_path / "y.npy"), (tmp_path / "x.npy", y), (lazy, y)):
        gp = SparseGP(20).fit(*data)
        np.testing.assert_allclose(gp.predict(x, True), expected, atol=1e-6)
    mean, sd = gp.predict(lazy, True)
    np.testing.assert_allclose((mean.compute(), sd.compute()), expected, atol=1e-6)
    assert gp.update(lazy, y).n_rows == 3000
    y[1234, 1] = np.nan
    with pytest.raises(ValueError, match="row 1234, column 1"):
        SparseGP(20).fit(lazy, y)


def test_frames_are_matched_by_name_across_a_file(tmp_path):
    x, y = table(300)
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(target=y)
    gp = SparseGP(20).fit(frame[["a", "b", "c"]], frame["target"], score=True)
    assert gp.held_out.rows == 30 and 0.03 < gp.held_out.rmse < 0.1
    gp.save(tmp_path / "gp.gllim")
    again = gllim.gp.load(tmp_path / "gp.gllim")
    assert (again.input_names, again.output_names) == (["a", "b", "c"], ["target"])
    assert np.array_equal(again.predict(frame[["target", "c", "a", "b"]]), gp.predict(x))
    assert again.update(frame, frame["target"]).n_rows == 600


def test_a_held_kernel_comes_back_as_it_was_given():
    x, y = table(100)
    kernel = kernels.Matern52(0.4 * UNITS, variance=2.0)
    gp = SparseGP(kernel=kernel, selector=x[:10], fit_kernel=False, noise=0.1).fit(x, y)
    assert gp.kernel == kernel and gp.noise == pytest.approx(0.1)
    measured = inducing.quality(x, gp.points, kernel, y=y - y.mean(), noise_variance=0.01)
    assert gp.elbo == pytest.approx(measured.elbo)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(SparseGPRegressor(24), on_skip=None)


@pytest.mark.parametrize(
    ("selector", "scale"),
    [(inducing.RpCholesky(30), False), (inducing.Oips(), False), (inducing.KMeans(30), True)],
    ids=repr,
)
def test_a_selection_does_not_depend_on_the_columns_units(selector, scale):
    x, _ = table(500)
    units = np.array([2.0**-13, 2.0**10, 1.0])
    points = selector.select(x, scale=scale).points
    np.testing.assert_allclose(selector.select(x * units, scale=scale).points, points * units)


def test_greedy_fits_its_own_kernel_and_noise():
    x, y = table(600)
    chosen = [each.select(x, y=y) for each in (inducing.Greedy(12), inducing.RandomSubset(12))]
    elbos = [SparseGP(selector=points).fit(x, y).elbo for points in chosen]
    assert elbos[0] > elbos[1] + 20


def test_a_scaled_state_takes_and_gives_raw_points():
    x, _ = table(600)
    state = inducing.Webscale(20).start(x[:300], scale=True)
    points = pickle.loads(pickle.dumps(state)).update(x[300:]).points
    assert ((points / UNITS).std(0) > 0.2).all() and (points <= UNITS).all()
