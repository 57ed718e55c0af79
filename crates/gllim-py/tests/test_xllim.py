"""Agreement with xllim 2.0.11, from numbers and files that it wrote, and none of its faults."""

import pickle
import shutil
import warnings
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gllim
from gllim import xllim

NAMES = ("Pi", "A", "B", "C", "Gamma", "Sigma")
MOMENTS = ("mean", "variance", "weights", "means", "covs")
PAIRS = ["full-diag", "diag-full"]


@pytest.fixture(scope="module")
def answers(data):
    return dict(np.load(data / "xllim_answers.npz"))


def assert_agrees(found, answers, prefix, names):
    for name in names:
        expected, values = answers[f"{prefix}/{name}"], np.array(getattr(found, name))
        assert values.shape == expected.shape, name
        assert_allclose(values, expected, 1e-8, 1e-8 * abs(expected).max(), err_msg=name)


def with_parameters(answers, pair, stage):
    model = xllim.GLLiM(20, 9, 4, *pair.split("-"))
    for name in NAMES:
        getattr(model, f"setParam{name}")(answers[f"{pair}/{stage}/{name}"])
    return model


def started(x, y, *types, hidden=0, components=8):
    model = xllim.GLLiM(components, len(y), len(x) + hidden, *types, n_hidden_variables=hidden)
    model.initialize(x, y, 2, 1e-12, 3, 3, 1e-12, 2, 1, 0)
    return model


def test_forward_models_agree(answers):
    geometries = answers["geometries"]
    models = {"test": xllim.TestModel()}
    for variant in ("1993", "2002"):
        for adapter in ("three", "four", "six"):
            model = xllim.HapkeModel(geometries, variant, adapter, 25.0, 0.3, 0.2)
            models[f"hapke-{variant}-{adapter}"] = model
    for variant in ("3p", "5p"):
        model = xllim.ShkuratovModel(geometries, variant, answers["scale"], answers["offset"])
        models[f"shkuratov-{variant}"] = model
    for name, model in models.items():
        points = answers[f"{name}/x"]
        assert (model.getDimensionX(), model.getDimensionY()) == (
            points.shape[1],
            answers[f"{name}/F"].shape[1],
        )
        for call in ("F", "toPhysic", "fromPhysic"):
            found = [getattr(model, call)(point) for point in points]
            assert_allclose(found, answers[f"{name}/{call}"], rtol=1e-8, err_msg=f"{name} {call}")


@pytest.mark.parametrize("pair", PAIRS)
def test_training_agrees(answers, pair):
    model = with_parameters(answers, pair, "start")
    model.train(answers["x"], answers["y"], 3, 1e-5, 1e-6, 0)
    assert_agrees(model.getParams(), answers, f"{pair}/trained", NAMES)
    insights = model.getInsights()
    assert_allclose(insights.log_likelihood, answers[f"{pair}/log_likelihood"], rtol=1e-8)
    assert (insights.training.N_obs, insights.training.max_iteration) == (2000, 3)
    assert insights.time == insights.training.time
    model.train(answers["x"], answers["y"], 100, 10.0, 1e-6, 0)
    assert_agrees(model.getParams(), answers, f"{pair}/converged", ["Pi", "C"])


@pytest.mark.parametrize("pair", PAIRS)
def test_densities_agree(answers, pair):
    model = with_parameters(answers, pair, "trained")
    x, y, noise = answers["x"][:, :9], answers["y"][:, :3], answers["own_noise"]
    assert_agrees(model.getInverse(), answers, f"{pair}/inverse", NAMES)
    assert_agrees(model.inverseDensities(y).fullGMM, answers, f"{pair}/plain", MOMENTS)
    assert_agrees(model.directDensities(x).fullGMM, answers, f"{pair}/direct", MOMENTS)
    noisy = model.directDensities(x, np.full(4, 0.05)).fullGMM
    # xllim leaves the noise out of all else.
    assert_agrees(noisy, answers, f"{pair}/direct-noisy", ["weights"])

    shared = model.inverseDensities(y, -noise[:, :1], 2)
    assert_agrees(shared.fullGMM, answers, f"{pair}/shared", MOMENTS)
    merged, theirs = shared.mergedGMM, {name: answers[f"{pair}/merged/{name}"] for name in MOMENTS}
    for n, order in enumerate(np.argsort(-theirs["weights"])):  # ours are heaviest first
        assert_allclose(merged.weights[n], theirs["weights"][n, order], rtol=1e-8)
        assert_allclose(merged.means[:, n], theirs["means"][:, n, order], rtol=1e-8)
        assert_allclose(merged.covs[n], theirs["covs"][n][..., order], rtol=1e-8, atol=1e-13)
    # xllim multiplies these by 3, 2 and 1.
    assert_allclose(merged.mean * [3, 2, 1], theirs["mean"], rtol=1e-8)

    own = model.inverseDensities(y, noise).fullGMM
    assert_agrees(own, answers, f"{pair}/own", MOMENTS[:4])
    # xllim gives the last observation's for all.
    assert_allclose(own.covs[-1], answers[f"{pair}/own/covs"], rtol=1e-8, atol=1e-13)
    assert_allclose(own.covs[0], shared.fullGMM.covs, rtol=1e-8, atol=1e-13)


