import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gllim
from gllim import noise, priors

T = np.linspace(0, 4, 12)
BOUNDS = [[0.5, 2], [0.5, 5]]
Y = 1.2 * np.exp(-T / 2) + 0.02 * np.random.default_rng(0).standard_normal(12)


def decay(x):
    return x[..., :1] * np.exp(-T / x[..., 1:2])


class Counted:
    """A function that keeps the points that it has finished, and may fail after some."""

    def __init__(self, f=decay, most=np.inf):
        self.f, self.most, self.points = f, most, []

    def __call__(self, x, *given):
        if len(self.points) >= self.most:
            raise RuntimeError("the licence server is down")
        self.points += map(tuple, np.atleast_2d(x))
        return self.f(x, *given)


def assert_agree(found, exact):
    assert (found.status == exact.status).all()
    assert (abs(found.mean - exact.mean) < 0.25 * exact.sd).all()
    assert (abs(found.sd / exact.sd - 1) < 0.25).all()


def compare(f, y, budget, model, **options):
    counted = Counted(f)
    found = gllim.invert(gllim.FunctionModel(counted, **model), y, budget=budget, **options)
    assert len(counted.points) <= budget
    assert_agree(
        found, gllim.invert(gllim.FunctionModel(f, **model), y, target_ess=2000, **options)
    )


@pytest.mark.parametrize(
    "law",
    [
        0.02,
        None,
        noise.LogNormal(0.05),
        noise.Student(0.02, df=4),
        noise.Custom(lambda predicted, y: -((predicted - y) ** 2).sum(1) / 8e-4),
    ],
    ids=["gaussian", "unknown", "log-normal", "student", "custom"],
)
def test_it_agrees_with_the_sampler_under_any_noise(law):
    compare(decay, Y, 120, {"bounds": BOUNDS}, noise=law)


def test_an_image_with_priors_and_given_inputs_shares_one_emulator():
    def f(x, given):
        return decay(x) * np.cos(given) + x[:, 2:3] * np.sqrt(x[:, 3:] @ [T, 4 - T, T * T / 4])

    prior = {"a": stats.lognorm(0.3), "tau": (0.5, 5), "k": 0.3}
    prior["p", "q", "r"] = priors.Dirichlet([2, 2, 2])
    rng = np.random.default_rng(1)
    angle = rng.uniform(0, 1, (12, 1))
    y = f(np.tile([1.1, 2, 0.3, 0.2, 0.3, 0.5], (12, 1)), angle) + 0.02 * rng.normal(size=(12, 12))
    y[3, 5] = np.nan
    model = {"prior": prior, "given": ["angle"]}
    compare(f, y.reshape(3, 4, 12), 600, model, noise=0.02, given=angle.reshape(3, 4, 1))


def test_both_of_two_mirrored_solutions_are_found():
    def f(x):
        return decay(np.c_[x[:, 0] ** 2, x[:, 1]])

    compare(f, Y, 200, {"bounds": [[-2, 2], [0.5, 5]]}, noise=0.02)


@pytest.mark.filterwarnings("ignore::gllim.GllimWarning")
@pytest.mark.parametrize("seed", range(4))
def test_every_order_of_three_peaks_is_found_or_the_row_is_unreliable(seed):
    def peaks(x):
        return np.exp(-0.5 * ((np.linspace(0, 1, 30) - x[:, :, None]) / 0.1) ** 2).sum(1)

    rng, model = np.random.default_rng(seed), gllim.FunctionModel(peaks, [[0, 1]] * 3)
    y = peaks(rng.uniform(0.1, 0.9, (1, 3))) + 0.02 * rng.standard_normal(30)
    exact = gllim.invert(model, y, 0.02, target_ess=2000)
    scant = gllim.invert(model, y, 0.02, budget=300, seed=seed)
    if scant.status != "unreliable":
        assert_agree(scant, exact)
    assert_agree(gllim.invert(model, y, 0.02, budget=700, seed=seed), exact)


