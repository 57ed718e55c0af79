"""Pickles of format version 1 must open in every later release.

Running this file writes the sample of a new version. A released sample never changes.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import gllim
from gllim import inducing, kernels

X = np.array([[0.2, 0.4, 0.1, 0.6], [0.7, 0.5, 0.8, 0.3]])
Y = gllim.TestModel()(X)

# What each stored object is asked, to show that it is whole.
QUESTIONS = {
    "model": lambda model: model.log_likelihood(X, Y),
    "online model": lambda model: model.log_likelihood(X, Y),
    "posterior": lambda posterior: posterior.quantile(0.3),
    "merged": lambda posterior: posterior.means,
    "prediction": lambda prediction: prediction.sd,
    "refined": lambda refined: refined.quantile(0.3),
    "hapke": lambda model: model(X),
    "kernel": lambda kernel: kernel(X, X),
    "selection": lambda selection: selection.points,
    "state": lambda state: state.points,
}


def test_version_1_pickles_always_open(data):
    stored = pickle.loads((data / "version-1.pickle").read_bytes())
    assert stored.keys() == QUESTIONS.keys()
    for name, (found, answer) in stored.items():
        assert_allclose(QUESTIONS[name](found), answer, rtol=1e-7, err_msg=name)


def samples():
    forward, kernel = gllim.TestModel(), kernels.Matern32(0.5)
    x, y = forward.simulate(400, noise=0.01)
    model = gllim.GLLiM(3, n_hidden=1).fit(x, y)
    posterior = model.invert(Y, 0.05)
    return {
        "model": model,
        "online model": gllim.GLLiM(2, n_hidden=0).partial_fit(x, y).partial_fit(x, y),
        "posterior": posterior,
        "merged": posterior.merge(2),
        "prediction": model.forward(X, 0.01),
        "refined": forward.refine(posterior, Y, 0.05, kept_draws=20).to_physical(),
        "hapke": gllim.Hapke([[10, 30, 0], [40, 20, 90]], parameters=4),
        "kernel": kernel,
        "selection": inducing.RpCholesky(3).select(x, kernel=kernel),
        "state": inducing.Oips().start(x[:10], kernel=kernel),
    }


if __name__ == "__main__":
    answered = {name: (it, QUESTIONS[name](it).tolist()) for name, it in samples().items()}
    with Path(sys.argv[1]).open("xb") as file:
        pickle.dump(answered, file, protocol=4)
