"""Pickles of format version 1 must open in every later release."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from stored_samples import X, Y, answer

EVERY_KIND = pickle.loads((Path(__file__).parent / "data/version-1-every-kind.pickle").read_bytes())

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
    for name, (found, expected) in stored.items():
        assert_allclose(QUESTIONS[name](found), expected, rtol=1e-7, err_msg=name)


def assert_same(found, expected):
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-12)
    else:
        assert found == expected


@pytest.mark.filterwarnings("ignore::gllim.GllimWarning")
@pytest.mark.parametrize("name", EVERY_KIND)
def test_every_kind_of_version_1_opens_whole_and_is_stored_again(name):
    pickled, expected = EVERY_KIND[name]
    assert_same(answer(name, pickle.loads(pickled)), expected)
    assert_same(answer(name, pickle.loads(pickle.dumps(pickle.loads(pickled)))), expected)
