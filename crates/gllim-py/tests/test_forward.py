import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gllim

TIMES = np.linspace(0, 1, 6)
SLOPES = np.column_stack([np.ones(6), TIMES])
BOUNDS = [[-5, 5], [-10, 10]]


def line(parameters):
    return parameters @ SLOPES.T


def test_built_in_models_pickle_and_convert_units(hapke):
    shkuratov = gllim.Shkuratov(hapke.geometries, [1, 2, 0.5], [0, 0.1, 0.2])
    for model in (gllim.TestModel(), hapke, shkuratov, gllim.FunctionModel(line, BOUNDS)):
        x, y = model.simulate(5)
        again = pickle.loads(pickle.dumps(model))
        assert repr(again) == repr(model)
        assert_allclose(again(x), y, rtol=1e-14)
        assert_allclose(model(x[0]), y[0], rtol=1e-14)
        assert_allclose(model.to_unit(model.to_physical(x)), x)
    assert hapke.names == ["w", "theta", "b", "c"]
    assert_allclose(hapke.to_physical([0.5] * 4), [0.75, 15, 0.5, 0.5])


def test_simulated_noise_is_a_standard_deviation():
    model = gllim.TestModel()
    x, y = model.simulate(5000, np.arange(1, 10), "latin_hypercube")
    assert_allclose((y - model(x)).std(axis=0), np.arange(1, 10), rtol=0.05)
    x, y = model.simulate(5000, 0.1, relative=True)
    assert (y / model(x)).std() == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("jacobian", [None, lambda _: SLOPES])
def test_the_whole_job_gives_a_linear_models_closed_form(jacobian):
    model = gllim.FunctionModel(line, BOUNDS, ["offset", "slope"], jacobian=jacobian)
    y = line(np.array([[1.0, 2.0]])) + np.array([0.1, -0.05, 0.02, -0.1, 0.08, 0.0])
    result = gllim.invert(model, y, noise=0.1, n_samples=2000, n_components=3, target_ess=4000)

    cov = 0.01 * np.linalg.inv(SLOPES.T @ SLOPES)
    best, sd = cov @ SLOPES.T @ y[0] / 0.01, np.sqrt(np.diag(cov))
    likelihood = stats.norm.logpdf(y[0], line(best), 0.1).sum()
    evidence = likelihood + np.log(2 * np.pi * np.sqrt(np.linalg.det(cov)) / 200)
    assert list(result.status) == ["ok"]
    assert result.ess[0] >= 4000
    assert_allclose((result.mean[0] - best) / sd, 0, atol=0.06)
    assert_allclose((result.best_fit[0] - best) / sd, 0, atol=0.01)
    assert_allclose((result.quantile(0.95)[0] - best) / sd, 1.645, atol=0.12)
    assert_allclose(result.cov[0], cov, rtol=0.1)
    assert_allclose(result.sample(4000)[0].std(axis=0), sd, rtol=0.06)
    assert result.log_evidence[0] == pytest.approx(evidence, abs=0.05)
    assert result.chi2[0] == pytest.approx(np.sum((y - line(best)) ** 2) / 0.01, rel=1e-3)
    assert_allclose(model.to_physical(result.to_unit().mean), result.mean)
    assert list(result.to_pandas())[7:14] == [
        "slope_q95",
        "status",
        "ess",
        "pareto_k",
        "chi2",
        "model_error",
        "log_evidence",
    ]


def test_the_steps_agree_with_the_whole_job(hapke, tmp_path):
    x, y = hapke.simulate(6, noise=0.003, design="random", seed=5)
    whole = gllim.invert(hapke, y, 0.003, n_samples=3000, n_components=8, seed=2)
    hapke.train(3000, n_components=8, seed=2).save(tmp_path / "hapke.gllim")
    g = gllim.load(tmp_path / "hapke.gllim")
    assert g.calibration.names == whole.names == hapke.names
    refined = g.forward_model.refine(g.invert(y, 0.003), y, 0.003, seed=2)
    assert np.all(abs(refined.to_physical().mean - whole.mean) < 0.25 * whole.sd)
    assert np.all(abs(refined.mean - x) < 4 * refined.sd)
    assert_array_equal(pickle.loads(pickle.dumps(whole)).quantile(0.3), whole.quantile(0.3))


def test_both_solutions_are_found_and_tracked(fitted):
    model = gllim.TestModel()
    path = np.linspace([0.3, 0.3, 0.1, 0.3], [0.7, 0.7, 0.2, 0.7], 8)
    y = model(path)
    weights, means, _ = model.refine(fitted.invert(y, 0.01), y, 0.01).solutions
    assert_allclose(weights, 0.5, atol=0.12)
    lower = np.argmin(means[0, :, 2])
    assert_allclose(means[:, lower, 2], path[:, 2], atol=0.01)
    assert_allclose(means[:, 1 - lower, 2], 1 - path[:, 2], atol=0.01)


