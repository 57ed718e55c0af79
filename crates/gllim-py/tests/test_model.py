import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gllim


def assert_same_model(found, expected, rtol=0.0):
    for name, values in expected.parameters.items():
        atol = rtol * np.abs(values).max()
        assert_allclose(found.parameters[name], values, rtol=rtol, atol=atol, err_msg=name)


def dense(covariance, size):
    return covariance if covariance.ndim == 2 else np.eye(size) * covariance


def joint_of(model):
    """The mixture over (x, y), by the textbook formula."""
    observed = len(model.names)
    for Pi, A, B, C, Gamma, Sigma in zip(*model.parameters.values(), strict=True):
        Gamma = dense(Gamma, len(C))
        Gamma[observed:, observed:] = np.eye(len(C) - observed)
        lift = np.vstack([np.eye(len(C))[:observed], A])
        cov = lift @ Gamma @ lift.T
        cov[observed:, observed:] += dense(Sigma, len(B))
        yield Pi, np.append(C[:observed], A @ C + B), cov


def conditioned(model, wanted, given, value, noise):
    """Weights, means and covariances of some coordinates of (x, y), given noisy others."""
    parts = []
    for weight, mean, cov in joint_of(model):
        spread = cov[np.ix_(given, given)] + np.diag(noise**2)
        gain = cov[np.ix_(wanted, given)] @ np.linalg.inv(spread)
        parts.append(
            (
                weight * stats.multivariate_normal(mean[given], spread).pdf(value),
                mean[wanted] + gain @ (value - mean[given]),
                cov[np.ix_(wanted, wanted)] - gain @ cov[np.ix_(given, wanted)],
            )
        )
    return map(np.array, zip(*parts, strict=True))


