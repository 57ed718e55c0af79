"""Stating a problem: priors, noise models, given inputs, and functions of one point."""

import math
import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gllim
from gllim import noise, priors

TIMES = np.linspace(0, 4, 5)
BOUNDS = [[0.5, 2], [1, 10]]
LEVELS = np.array([1e-6, 0.001, 0.1, 0.37, 0.5, 0.8, 0.999, 1 - 1e-6])


def identity(prior):
    return gllim.FunctionModel(lambda x: x, prior=prior)


def decay(x):
    return x[..., :1] * np.exp(-TIMES / x[..., 1:])


@pytest.mark.parametrize(
    "prior, law",
    [
        ((2, 5), stats.uniform(2, 3)),
        (priors.LogUniform(1e-3, 10), stats.loguniform(1e-3, 10)),
        (priors.Periodic(-1, 1), stats.uniform(-1, 2)),
        (priors.Normal(3, 2), stats.norm(3, 2)),
        (priors.TruncatedNormal(1, 2, low=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
        (priors.LogNormal(math.log(2), 0.6), stats.lognorm(0.6, scale=2)),
        (priors.Beta(2, 0.7, 1, 3), stats.beta(2, 0.7, 1, 2)),
        (priors.Gamma(0.4, 3), stats.gamma(0.4, scale=3)),
        (None, stats.cauchy(1e4, 3)),
        (None, stats.weibull_max(2)),
        (None, stats.pareto(1.5)),
        (None, stats.loguniform(1, 10, loc=3)),
        (None, stats.skewnorm(4)),
        (None, stats.fisk(3)),
        (None, stats.halfnorm()),
    ],
)
def test_priors_have_scipys_quantiles(prior, law):
    for model in (identity({"a": prior or law}), identity({"a": law})):
        x = model.to_physical(LEVELS[:, None])
        assert_allclose(law.cdf(x[:, 0]), LEVELS, rtol=1e-5)
        assert_allclose(law.sf(x[:, 0]), 1 - LEVELS, rtol=1e-5)
        assert_allclose(model.to_unit(x)[:, 0], LEVELS, rtol=1e-6)
        assert_allclose(model.bounds[0], law.support())


def test_a_function_gets_every_column_in_order_and_results_leave_out_the_fixed():
    prior = {"a": (0, 1), "n": 1.5, ("p", "q", "r"): stats.dirichlet([1, 2, 3]), "b": (4, 6)}
    model = identity(prior)
    assert model.names == ["a", "p", "q", "r", "b"]
    x, y = model.simulate(64)
    assert_array_equal(y, np.insert(model.to_physical(x), 1, 1.5, axis=1))
    assert_allclose(y[:, 2:5].sum(axis=1), 1)

    joint = stats.multivariate_normal([100, -100], [[1, 0.5], [0.5, 1]])
    changed = model.with_prior({("b", "a"): joint}).with_prior({"n": (7, 8)})
    assert changed.names == ["b", "a", "n", "p", "q", "r"]
    assert_allclose(changed(np.full(6, 0.5))[[0, 1, 5]], [-100, 7.5, 100])
    assert changed.prior[("p", "q", "r")] == priors.Dirichlet([1, 2, 3])
    assert identity(model.prior).prior == model.prior


def test_a_built_in_model_takes_other_priors_and_keeps_them(hapke, tmp_path):
    model = hapke.with_prior({"theta": 20, "b": (0.2, 0.6), "w": stats.beta(5, 2)})
    x, y = model.simulate(50)
    assert_allclose(y, hapke(hapke.to_unit(np.insert(model.to_physical(x), 1, 20, axis=1))))
    model.train(600, n_components=2).save(tmp_path / "model.gllim")
    for kept in (
        pickle.loads(pickle.dumps(model)),
        gllim.load(tmp_path / "model.gllim").forward_model,
    ):
        assert kept.prior == model.prior
        assert_array_equal(kept(x), y)
    assert repr(model.with_prior(hapke.prior)) == repr(hapke)
    with pytest.warns(gllim.GllimWarning, match="32 of 64"):
        hapke.with_prior({"theta": priors.Normal(0, 5)}).simulate(64)


@pytest.mark.parametrize("kind", [gllim.Hapke, gllim.Shkuratov])
def test_each_observation_may_have_its_own_geometries(kind):
    angles = np.random.default_rng(0).uniform(0, [80, 80, 360], (20, 7, 3))
    model = pickle.loads(pickle.dumps(kind(angles)))
    x, y = model.simulate(20)
    assert_array_equal(y, [kind(own)(point) for own, point in zip(angles, x, strict=True)])
    assert_array_equal(kind(7)(x, given=angles), y)
    angles[3, 2, 1] = 95
    with pytest.raises(ValueError, match="observation 3: geometry 2 has emergence 95"):
        kind(angles)(x)


def test_given_inputs_come_by_position_or_by_name():
    model = gllim.FunctionModel(lambda x, g: x * g[:, :1] + g[:, 1:], [[0, 1]], given=["a", "b"])
    x, a = np.full((3, 1), 0.5), np.array([2.0, 4, 6])
    for given in (np.c_[a, np.ones(3)], {"b": 1, "a": a}, pd.DataFrame({"b": 1.0, "a": a})):
        assert_array_equal(model(x, given)[:, 0], [2, 3, 4])
    with pytest.warns(gllim.GllimWarning, match="1 of 3"):
        x, y = model.simulate(3, given={"a": [2, np.nan, 6], "b": 0})
    assert_array_equal(y[:, 0], x[:, 0] * [2, np.nan, 6])


COV = 0.01 * 0.7 ** abs(np.subtract.outer(np.arange(3), np.arange(3)))
NOISE_MODELS = [
    (noise.Gaussian(0.1), lambda f: stats.norm(f, 0.1)),
    (noise.Relative(0.2, floor=0.05), lambda f: stats.norm(f, np.hypot(0.2 * f, 0.05))),
    (noise.Correlated(COV), lambda f: stats.multivariate_normal(f, COV)),
    (noise.LogNormal(0.3), lambda f: stats.lognorm(0.3, scale=f)),
    (noise.Student(0.1, df=3), lambda f: stats.t(3, f, 0.1)),
    (noise.Rician(0.2), lambda f: stats.rice(f / 0.2, scale=0.2)),
    (noise.Poisson(), stats.poisson),
    (noise.Binomial([3, 10, 50]), lambda f: stats.binom([3, 10, 50], f)),
]


@pytest.mark.parametrize("model, law", NOISE_MODELS)
def test_noise_models_have_scipys_densities_and_draw_from_them(model, law):
    f = np.array([0.2, 0.5, 0.9])
    _, y = gllim.FunctionModel(lambda x: f + 0 * x, [[0, 1]]).simulate(4000, model)
    drawn = law(f).rvs(
        size=4000 if isinstance(model, noise.Correlated) else y.shape, random_state=0
    )
    assert stats.ks_2samp(y @ [1, -1, 1], drawn @ [1, -1, 1]).pvalue > 1e-3
    density = getattr(law(f), "logpdf", None) or law(f).logpmf
    for row in y[:5]:
        assert_allclose(
            pickle.loads(pickle.dumps(model)).log_likelihood(f, row), density(row).sum(), atol=1e-6
        )


def test_a_custom_likelihood_must_skip_missing_bands():
    skipping = noise.Custom(lambda f, y: -np.nansum(abs(f - y), axis=1))
    assert_array_equal(skipping.log_likelihood([[3, 0], [np.nan, 0]], [1, np.nan]), [-2, -np.inf])
    with pytest.raises(ValueError, match="missing band"):
        noise.Custom(lambda f, y: -abs(f - y).sum(axis=1)).log_likelihood([[3, 0]], [1, np.nan])


def test_complex_values_are_two_bands_each():
    for vectorized in (True, False):
        model = gllim.FunctionModel(lambda x: x * [1, 2j], [[0, 1]], vectorized=vectorized)
        assert_array_equal(model([[0.5]]), [[0.5, 0, 0, 1]])


def unpacking(x):
    amplitude, lifetime = x
    return amplitude * np.exp(-TIMES / lifetime)


@pytest.mark.parametrize(
    "f", [unpacking, lambda x: [x[0], x[1], x[0] * x[1]], lambda x: math.exp(x[0]) * TIMES]
)
@pytest.mark.parametrize("n_bands", [None, 5])
def test_forgetting_vectorized_false_is_explained(f, n_bands):
    with pytest.raises(ValueError, match="vectorized=False"):
        gllim.FunctionModel(f, BOUNDS, n_bands=n_bands).simulate(16)


def test_a_function_of_one_point_may_reuse_its_buffer_and_fail_with_one_nan():
    buffer = np.empty(5)

    def f(x):
        buffer[:] = decay(x)
        return buffer if x[0] < 1.9 else np.nan

    model = gllim.FunctionModel(f, BOUNDS, vectorized=False)
    x = np.array([[0.1, 0.2], [1, 1], [0.3, 0.4]])
    assert_array_equal(model(x), decay(model.to_physical(x)) * [[1], [np.nan], [1]])


@pytest.mark.parametrize("vectorized", [True, False])
def test_pools_run_lambdas_elsewhere_to_the_same_result(vectorized):
    def model(pool):
        times = TIMES
        f = lambda x: x[..., :1] * np.exp(-times / x[..., 1:]) + 0 * x[..., :1]  # noqa: E731
        return gllim.FunctionModel(f, BOUNDS, vectorized=vectorized, pool=pool)

    expected = model(None).simulate(300)[1]
    with ThreadPoolExecutor(2) as threads, multiprocessing.get_context("spawn").Pool(1) as spawned:
        for pool in (2, threads, spawned):
            assert_array_equal(model(pool).simulate(300)[1], expected)
    where = gllim.FunctionModel(
        lambda x: x * 0 + os.getpid(), [[0, 1]], vectorized=vectorized, pool=2
    )
    assert os.getpid() not in where.with_prior({"x1": (0, 2)}).simulate(8)[1]
    failing = gllim.FunctionModel(
        lambda x: {}["key"], BOUNDS, vectorized=vectorized, pool=2, n_bands=1
    )
    with pytest.raises(KeyError, match="key"):
        failing.simulate(8)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: priors.Normal(0, -1), ValueError, "Normal prior: sd must be"),
        (lambda: priors.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), ValueError, "positive def"),
        (lambda: priors.MultivariateNormal([0, 0], np.eye(3)), ValueError, r"\(3, 3\)"),
        (lambda: identity({"lai": (3, 1)}), ValueError, "prior of lai: .* rising"),
        (lambda: identity({"lai": (0, 1, 2)}), ValueError, "prior of lai: it must be"),
        (lambda: identity({"lai": "normal"}), TypeError, "prior of lai: it must be"),
        (lambda: identity({"k": stats.poisson(3)}), TypeError, "prior of k: a discrete"),
        (lambda: identity({"k": stats.gamma(-1)}), ValueError, "prior of k: .* not valid"),
        (lambda: identity({"k": stats.norm([0, 1])}), ValueError, "prior of k: .* single"),
        (lambda: identity({("a", "b"): priors.Dirichlet([1] * 3)}), ValueError, "a, b: expected 3"),
        (lambda: identity({"k": stats.norm}), TypeError, "prior of k: it is a family"),
        (
            lambda: gllim.invert(
                identity([(0, 1)]), [1], noise.Custom(lambda f, y: f[:, 0] * np.nan)
            ),
            ValueError,
            "NaN at all",
        ),
        (lambda: identity({"k": 1}), ValueError, "at least one parameter"),
        (lambda: gllim.TestModel().with_prior({"w": 1}), ValueError, 'no parameter "w"'),
        (lambda: noise.Correlated([[1, 2], [2, 1]]), ValueError, "not positive definite"),
        (lambda: noise.Correlated([1, 1, 1, 1]), ValueError, r"shape \(D, D\)"),
        (lambda: noise.Student(1, df=0), ValueError, "df must be"),
        (lambda: noise.Poisson().log_likelihood([1], [-1]), ValueError, "cannot be negative"),
        (lambda: gllim.TestModel().simulate(4, noise.Custom(np.dot)), ValueError, "cannot simul"),
        (lambda: gllim.TestModel()(np.ones(4), given=1), ValueError, "takes no given"),
        (lambda: gllim.Hapke(3)(np.ones(6)), ValueError, "needs given="),
        (lambda: gllim.Hapke(np.ones((5, 3, 3)))(np.ones((4, 6))), ValueError, "geometries must"),
        (lambda: gllim.FunctionModel(decay, BOUNDS, pool="all"), TypeError, "pool must be"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_given_inputs_follow_their_rows_through_an_inversion():
    model = gllim.FunctionModel(lambda x, g: x * g, prior={"a": priors.Normal(0, 2)}, given="gain")
    gain = np.linspace(0.2, 3, 600)
    y = 1.5 * gain[:, None]
    gain[7] = np.nan
    with pytest.warns(gllim.GllimWarning, match="no_data"):
        result = gllim.invert(model, y, noise=0.5, given=gain)
    sd = (gain**2 / 0.25 + 0.25) ** -0.5
    assert_allclose(result.sd[:, 0], sd, rtol=0.15)
    assert np.nanmax(abs(result.mean[:, 0] - sd**2 * gain * y[:, 0] / 0.25) / sd) < 0.2
    evidence = stats.norm(0, np.hypot(2 * gain, 0.5)).logpdf(y[:, 0])
    assert_allclose(result.log_evidence, evidence, atol=0.15)


def test_each_row_may_have_its_own_trials():
    model = identity({"p": stats.beta(2, 3)})
    trials, successes = np.array([[1], [10], [500]]), np.array([[1], [0], [321]])
    result = gllim.invert(model, successes, noise=noise.Binomial(trials), target_ess=10_000)
    exact = stats.beta(2 + successes, 3 + trials - successes)
    assert np.all(abs(result.mean - exact.mean()) < 0.04 * exact.std())
    assert_allclose(result.sd, exact.std(), rtol=0.04)
    evidence = stats.betabinom(trials, 2, 3).logpmf(successes)
    assert_allclose(result.log_evidence, evidence[:, 0], atol=0.04)


def test_a_custom_likelihoods_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        gllim.invert(identity({"a": (0, 1)}), [[0.5]], noise=noise.Custom(lambda f, y: 1 / 0))
