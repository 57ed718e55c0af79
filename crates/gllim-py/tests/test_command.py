"""The command that the package installs, which can call a Python model."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose

import gllim
from gllim.__main__ import load_named

SOURCE = """
import numpy as np
import gllim

def decay(x, gain=1):
    print("chatter")
    return gain * x[:, :1] * np.exp(-np.arange(6) / x[:, 1:])

def failing(x):
    raise KeyError("the solver's own message")

prior = {"amplitude": (50, 200), "tau": (1, 10)}
plain = gllim.FunctionModel(decay, prior=prior)
gained = gllim.FunctionModel(decay, prior=prior, given=["gain"])
broken = gllim.FunctionModel(failing, prior=prior, n_bands=6)
squares = gllim.noise.Custom(lambda f, y: -0.5 * ((f - y) ** 2).sum(1))
"""
Y = 120 * np.exp(-np.arange(6) / 4) + np.random.default_rng(0).normal(0, 1, (2, 6))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("curves.py").write_text(SOURCE)
    pandas.DataFrame(Y, columns=list("abcdef")).to_csv("obs.csv", index=False)

    def run(arguments, fails_with=None):
        program = [sys.executable, "-m", "gllim", *arguments.split()]
        done = subprocess.run(program, capture_output=True, text=True, timeout=120)
        if fails_with:
            assert done.returncode in (1, 2) and fails_with in done.stderr, done.stderr
            return None
        assert done.returncode == 0, done.stderr
        return pandas.read_csv(io.StringIO(done.stdout))

    return run


def test_its_table_is_pythons(command):
    frame = pandas.DataFrame(Y * [[1], [3]], columns=list("abcdef"))
    frame.assign(gain=[1, 3]).to_csv("obs.csv", index=False)
    options = "--likelihood student:5 --noise 2 --prior tau=log-uniform:1,10"
    table = command(f"invert obs.csv --model curves.py:gained {options}")
    model = load_named("curves.py:gained", gllim.ForwardModel).with_prior(
        {"tau": gllim.priors.LogUniform(1, 10)}
    )
    expected = gllim.invert(model, frame, gllim.noise.Student(2, 5), given=[1, 3]).to_pandas()
    pandas.testing.assert_frame_equal(table.drop(columns="gain"), expected, check_dtype=False)
    assert_allclose(table["amplitude_mean"], 120, atol=3)


def test_it_takes_a_likelihood_of_your_own(command):
    own = command("invert obs.csv --model curves.py:plain --likelihood curves.py:squares")
    usual = command("invert obs.csv --model curves.py:plain --noise 1")
    assert_allclose(own[["tau_mean", "tau_sd"]], usual[["tau_mean", "tau_sd"]], rtol=0.1)


def test_a_function_trained_in_python_gives_physical_units(command):
    load_named("curves.py:plain", gllim.ForwardModel).train(2000, n_components=8, n_hidden=0).save(
        "model.gllim"
    )
    table = command("invert obs.csv --trained model.gllim --noise 1")
    assert_allclose(table["amplitude_mean"], 120, atol=3)
    Path("x.csv").write_text("amplitude,tau\n120,4\n")
    assert_allclose(command("predict x.csv --trained model.gllim")["y1"], 120, atol=2)
    refining = "invert obs.csv --trained model.gllim --noise 1 --model curves.py:plain"
    assert_allclose(command(refining)["tau_mean"], 4, atol=0.2)
    command(f"{refining} --prior tau=1:20", fails_with="another prior of tau")


def test_a_version_1_model_that_lost_its_bounds_needs_its_function(command, data):
    stored = pickle.loads((data / "version-1-every-kind.pickle").read_bytes())
    pickle.loads(stored["model: function"][0]).save("old.gllim")
    command("invert obs.csv --trained old.gllim", fails_with="did not save its bounds")
    table = command("invert obs.csv --trained old.gllim --model curves.py:plain --no-refine")
    assert_allclose(table["amplitude_mean"], 120, atol=10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model curves.py:absent", "it has plain, gained, broken"),
        ("--model absent.py:plain", "no such file"),
        ("--model curves.py:broken", "the solver's own message"),
        ("--model curves.py:gained", "given gain"),
        ("--model curves.py:plain --prior k=1", "no parameter"),
        ("--modle test", "unexpected argument"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_nothing(command, arguments, cause):
    command(f"invert obs.csv --noise 1 -o out.csv {arguments}", fails_with=cause)
    assert {path.name for path in Path().iterdir()} <= {"curves.py", "obs.csv", "__pycache__"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_too_many_draws_are_a_memory_error():
    script = """
import resource, gllim
model = gllim.TestModel()
resource.setrlimit(resource.RLIMIT_AS, (5 << 30, 5 << 30))
try:
    model.refine(None, model([0.5] * 4), 0.1, sampler=gllim.Plain(10**8))
except MemoryError:
    print("refused")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.strip() == b"refused", done.stderr