def test_rivals_are_settled_while_the_budget_lasts():
    def peaks(x):
        return np.exp(-0.5 * ((np.linspace(0, 1, 32) - x[:, :, None]) / 0.07) ** 2).sum(1)

    # Two peaks coincide, and the first solution is found long before its mirror images.
    rng = np.random.default_rng([6, *b"Three equal lines"])
    y = rng.normal(peaks(rng.random((1, 3))), 0.05)
    compare(peaks, y, 900, {"bounds": [[0, 1]] * 3}, noise=0.05, seed=6)


def test_an_error_that_the_checks_refute_does_not_widen_the_posterior():
    def fringes(x):
        phase = 2 * np.pi * x[:, :1] / (0.4 + 0.4 * np.linspace(0, 1, 32))
        return 1 / (1 + x[:, 1:] * np.sin(phase) ** 2)

    # The solution is found in the last rounds, after calls that the emulator got far wrong.
    model = {"bounds": [[0.1, 3], [0.3, 2]]}
    rng = np.random.default_rng([21, *b"Thin-film fringes"])
    x = gllim.FunctionModel(fringes, **model).to_physical(rng.random((1, 2)))
    compare(fringes, rng.normal(fringes(x), 0.02), 600, model, noise=0.02, seed=21)


def test_a_weak_signal_in_unknown_noise_is_not_widened():
    def f(x):
        return decay(np.c_[x[:, 0] ** 2, x[:, 1]])

    compare(f, Y - decay(np.array([1.2, 2])), 200, {"bounds": [[-1.5, 2], [0.5, 5]]})


@pytest.mark.filterwarnings("ignore::gllim.GllimWarning")
@pytest.mark.parametrize("sd", [0.02, None])
def test_wrong_units_and_a_random_model_are_not_ok(sd):
    rng = np.random.default_rng(0)

    def random(x):
        return decay(x) + 0.02 * rng.standard_normal((len(x), 12))

    for f, y, status in (decay, 100 * Y, "misfit"), (random, Y, "unreliable"):
        assert gllim.invert(gllim.FunctionModel(f, BOUNDS), y, sd, budget=200).status == status


def test_a_model_that_cannot_be_emulated_is_unreliable():
    def rough(x):
        return decay(x) + 0.05 * np.sin(1e5 * x[:, :1] * np.arange(1, 13))

    with pytest.warns(gllim.GllimWarning, match="Raise budget"):
        result = gllim.invert(gllim.FunctionModel(rough, BOUNDS), Y, 0.02, budget=100)
    assert result.status == "unreliable"


def test_scattered_failures_cost_only_themselves():
    def flaky(x):
        return np.where(np.sin(1e7 * x[:, :1]) > 0.9, np.nan, decay(x))

    found = gllim.invert(gllim.FunctionModel(flaky, BOUNDS), Y, 0.02, budget=120)
    assert_agree(found, gllim.invert(gllim.FunctionModel(decay, BOUNDS), Y, 0.02))


def test_an_edge_of_failures_through_the_posterior_is_placed_or_flagged():
    def cut_off(x):
        return np.where(x[:, :1] > 1.21, np.nan, decay(x))

    model = gllim.FunctionModel(cut_off, BOUNDS)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gllim.GllimWarning)
        found = [gllim.invert(model, Y, 0.02, budget=budget) for budget in (40, 400)]
    assert found[0].status == "unreliable"
    assert_agree(found[1], gllim.invert(model, Y, 0.02))


def test_a_store_loses_no_call_and_repeats_none(tmp_path):
    def run(f, y=Y, budget=100, store=tmp_path / "calls.npz"):
        model = gllim.FunctionModel(f, BOUNDS, vectorized=False)
        return gllim.invert(model, y, 0.02, budget=budget, store=store)

    whole, first, second, third = Counted(), Counted(most=27), Counted(), Counted()
    expected = run(whole, store=None)
    with pytest.raises(RuntimeError, match="licence"):
        run(first)
    assert np.array_equal(np.load(tmp_path / "calls.npz")["x"], first.points)
    for f in (second, third):
        assert np.array_equal(run(f).mean, expected.mean)
    assert first.points + second.points == whole.points and not third.points

    # The stored calls use up a budget of their own number, and are free for another observation.
    assert_agree(run(third, budget=len(whole.points)), expected)
    assert not third.points
    assert run(third, 1.1 * Y).status == "ok" and len(third.points) < len(whole.points)
    with pytest.raises(ValueError, match="another function"):
        run(lambda x: decay(x)[:6], Y[:6])