def test_regularize_agrees(answers):
    found = xllim.regularize(answers["series"])
    assert found.dtype == answers["permutations"].dtype
    assert_array_equal(found, answers["permutations"])


@pytest.mark.parametrize("hidden", [0, 2])
def test_the_workflow_runs_with_only_the_import_changed(hidden):
    model = xllim.TestModel()
    x_gen, y_gen = model.genData(3000, "sobol", np.full(9, 0.01), 1)
    g = xllim.GLLiM(
        12, 9, 4 + hidden, gamma_type="full", sigma_type="diag", n_hidden_variables=hidden
    )
    g.initialize(x_gen, y_gen, 3, 1e-12, 5, 10, 1e-12, 2, 1, 0)
    g.train(x_gen, y_gen, 15, 1e-5, 1e-12, 0)
    truth = np.array([[0.3, 0.4, 0.2, 0.6], [0.7, 0.5, 0.1, 0.3]]).T
    y_obs, y_obs_noise = model.F(truth), np.full((9, 2), 0.05)
    predictions = g.inverseDensities(y_obs, y_obs_noise)
    results = model.importanceSampling(predictions.fullGMM, y_obs, y_obs_noise, 20_000)

    assert g.getDimensions() == f"GLLiM dimensions are (L={4 + hidden}, D=9, K=12)"
    assert g.getConstraints() == "GLLiM constraints are gamma_type = 'full', sigma_type = 'diag'"
    assert g.getInverse().A.shape == (12, 4 + hidden, 9)
    assert predictions.mergedGMM.means.shape == (4, 2, 0)
    assert list(results.status) == list(predictions.status) == ["ok", "ok"]
    truth[2] = 0.5  # the mean of the two solutions
    assert_allclose(results.predictions, truth, atol=0.05)
    assert_allclose(results.predictions_variance[2], [0.09, 0.16], rtol=0.15)
    for diagnostic in (results.nb_effective_sample, results.effective_sample_size, results.qn):
        assert diagnostic.shape == (1, 2)
    direct = g.directDensities(x_gen[:, :500]).fullGMM
    errors, variances = direct.mean - y_gen[:, :500], np.einsum("iin->in", direct.variance)
    one_plane = np.linalg.lstsq(np.c_[x_gen.T, np.ones(3000)], y_gen.T, rcond=None)[1].mean() / 3000
    assert np.mean(errors**2) < one_plane / 2
    assert_allclose(np.mean(errors**2 / variances), 1, rtol=0.25)
    assert g.directDensities(np.full(4 + hidden, 0.4)).fullGMM.covs.shape == (9, 9, 12)
    assert_array_equal(pickle.loads(pickle.dumps(g)).getParamA(), g.getParams().A)


