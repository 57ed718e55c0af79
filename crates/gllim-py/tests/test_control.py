"""Threads, Ctrl-C and progress."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gllim


@pytest.fixture(autouse=True)
def default_controls():
    yield
    gllim.set_threads(None)
    gllim.set_progress(None)


def interrupt_endless_fit(pairs, seconds):
    """The signal comes from another Python thread, which can run only if the GIL is released."""
    model = gllim.GLLiM(8, max_iter=10**9, tol=0)
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*pairs)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    return model


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_fit_and_leaves_the_model_as_it_was(pairs, threads):
    gllim.set_threads(threads)
    assert gllim.get_threads() == threads
    with pytest.raises(ValueError, match="not trained"):
        interrupt_endless_fit(pairs, 0.2).summary()


def test_long_work_draws_a_bar_and_clears_it(pairs, capsys):
    gllim.set_progress(True)
    gllim.TestModel().simulate(10)
    assert capsys.readouterr().err == ""
    interrupt_endless_fit(pairs, 1.6)
    *_, drawn, cleared, rest = capsys.readouterr().err.split("\r")
    assert drawn.startswith("training [")
    assert (cleared, rest) == (" " * len(drawn), "")


def test_the_number_of_threads_changes_no_bit(pairs):
    def job(threads):
        gllim.set_threads(threads)
        return gllim.invert(gllim.TestModel(), pairs[1][:4], 0.02, n_samples=9000, n_components=6)

    assert_array_equal(job(1).cov, job(3).cov)


def test_python_threads_can_share_a_model(fitted, pairs):
    def spread(noise):
        return fitted.invert(pairs[1][:500], noise).sd

    levels = np.linspace(0.05, 0.5, 16)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(spread, levels)), [spread(noise) for noise in levels])


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], timeout=120, check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_gets_threads_of_its_own():
    run_python("""
import multiprocessing, gllim
gllim.set_threads(2)
def total(seed):
    return gllim.TestModel().simulate(50_000, seed=seed)[1].sum()
expected = total(1)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(total, [1]).get(60) == expected
""")


def test_only_numpy_is_required():
    run_python("""
import sys
sys.modules.update(dict.fromkeys("dask h5py matplotlib pandas scipy sklearn".split()))
import gllim
from gllim import inducing, kernels, xllim
model = gllim.TestModel()
print(gllim.invert(model, model([0.3] * 4), 0.01, n_samples=500, n_components=2))
""")