def assert_mixture(found, row, weights, means, covs):
    weights = weights / weights.sum()
    mean = weights @ means
    cov = np.einsum("k,kij", weights, covs + np.einsum("ki,kj->kij", means - mean, means - mean))
    expected = {"weights": weights, "means": means, "covs": covs, "mean": mean, "cov": cov}
    for name, values in (expected | {"sd": np.sqrt(np.diag(cov))}).items():
        assert_allclose(getattr(found, name)[row], values, rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("gamma", ["full", "diag", "iso"])
@pytest.mark.parametrize("sigma", ["full", "diag", "iso"])
def test_every_covariance_pair_matches_dense_formulas(pairs, gamma, sigma):
    x, y = (values[:800] for values in pairs)
    model = gllim.GLLiM(3, gamma, sigma, n_hidden=2, max_iter=4, tol=0).fit(x, y)
    shapes = {"full": lambda n: (3, n, n), "diag": lambda n: (3, n), "iso": lambda n: (3,)}
    assert model.parameters["Gamma"].shape == shapes[gamma](6)
    assert model.parameters["Sigma"].shape == shapes[sigma](9)
    assert_same_model(gllim.GLLiM.from_parameters(**model.parameters, n_hidden=2), model, 1e-14)

    both = np.hstack([x, y])
    density = sum(w * stats.multivariate_normal(m, c).pdf(both) for w, m, c in joint_of(model))
    assert_allclose(model.log_likelihood(x, y), np.log(density), rtol=1e-8, atol=1e-8)
    assert len(model.history) == 4
    assert model.history[-1] == pytest.approx(np.log(density).mean())

    observed, noise = y[:2].copy(), np.linspace(0.01, 0.1, 18).reshape(2, 9)
    observed[1, 3] = np.nan
    posterior, present = model.invert(observed, noise), np.delete(np.arange(9), 3)
    parts = list(conditioned(model, range(4), 4 + present, y[1, present], noise[1, present]))
    assert_mixture(posterior, 1, *parts)
    assert posterior.log_evidence[1] == pytest.approx(np.log(parts[0].sum()))
    parts = conditioned(model, range(4, 13), range(4), x[1], np.full(4, 0.05))
    assert_mixture(model.forward(x[:2], 0.05), 1, *parts)


def test_reference_parameters_are_read_in_the_documented_shapes(repository):
    for case in json.loads((repository / "crates/gllim-core/tests/data/gllim.json").read_text()):
        model = gllim.GLLiM.from_parameters(**case["parameters"], n_hidden=case["hidden"])
        assert (model.settings["gamma"], model.settings["sigma"]) == (case["gamma"], case["sigma"])
        for name, values in case["parameters"].items():
            assert_allclose(model.parameters[name], values, atol=1e-12)


def test_quantiles_density_and_draws_describe_the_mixture(fitted, pairs):
    x, y = (values[:3] for values in pairs)
    posterior = fitted.invert(y, 0.02)
    sds = np.sqrt(np.einsum("nkii->nki", posterior.covs))
    low, high = posterior.quantile([0.05, 0.9])
    assert_array_equal(posterior.quantile(0.05), low)
    below = stats.norm.cdf(high[:, None], posterior.means, sds)
    assert_allclose(np.einsum("nk,nki->ni", posterior.weights, below), 0.9, atol=1e-7)

    parts = zip(posterior.weights[2], posterior.means[2], posterior.covs[2], strict=True)
    density = sum(w * stats.multivariate_normal(m, c).pdf(x[2]) for w, m, c in parts)
    assert posterior.log_prob(x)[2] == pytest.approx(np.log(density))

    draws = posterior.sample(20_000, seed=3)
    assert draws.shape == (3, 20_000, 4)
    assert np.all(abs(draws.mean(axis=1) - posterior.mean) < 0.04 * posterior.sd)
    assert_allclose(fitted.invert(y[1:], 0.02).sample(20_000, 3, first_row=1), draws[1:], atol=1e-9)


def test_merging_keeps_the_moments_and_tracks_the_two_solutions(fitted):
    path = np.linspace([0.3, 0.3, 0.1, 0.3], [0.7, 0.7, 0.2, 0.7], 30)
    posterior = fitted.invert(gllim.TestModel()(path), 0.05)
    merged = posterior.merge(2)
    assert merged.weights.shape == (30, 2)
    assert_allclose(merged.mean, posterior.mean, atol=1e-8)
    third = np.take_along_axis(merged.means[..., 2], merged.tracks(), axis=1)
    assert len(set(third[:, 0] < 0.5)) == 1
    assert np.all((third[:, 0] < 0.5) != (third[:, 1] < 0.5))


def test_a_change_of_noise_is_not_served_from_the_cache(fitted, pairs):
    y = pairs[1][:4]
    noise = np.full(9, 0.05)
    first = fitted.invert(y, noise).sd
    noise[:] = 0.5
    for same in (noise, 0.5, np.full((4, 9), 0.5), np.full((4, 1), 0.5)):
        assert_allclose(fitted.invert(y, same).sd, fitted.invert(y, 0.5).sd, rtol=1e-9)
    assert not np.allclose(fitted.invert(y, noise).sd, first)


def test_bad_rows_get_a_status_and_a_warning(fitted, pairs):
    y = pairs[1][:3].copy()
    y[1], y[2] = np.nan, 100 * y[2]
    with pytest.warns(gllim.GllimWarning) as caught:
        posterior = fitted.invert(y)
    assert list(posterior.status) == ["ok", "no_data", "outside"]
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert "1 ok, 1 outside, 1 no_data" in repr(posterior)
    for values in (posterior.mean, posterior.sd, posterior.quantile(0.5), posterior.merge(2).mean):
        assert_array_equal(np.isnan(values).any(axis=1), [False, True, False])


def test_no_observations_give_an_empty_result(fitted):
    posterior = fitted.invert(np.empty((0, 9)), 0.1)
    assert posterior.mean.shape == posterior.quantile(0.5).shape == (0, 4)
    assert posterior.covs.shape == (0, 12, 4, 4)
    assert posterior.status.shape == posterior.merge(2).log_evidence.shape == (0,)
    assert len(posterior.to_pandas()) == len(fitted.forward(np.empty((0, 4))).cov) == 0


def test_saving_and_resuming_gives_the_uninterrupted_model(pairs, tmp_path):
    gllim.GLLiM(6, max_iter=5, tol=0).fit(*pairs).save(tmp_path / "half.gllim")
    resumed = gllim.load(tmp_path / "half.gllim").resume(*pairs, max_iter=5, tol=0)
    whole = gllim.GLLiM(6, max_iter=10, tol=0).fit(*pairs)
    assert_same_model(resumed, whole, 1e-12)
    assert_allclose(resumed.history, whole.history)


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_models_and_results_pickle(fitted, pairs, protocol):
    def again(value):
        return pickle.loads(pickle.dumps(value, protocol))

    assert_same_model(again(fitted), fitted)
    assert_array_equal(again(fitted).history, fitted.history)
    assert repr(again(gllim.GLLiM(7, tol=0))) == "GLLiM(n_components=7, tol=0)"
    posterior, prediction = fitted.invert(pairs[1][:5], 0.1), fitted.forward(pairs[0][:5])
    for result in (posterior, posterior.merge(2), prediction):
        assert_array_equal(again(result).covs, result.covs)
        assert_array_equal(again(result).mean, result.mean)


def test_damaged_files_and_pickles_are_refused(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.gllim")
    stored = path.read_bytes()
    damaged = stored[:2000] + bytes([stored[2000] ^ 1]) + stored[2001:]
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(fitted).replace(stored, damaged))
    path.write_bytes(damaged)
    with pytest.raises(ValueError, match="damaged"):
        gllim.load(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        gllim.load(tmp_path / "absent.gllim")


def test_data_frames_are_matched_by_name(pairs, tmp_path):
    x, y = pd.DataFrame(pairs[0], columns=list("abcd")), pd.DataFrame(pairs[1]).add_prefix("band")
    gllim.GLLiM(3, max_iter=3).fit(x, y).resume(x, y, 1).save(tmp_path / "named.gllim")
    model = gllim.load(tmp_path / "named.gllim")
    shuffled = y[:5].iloc[:, ::-1].assign(site="moor")
    table = model.invert(shuffled, 0.1).to_pandas()
    assert list(table)[:5] == ["site", "a_mean", "a_sd", "a_q05", "a_q95"]
    assert_allclose(table["d_mean"], model.invert(pairs[1][:5], 0.1).mean[:, 3], rtol=1e-14)

    # The noise follows its columns, whether or not it names them.
    noise, forward = np.linspace(0.02, 0.2, 9), gllim.TestModel()
    posterior = model.invert(pairs[1][:2], noise)
    refined = forward.refine(posterior, pairs[1][:2], noise)
    backward = y[:2].iloc[:, ::-1]
    for given in (noise[::-1], pd.Series(noise, y.columns)):
        assert_array_equal(model.invert(backward, given).mean, posterior.mean)
        assert_array_equal(forward.refine(posterior, backward, given).mean, refined.mean)


def test_a_changed_setting_applies_to_the_next_fit(pairs):
    model = gllim.GLLiM(2, max_iter=1, tol=0)
    model.max_iter += 2
    assert len(model.fit(*pairs).history) == 3


def test_given_starts_decide_the_components(pairs):
    x, y = pairs
    centres = np.array([[0.5, 0.5, 0.25, 0.5], [0.5, 0.5, 0.75, 0.5]])
    halves = np.column_stack([x[:, 2] < 0.5, x[:, 2] >= 0.5])
    for start in ({"centres": centres}, {"responsibilities": halves}):
        model = gllim.GLLiM(n_hidden=0, max_iter=0).fit(x, y, **start)
        assert_allclose(model.parameters["C"], centres, atol=0.02)
    assert len(gllim.GLLiM(3, start="gmm", n_init=2, max_iter=2).fit(x, y).report.starts) == 2


def test_dropping_components_that_were_asked_for_is_a_warning(pairs):
    with pytest.warns(gllim.GllimWarning, match="only 2 of the 5"):
        assert gllim.GLLiM(5).fit(pairs[0][:200, 0] > 0.5, pairs[1][:200]).n_components == 2


def test_search_finds_the_true_sizes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1)) + np.repeat([[-6], [0], [6]], 500, axis=0)
    y = np.repeat(rng.normal(size=(3, 6)), 500, axis=0) * x + 0.1 * rng.normal(size=(1500, 6))
    model = gllim.GLLiM().search(x, y, [1, 3, 6], [0, 2])
    assert (model.n_components, model.n_hidden, len(model.candidates)) == (3, 0, 6)
    assert min(tried.score for tried in model.candidates) == pytest.approx(model.bic(x, y))
    assert gllim.GLLiM(n_hidden=0).search(x, y, [1, 3], criterion="held_out").n_components == 3