def test_every_kind_of_proposal_and_sampler(answers):
    model, y, sd = xllim.TestModel(), answers["y"][:, :2], np.full(9, 0.05)
    g = with_parameters(answers, "full-diag", "trained")
    predictions = g.inverseDensities(y, sd, K_merged=2)
    merged = predictions.mergedGMM
    listed = [(merged.weights[n], merged.means[:, n], merged.covs[n]) for n in range(2)]
    plain = model.importanceSampling(merged, y, sd, 4000, seed=3)
    assert_array_equal(model.importanceSampling(listed, y, sd, 4000, seed=3).qn, plain.qn)
    split = model.importanceSampling(merged, y, 0.6 * sd, 4000, covariance=0.8 * sd, seed=3)
    assert_allclose(split.predictions, plain.predictions)

    imis = model.importanceSampling(predictions.fullGMM, y, sd, 1000, 100, 20)
    adaptive = model.importanceSampling(predictions.fullGMM, y, sd)
    for other in (imis, adaptive):
        assert np.all(
            abs(other.predictions - plain.predictions) < 0.3 * plain.predictions_variance**0.5
        )

    y = model.F([0.5, 0.5, 0.1, 0.5])
    merged = g.inverseDensities(y, sd, 2).mergedGMM
    with warnings.catch_warnings():
        # One component leaves half of the posterior to its tail, which the sampler may notice.
        warnings.simplefilter("ignore", gllim.GllimWarning)
        centres = [model.importanceSampling(merged, y, sd, 4000, idx_gaussian=k) for k in (0, 1)]
    assert_allclose(sorted(it.predictions[2, 0] for it in centres), [0.1, 0.9], atol=0.02)
    with pytest.warns(gllim.GllimWarning, match="unreliable"):
        model.importanceSampling(merged, y, sd / 1000, 100)


def test_a_number_is_a_percentage_in_gendata():
    model = xllim.TestModel()
    x, y = model.genData(4000, "latin_cube", 5.0)
    assert (y / model.F(x)).std() == pytest.approx(0.05, rel=0.02)


def test_isotropic_training_never_loses_likelihood(answers):
    model = started(answers["x"], answers["y"], "iso", "iso")
    model.train(answers["x"], answers["y"], 20, 0, 1e-12, 0)
    assert np.all(np.diff(model.getInsights().log_likelihood.ravel()) > -1e-9)
    assert model.getParamSigma().shape == (8, 1)


def test_joint_training_agrees(answers):
    x, y = answers["x"], answers["y"]
    model = with_parameters(answers, "full-full", "start")
    model.trainJGMM(x, y, 0, 3, 1e-14, 0)
    assert_agrees(model.getParams(), answers, "full-full/joint", ["Pi", "A", "C"])
    with pytest.raises(ValueError, match="full"):
        started(x, y).trainJGMM(x, y)


def test_tiny_data_train_as_well_as_any(answers):
    def mean(scale):
        x, y = answers["x"], scale * answers["y"].astype(float)
        model = started(x, y)
        model.train(x, y, 5, 1e-5, 1e-12, 0)
        return model.inverseDensities(y[:, :20]).fullGMM.mean

    with pytest.warns(gllim.GllimWarning, match="floor"):
        tiny = mean(1e-8)
    assert_allclose(tiny, mean(1.0), atol=1e-5)


def test_what_xllim_lets_pass_is_an_error(answers):
    x, y = answers["x"], answers["y"].copy()
    with pytest.raises(ValueError, match="not trained"):
        xllim.GLLiM(3, 9, 4).inverseDensities(y)
    with pytest.raises(ValueError, match=r"\(9, N\)"):
        started(x, y).inverseDensities(y.T)
    with pytest.raises(ValueError, match="Gamma must have shape"):
        xllim.GLLiM(3, 9, 4).setParams(xllim.GLLiMParameters(3, 9, 4, "iso", "diag"))
    y[2, 7] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        started(x, y)


def test_exact_opposition_is_finite():
    near, exact = xllim.HapkeModel([[8, 8, 1e-7], [8, 8, 0]], "2002", "six", 30, 0, 0.1).F(
        [0.4] * 6
    )
    assert exact == pytest.approx(near)


def test_an_external_model_is_loaded_from_its_file(tmp_path):
    (tmp_path / "my_product.py").write_text("""
class Product:
    def F(self, x): return [x[0], x[1], x[0] * x[1]]
    def getDimensionX(self): return 2
    def getDimensionY(self): return 3
    def toPhysic(self, x): return 10 * x
    def fromPhysic(self, x): x /= 10
""")
    model = pickle.loads(pickle.dumps(xllim.ExternalPythonModel("Product", "my_product", tmp_path)))
    x, y = model.genData(20, "random", 0.0)
    assert_allclose(y, [x[0], x[1], x[0] * x[1]])
    physical = np.array([1.0, 2.0])
    assert_allclose(model.toPhysic(model.fromPhysic(physical)), [1, 2])
    assert_array_equal(physical, [1, 2])