def test_statuses_come_with_warnings(fitted, pairs):
    model, y = gllim.TestModel(), pairs[1][:2].copy()
    posterior = fitted.invert(y)
    with pytest.warns(gllim.GllimWarning, match="2 of 2 observations have status 'misfit'"):
        assert_allclose(model.refine(posterior, y, 1e-5).model_error, 0.01, rtol=0.7)
    for sampler in (gllim.Plain(50), gllim.Imis(50, 10, 1)):
        with pytest.warns(gllim.GllimWarning, match="unreliable"):
            assert np.all(model.refine(posterior, y, 1e-5, 0, sampler=sampler).ess < 5)
    y[0] = np.nan
    with pytest.warns(gllim.GllimWarning, match="no_data"):
        refined = model.refine(posterior, y, 0.01)
    for values in (refined.mean, refined.quantile(0.5), refined.sample(1)[:, 0]):
        assert_array_equal(np.isnan(values).all(axis=1), [True, False])


def test_a_function_gets_batches_on_the_calling_thread():
    calls = []

    def f(parameters):
        calls.append((threading.get_ident(), len(parameters)))
        # A call back into the package must not wait for the threads that wait for it.
        gllim.TestModel().simulate(5000)
        return line(parameters)

    gllim.FunctionModel(f, BOUNDS, n_bands=6).simulate(10_000)
    assert {thread for thread, _ in calls} == {threading.get_ident()}
    assert len(calls) < 20


@pytest.mark.parametrize("good_calls", [1, 3, 5])
def test_a_functions_exception_reaches_the_caller_intact(good_calls):
    raised, calls = LookupError("no table"), []

    def failing(parameters):
        calls.append(len(parameters))
        if len(calls) > good_calls:
            raise raised
        return line(parameters)

    model = gllim.FunctionModel(failing, BOUNDS)
    with pytest.raises(LookupError) as caught:
        gllim.invert(model, np.zeros((4, 6)), 0.1, n_samples=3000, n_components=2)
    assert caught.value is raised
    assert caught.traceback[-1].name == "failing"
    assert len(calls) == good_calls + 1


def test_points_where_a_function_has_no_value_are_left_out():
    model = gllim.FunctionModel(lambda p: np.where(p[:, 0] < 0, np.nan, p[:, 0]), [[-1, 1]])
    with pytest.warns(gllim.GllimWarning, match="32 of 64"):
        x, y = model.simulate(64)
    assert_allclose(y, 2 * x - 1)


def test_a_table_keeps_its_labels(tmp_path):
    (path := tmp_path / "sites.csv").write_text("site;red;nir\nmoor;0,05;0,41\nlake;NA;0,02\n")
    table = gllim.read_observations(path)
    assert_array_equal(table.y, [[0.05, 0.41], [np.nan, 0.02]])
    assert (table.band_names, list(table.labels["site"])) == (["red", "nir"], ["moor", "lake"])


def test_sd_columns_are_a_tables_noise(tmp_path):
    path = tmp_path / "spectra.csv"
    path.write_text("wavelength,red,red_sd,nir,nir_sd\n400,0.5,0.01,0.25,0.02\n450,1,0.03,2,0.04\n")
    table = gllim.read_observations(path)
    assert_array_equal(table.y, [[0.5, 0.25], [1, 2]])
    assert_array_equal(table.sd, [[0.01, 0.02], [0.03, 0.04]])
    assert (table.band_names, list(table.labels["wavelength"])) == (["red", "nir"], [400, 450])


def test_arguments_settle_an_ambiguous_table(tmp_path):
    (path := tmp_path / "sites.csv").write_text("depth;red\nm;V\n3;1,234\n")
    with pytest.raises(ValueError, match="header"):
        gllim.read_observations(path)
    with pytest.warns(gllim.GllimWarning, match="1 other line"):
        table = gllim.read_observations(path, labels="depth", header=1, decimal="comma")
    assert (table.y.tolist(), table.labels["depth"].tolist()) == ([[1.234]], [3])


def test_laboratory_data_are_inverted(laboratory_file):
    table = gllim.read_observations(laboratory_file)
    assert table.y.shape == table.sd.shape == (181, 71)
    model = gllim.Hapke(table.geometries)
    with pytest.warns(gllim.GllimWarning, match="misfit"):
        result = gllim.invert(model, table.y[::30], table.sd[::30], n_samples=8000, n_components=20)
    assert set(result.status) == {"misfit"}
    assert np.isfinite(result.mean).all()
    assert np.all(result.ess >= 400)