def test_the_joint_mixture_and_inverse_parameters_describe_the_same_density(fitted, pairs):
    for found, expected in zip(fitted.to_joint(), zip(*joint_of(fitted), strict=True), strict=True):
        assert_allclose(found, expected, atol=1e-12)
    again = gllim.GLLiM.from_joint(*fitted.to_joint(), n_parameters=4)
    assert_allclose(again.log_likelihood(*pairs), fitted.log_likelihood(*pairs), atol=1e-7)
    inverse, y = fitted.inverse_parameters, pairs[1][0]
    assert_allclose((inverse["A"] @ y + inverse["B"])[:, :4], fitted.invert(y).means[0], atol=1e-8)


def test_calibration_reports_the_errors_of_the_posterior(pairs):
    model = gllim.GLLiM(8, max_iter=10).fit(*pairs)
    assert model.calibration is None
    x, y = gllim.TestModel().simulate(500, noise=0.01, design="random", seed=9)
    found, posterior = model.calibrate(x, y), model._invert(y, None)
    assert_allclose(found.rmse, np.sqrt(np.mean((posterior.mean - x) ** 2, axis=0)), rtol=1e-6)
    low, high = posterior.quantile([0.05, 0.95])
    assert_allclose(found.coverage[:, found.levels == 0.9].T[0], np.mean((low < x) & (x < high), 0))
    assert repr(found) in model.summary()
    # One component has one optimum, so its refits err as it does.
    linear = gllim.GLLiM(1, n_hidden=0).fit(*pairs)
    assert_allclose(linear.cross_validate(*pairs).rmse, linear.calibrate(x, y).rmse, rtol=0.15)


@pytest.mark.parametrize("floor_type", ["absolute", "relative", "added"])
def test_a_loaded_model_resumes_under_the_floor_that_it_was_given(pairs, tmp_path, floor_type):
    def fit(iterations):
        settings = {"max_iter": iterations, "tol": 0, "floor": 0.01, "floor_type": floor_type}
        return gllim.GLLiM(4, n_hidden=0, **settings).fit(*pairs)

    fit(5).save(tmp_path / "model.gllim")
    resumed = gllim.load(tmp_path / "model.gllim").resume(*pairs, max_iter=5, tol=0)
    assert_allclose(resumed.history, fit(10).history, rtol=1e-10)