def test_exports_give_the_predictions_that_xllim_saved(data, tmp_path):
    folder = data / "xllim"
    observations = xllim.load_data(folder / "testmodel_obs.npz")
    saved = {f"/{k}": v for k, v in xllim.load_data(folder / "testmodel_fullGMM.npz").items()}
    xllim.load_gllim(folder / "testmodel.h5").save(tmp_path / "ours.gllim")
    for path in (folder / "testmodel_trained_gllim.npz", tmp_path / "ours.gllim"):
        found = xllim.load_gllim(path).inverseDensities(observations["Y"], observations["Y_u"])
        assert_agrees(found.fullGMM, saved, "", MOMENTS[:4])


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("hapke", "full diag"),
        ("testmodel_diag_iso", "diag iso"),
        ("testmodel_iso_full", "iso full"),
    ],
)
def test_experiments_load(data, name, types):
    experiment = xllim.load_experiment(data / "xllim" / f"{name}.h5")
    assert "gamma_type = '{}', sigma_type = '{}'".format(*types.split()) in repr(experiment.gllim)
    with h5py.File(data / "xllim" / f"{name}.h5") as file:
        assert_allclose(experiment.gllim.getParamGamma(), file["gllim/trained_gllim/Gamma"])
    assert np.std(experiment.model.F(experiment.X) - experiment.Y) < 0.011
    if name == "hapke":
        for other in ("hapke_geometries.npz", "hapke_geometries_in.json"):
            assert_array_equal(xllim.load_geometries(data / "xllim" / other), experiment.geometries)


def test_stale_settings_and_absent_groups(data, tmp_path):
    path = shutil.copy(data / "xllim/hapke.h5", tmp_path)

    def load_with(**settings):
        with h5py.File(path, "a") as file:
            file["functional_model/config"].attrs.update(settings)
            file["gllim/config"].attrs.update(K=9, Gamma_type="iso", n_hidden=2)
        return xllim.load_experiment(path)

    with pytest.warns(gllim.GllimWarning, match="other sizes"):
        stale = load_with(adapter="six")
    assert (stale.model, stale.gllim.model.n_hidden) == (None, 0)
    with h5py.File(path, "a") as file:
        del file["gllim/trained_gllim"], file["train_data"]
    bare = load_with(model="Shkuratov", scaling_coeffs="[1.0,1.5,2]", offset="[0,0,0.5]")
    assert (bare.gllim, bare.X) == (None, None)
    assert_allclose(bare.model.toPhysic([1, 1, 1]), [1, 1.5, 2.5])
    (tmp_path / "named.py").write_text("raise SystemExit")
    external = {"class_name": "Model", "file_name": "named", "file_path": str(tmp_path)}
    assert load_with(model="External", **external).model is None


@pytest.mark.parametrize("gamma", ["full", "diag", "iso"])
def test_an_exports_hidden_variables_are_recognised(answers, tmp_path, gamma):
    model = started(answers["x"], answers["y"], gamma, "diag", hidden=2, components=2)
    np.savez(tmp_path / "export.npz", **vars(model.getParams()))
    assert xllim.load_gllim(tmp_path / "export.npz").model.n_hidden == 2


def test_hidden_variances_may_carry_xllims_floor(answers, tmp_path):
    exported = {name: answers[f"hidden/{name}"] for name in NAMES}
    model = xllim.GLLiM(20, 9, 5, "full", "diag", 1)
    model.setParams(SimpleNamespace(**exported))
    assert_agrees(
        model.directDensities(answers["hidden/points"]).fullGMM, answers, "hidden", ["mean"]
    )

    np.savez(tmp_path / "export.npz", **exported)
    found = xllim.load_gllim(tmp_path / "export.npz").inverseDensities(answers["y"][:, :3])
    all_observed = gllim.GLLiM.from_parameters(**exported).invert(answers["y"][:, :3].T)
    assert_allclose(found.fullGMM.mean, all_observed.mean[:, :4].T, rtol=1e-8)


@pytest.mark.parametrize(
    ("kind", "identity"), [("full", np.eye(3)), ("diag", np.ones(3)), ("iso", np.ones(1))]
)
def test_a_new_model_has_identity_covariances_and_is_still_untrained(kind, identity):
    model = xllim.GLLiM(2, 3, 3, kind, kind)
    for found in (model.getParamGamma(), model.getParams().Sigma):
        assert np.array_equal(found, [identity] * 2)
    assert np.array_equal(model.getInverse().Sigma, [np.eye(3)] * 2)
    assert not xllim.GLLiMParameters(2, 3, 3, kind, kind).Sigma.any()
    with pytest.raises(ValueError, match="not trained"):
        model.inverseDensities(np.ones(3))