MODEL_FILE = """
import os, numpy as np, gllim
def f(x):
    with open("log", "a+") as log:
        if log.tell() == int(os.environ["LAST"]):
            os._exit(9)
        log.write(".")
    return x[0] * np.exp(-np.linspace(0, 4, 12) / x[1])
model = gllim.FunctionModel(f, [[0.5, 2], [0.5, 5]], vectorized=False)
"""


def test_the_command_goes_on_after_a_crash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.py").write_text(MODEL_FILE)
    np.save("y.npy", [Y, 1.1 * Y])
    line = "invert y.npy --model slow.py:model --noise 0.02 --budget 100 --store calls.npz"
    line += " -o result.csv --report result.html"
    for last, code in ((22, 9), (-1, 0)):
        monkeypatch.setenv("LAST", str(last))
        done = subprocess.run([sys.executable, "-m", "gllim", *line.split()], capture_output=True)
        assert done.returncode == code, done.stderr
        if code:
            with open("calls.npz.journal", "a") as journal:
                journal.write('["a line that was cut sh')
    assert b"21 of them from the store" in done.stderr
    # One call, in the first run alone, counted the bands.
    assert len(np.load("calls.npz")["y"]) + 1 == len((tmp_path / "log").read_text()) <= 100
    assert list(pd.read_csv("result.csv")["status"]) == ["ok", "ok"]
    assert not (tmp_path / "calls.npz.journal").exists()


def test_dask_takes_a_budget():
    import dask.array as da

    import gllim.dask

    model, y = gllim.FunctionModel(decay, [[0.5, 2], [0.5, 5]]), np.outer([1, 1.1, 0.9], Y)
    expected = gllim.invert(model, y, 0.02, budget=100)
    lazy = gllim.dask.invert(model, da.from_array(y, (2, -1)), 0.02, budget=100)
    np.testing.assert_array_equal(lazy.mean.compute(), expected.mean)
    np.testing.assert_array_equal(lazy.quantile(0.1).compute(), expected.quantile(0.1))
    with pytest.raises(TypeError, match="forward model as g"):
        gllim.dask.invert(gllim.GLLiM(), y, 0.02, model=model, budget=100)


def test_hundreds_of_rows_agree_with_the_sampler():
    x = np.random.default_rng(1).uniform([0.7, 1], [1.8, 4], (300, 2))
    y = decay(x) + 0.02 * np.random.default_rng(2).standard_normal((300, 12))
    compare(decay, y, 400, {"bounds": [[0.5, 2], [0.5, 5]]}, noise=0.02)


def test_a_pool_gives_the_same_result():
    models = [
        gllim.FunctionModel(
            lambda x: x[0] * np.exp(-np.linspace(0, 4, 12) / x[1]), BOUNDS, vectorized=False, pool=n
        )
        for n in (None, 2)
    ]
    alone, pooled = (gllim.invert(model, Y, 0.02, budget=80) for model in models)
    assert np.array_equal(alone.mean, pooled.mean)


def test_a_slow_function_is_pointed_to_the_budget():
    slow = Counted(lambda x: time.sleep(0.02) or decay(x))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(gllim.GllimWarning, match=r"minutes\. With budget=200"):
            gllim.invert(gllim.FunctionModel(slow, BOUNDS, vectorized=False), Y, 0.02)
    assert len(slow.points) < 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"budget": 5}, "at least 16"),
        ({"store": "calls.npz"}, "needs a budget"),
        ({"budget": 100, "store": "calls.csv"}, r"\.npz"),
        ({"budget": 100, "target_ess": 0}, "target_ess"),
    ],
)
def test_mistakes_cost_no_call(options, words):
    f = Counted()
    with pytest.raises((ValueError, TypeError), match=words):
        gllim.invert(gllim.FunctionModel(f, BOUNDS, n_bands=12), Y, 0.02, **options)
    assert not f.points
