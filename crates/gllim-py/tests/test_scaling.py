"""Files, checkpoints and online fits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_model import assert_same_model

import gllim


def new_model():
    return gllim.GLLiM(6, max_iter=8, tol=0)


def test_npy_files_give_the_model_in_memory(pairs, tmp_path):
    order = np.argsort(pairs[0][:, 0])
    x, y = np.asfortranarray(pairs[0][order]), pairs[1][order].astype(np.float32)
    paths = tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(paths[0], x)
    np.save(paths[1], y)
    found, expected = new_model().fit(*paths), new_model().fit(x, y)
    assert_same_model(found, expected, 1e-8)
    assert_same_model(found.resume(*paths, 2), expected.resume(x, y, 2), 1e-8)
    with pytest.raises(FileNotFoundError):
        new_model().fit(paths[0], tmp_path / "absent.npy")


def test_a_failed_fit_goes_on_from_its_checkpoint(pairs, tmp_path):
    class Failing:
        passes = 0

        def summary(self):
            return gllim._native.Summary.of(*pairs, 0)

        def rows(self, numbers):
            return pairs[0][numbers], pairs[1][numbers]

        def sums(self, model):
            self.passes += 1
            if self.passes == 5:
                raise ConnectionError
            return gllim._native.Sums.of(*pairs, model)

    path = tmp_path / "fit.checkpoint"
    with pytest.raises(ConnectionError):
        new_model()._fit(Failing(), None, path)
    with pytest.raises(ValueError, match="other data"):
        new_model().fit(pairs[0][1:], pairs[1][1:], checkpoint=path)
    found, expected = new_model().fit(*pairs, checkpoint=path), new_model().fit(*pairs)
    assert_same_model(found, expected)
    assert_array_equal(found.history, expected.history)
    assert not path.exists()


def batches(count):
    return [gllim.TestModel().simulate(2000, 0.01, "random", seed) for seed in range(count)]


def test_one_online_pass_nearly_matches_the_batch_fit(pairs):
    stream = batches(60)
    settings = {"n_components": 8, "n_hidden": 0}
    start = gllim.GLLiM(**settings, max_iter=0).fit(*stream[0])
    online, batch = pickle.loads(pickle.dumps(start)), pickle.loads(pickle.dumps(start))
    for x, y in stream:
        online.partial_fit(x, y)
    batch.resume(*map(np.vstack, zip(*stream, strict=True)), max_iter=30)
    before, found, best = (it.log_likelihood(*pairs).mean() for it in (start, online, batch))
    assert found - before > 0.95 * (best - before) > 0


def test_an_online_fit_survives_pickling_and_bad_batches():
    first, second, third = batches(3)
    model = gllim.GLLiM(4).partial_fit(*first).partial_fit(*second)
    again = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="NaN"):
        again.partial_fit(third[0], third[1] * np.nan)
    assert_same_model(again.partial_fit(*third), model.partial_fit(*third))
