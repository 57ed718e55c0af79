"""`gllim.infer` against posteriors that are known in closed form or by quadrature."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gllim

NORMAL = {"a": stats.norm(), "b": stats.norm()}
Y = np.array([1.0, -0.5])
# The posterior of `noisy` under that prior.
MEAN, SD = Y / 1.25, 0.2**0.5


def noisy(x, rng):
    return x + 0.5 * rng.standard_normal(x.shape)


def on_grid(low, high, log_density):
    grid = np.linspace(low, high, 4001)[1:-1]
    logs = log_density(grid)
    weights = np.exp(logs - logs.max())
    mean = np.average(grid, weights=weights)
    return mean, np.average((grid - mean) ** 2, weights=weights) ** 0.5


def assert_posterior(result, mean, sd, tolerance=0.15):
    assert result.status.tolist() == ["ok"]
    assert_allclose((result.mean[0] - mean) / sd, 0, atol=tolerance)
    assert_allclose(result.sd[0] / sd, 1, atol=tolerance)


def test_a_gaussian_posterior_has_the_interface_of_invert(tmp_path):
    result = gllim.infer(noisy, NORMAL, Y, budget=3000)
    assert_posterior(result, MEAN, SD, 0.1)
    assert_allclose(result.quantile(0.95)[0], MEAN + 1.645 * SD, atol=0.07)
    assert len(np.unique(result.sample(10_000)[0, :, 0])) > 9900
    assert result.to_pandas()["a_mean"][0] == result.mean[0, 0]
    result.save(tmp_path / "result.gllim")
    for again in gllim.load(tmp_path / "result.gllim"), pickle.loads(pickle.dumps(result)):
        assert_array_equal(again.sample(5), result.sample(5))


def test_both_signs_are_found_when_only_the_noise_depends_on_x():
    y = np.random.default_rng(0).normal(0, 1.5, 6)
    result = gllim.infer(lambda x, rng: x * rng.standard_normal((len(x), 6)), [(-4, 4)], y, 4000)
    mean, sd = on_grid(0, 4, lambda s: stats.norm.logpdf(y, 0, s[:, None]).sum(1))
    draws = result.sample(10_000)[0, :, 0]
    assert abs((draws > 0).mean() - 0.5) < 0.1
    assert_allclose([np.abs(draws).mean(), np.abs(draws).std()], [mean, sd], atol=0.2 * sd)


@pytest.mark.filterwarnings("ignore::gllim.GllimWarning")
def test_a_narrow_mode_that_few_simulations_meet_is_not_lost():
    def simulator(x, rng):
        # A hundredth of the prior repeats the outputs of another part.
        patch = (abs(x - 0.75) < 0.05).all(1, keepdims=True)
        return x - 0.5 * patch + 0.008 * rng.standard_normal(x.shape)

    found = [gllim.infer(simulator, [(0, 1)] * 2, [0.25, 0.25], 1500, seed) for seed in range(6)]
    shares = [(one.sample(2000)[0, :, 0] > 0.5).mean() for one in found if one.status == "ok"]
    assert len(shares) >= 4
    assert_allclose(shares, 0.5, atol=0.25)


def test_counts_and_constant_and_dependent_outputs():
    def simulator(x, rng):
        counts = rng.poisson(x, (len(x), 3))
        return np.c_[counts, counts.sum(1), np.full(len(x), 7)]

    exact = stats.gamma(2 + 3, scale=1 / (1 + 3))
    result = gllim.infer(simulator, [stats.gamma(2)], [0, 2, 1, 3, 7], 4000)
    assert_posterior(result, exact.mean(), exact.std())


def test_outputs_of_yes_or_no():
    y, exact = [1] * 5 + [0] * 15, stats.beta(6, 16)
    result = gllim.infer(lambda x, rng: rng.random((len(x), 20)) < x, [(0, 1)], y, 3000)
    assert_posterior(result, exact.mean(), exact.std(), 0.2)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_the_unit_of_the_outputs_does_not_matter(unit):
    result = gllim.infer(lambda x, rng: unit * noisy(x, rng), NORMAL, unit * Y, 1500)
    assert_posterior(result, MEAN, SD)


def test_heavy_tails_and_an_outlier():
    y = np.array([0.4, 0.6, 9.0, 0.3, 0.5])
    result = gllim.infer(lambda x, r: x + 0.2 * r.standard_t(2, (len(x), 5)), [(-2, 2)], y, 5000)
    exact = on_grid(-2, 2, lambda x: stats.t.logpdf(y, 2, x[:, None], 0.2).sum(1))
    assert_posterior(result, *exact, 0.25)


def test_failed_runs_count_against_their_parameters():
    def simulator(x, rng):
        return np.where(rng.random(x.shape) < x, noisy(x, rng), np.nan)

    exact = on_grid(0, 1, lambda x: np.log(x) + stats.norm.logpdf(0.2, x, 0.5))
    assert_posterior(gllim.infer(simulator, [(0, 1)], 0.2, 3000), *exact)


def test_hundreds_of_outputs_of_which_half_are_noise():
    slopes = np.random.default_rng(0).normal(size=(2, 200)) * (np.arange(200) % 2)

    def simulator(x, rng):
        return x @ slopes + 2 * rng.standard_normal((len(x), 200))

    y = simulator(Y[None], np.random.default_rng(1))[0]
    cov = np.linalg.inv(np.eye(2) + slopes @ slopes.T / 4)
    exact = cov @ slopes @ y / 4, np.diag(cov) ** 0.5
    assert_posterior(gllim.infer(simulator, NORMAL, y, 4000), *exact, 0.35)


def test_outputs_that_say_nothing_leave_any_prior():
    prior = {("p", "q", "r"): gllim.priors.Dirichlet([1, 2, 3]), "n": 4.0, "s": stats.lognorm(0.3)}

    def simulator(x, rng):
        assert (x[:, 3] == 4).all() and np.allclose(x[:, :3].sum(1), 1)
        return rng.standard_normal((len(x), 3))

    result = gllim.infer(simulator, prior, [0.1, 0.2, 0.3], 3000)
    fractions, scale = stats.dirichlet([1, 2, 3]), prior["s"]
    assert result.names == ["p", "q", "r", "s"]
    sd = np.r_[fractions.var(), scale.var()] ** 0.5
    assert_posterior(result, np.r_[fractions.mean(), scale.mean()], sd)


def test_many_observations_train_once_and_are_calibrated():
    sizes = []

    def simulator(x, rng):
        sizes.append(len(x))
        return np.exp(noisy(np.c_[x[:, 0], x[:, 1] + x[:, 0] ** 2], rng))

    rng = np.random.default_rng(3)
    x = rng.standard_normal((200, 2))
    result = gllim.infer(simulator, NORMAL, simulator(x, rng).reshape(20, 10, 2), 4000)
    low, high = result.quantile([0.05, 0.95]).reshape(2, 200, 2)
    assert 0.86 <= ((low < x) & (x < high)).mean() <= 0.94
    assert sum(sizes[1:]) == 4000 and result.shape == (20, 10)


def test_missing_outputs_are_left_out():
    with pytest.warns(gllim.GllimWarning, match="1 of 3 observations have status 'no_data'"):
        result = gllim.infer(noisy, NORMAL, [Y, [1, np.nan], [np.nan, np.nan]], 3000)
    assert_allclose(result.mean[:2], [MEAN, [MEAN[0], 0]], atol=0.1)
    assert_allclose(result.sd[1], [SD, 1], atol=0.1)
    assert np.isnan(result.mean[2]).all()


@pytest.mark.parametrize(
    "y", [[6, 6, 0, 1], [0.5, 1.5, 0, 1], [0.5, 0.5, 30, 1], [0.5, 0.5, 0, 2], [1e200, 0, 0, 1]]
)
def test_what_the_simulator_cannot_produce_is_outside(y):
    def simulator(x, rng):
        return np.c_[x + 0.1 * rng.normal(size=(len(x), 2)), rng.normal(size=len(x)), x**0]

    with pytest.warns(gllim.GllimWarning, match="outside"):
        assert gllim.infer(simulator, [(0, 1)], y, 1000).status[0] == "outside"


def test_rounds_that_have_not_settled_are_unreliable():
    def sharp(x, rng):
        return np.sin(x @ [[1, 2, 0.5], [2, -1, 1]]) + x[:, :1] + 1e-7 * rng.random((len(x), 3))

    y = sharp(np.array([[0.3, 0.6]]), np.random.default_rng(0))
    with pytest.warns(gllim.GllimWarning, match="not settled"):
        assert gllim.infer(sharp, [(-1, 1)] * 2, y, 300).status[0] == "unreliable"


def test_intervals_that_miss_the_held_back_simulations_are_unreliable():
    def uneven(x, rng):
        y = noisy(x, rng)
        y[::10] += 2  # every tenth is held back
        return y

    with pytest.warns(gllim.GllimWarning, match="intervals miss"):
        assert set(gllim.infer(uneven, NORMAL, np.zeros((9, 2)), 1600).status) == {"unreliable"}


@pytest.mark.parametrize("vectorized", [True, False])
def test_threads_and_pools_change_nothing(vectorized):
    def run(**more):
        return gllim.infer(noisy, NORMAL, Y, 600, vectorized=vectorized, **more).cov

    expected = run()
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(run(pool=pool), expected)
    gllim.set_threads(1)
    try:
        assert_array_equal(run(), expected)
    finally:
        gllim.set_threads(None)


def test_a_store_resumes_and_counts_towards_the_budget(tmp_path):
    store, sizes = tmp_path / "runs.npz", []

    def simulator(x, rng):
        sizes.append(len(x))
        if len(sizes) == 25:
            sizes[-1] = 0
            raise KeyboardInterrupt
        return noisy(x, rng)

    with pytest.raises(KeyboardInterrupt):
        gllim.infer(simulator, NORMAL, Y, 1000, store=store)
    expected = gllim.infer(noisy, NORMAL, Y, 1000).cov
    for _ in range(2):
        assert_array_equal(gllim.infer(simulator, NORMAL, Y, 1000, store=store).cov, expected)
    assert_posterior(gllim.infer(simulator, NORMAL, Y, 1000, 1, store=store), MEAN, SD, 0.2)
    assert sum(sizes) == 1000
    assert_posterior(gllim.infer(simulator, NORMAL, Y, 2500, store=store), MEAN, SD)
    assert sum(sizes) == len(np.unique(np.load(store)["x"], axis=0)) == 2500


def test_a_store_is_of_one_simulator(tmp_path):
    def shifted(x, rng):
        return noisy(x, rng) + 5

    gllim.infer(noisy, NORMAL, Y, 1000, store=tmp_path / "runs.npz")
    for other in (shifted, lambda x, rng: noisy(x, rng) + 5):
        with pytest.raises(ValueError, match="calls of another function"):
            gllim.infer(other, NORMAL, Y, 1000, store=tmp_path / "runs.npz")


def test_a_store_that_names_no_simulator_still_opens(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gllim._infer, "_name_of", lambda simulator: "")
        expected = gllim.infer(noisy, NORMAL, Y, 1000, store=tmp_path / "runs.npz").mean
    found = gllim.infer(lambda x, rng: 1 / 0, NORMAL, Y, 1000, store=tmp_path / "runs.npz")
    assert_array_equal(found.mean, expected)


def test_named_outputs_are_matched():
    def simulator(x, rng):
        return pd.DataFrame(noisy(x, rng), columns=["u", "v"])

    y = pd.DataFrame({"v": [Y[1]], "u": [Y[0]]})
    assert_posterior(gllim.infer(simulator, NORMAL, y, 2000), MEAN, SD)


@pytest.mark.parametrize(
    ("simulator", "prior", "y", "budget", "message"),
    [
        (noisy, NORMAL, Y, 99, "budget must be at least 100"),
        (noisy, NORMAL, Y, 10**12, "budget must be at most"),
        (noisy, NORMAL, [1, 2, 3], 100, "Each observation in y has 3 values"),
        (noisy, [(0, 1)], Y, 100, r"shape \(n, 1\)"),
        (noisy, {"a": 1.0}, Y, 100, "free parameters"),
        (lambda x, rng: x[0], NORMAL, Y, 100, "vectorized=False"),
        (lambda x, rng: x * np.nan, NORMAL, Y, 100, "only 0 of 100 simulations"),
    ],
)
def test_bad_input_names_its_cause(simulator, prior, y, budget, message):
    with pytest.raises(ValueError, match=message):
        gllim.infer(simulator, prior, y, budget)
