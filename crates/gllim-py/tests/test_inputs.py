"""Any real array gives the answer of its float64 values, and anything else a clear error."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gllim
from gllim import xllim


def locked(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    "float16": lambda a: a.astype(np.float16),
    "float32": lambda a: a.astype(np.float32),
    "longdouble": lambda a: a.astype(np.longdouble),
    "int64": lambda a: a.astype(np.int64),
    "int16": lambda a: a.astype(np.int16),
    "big-endian": lambda a: a.astype(">f8"),
    "objects": lambda a: a.astype(object),
    "list": lambda a: a.tolist(),
    "frame": pd.DataFrame,
    "nullable frame": lambda a: pd.DataFrame(a).astype("Float64"),
    "sliced": lambda a: np.repeat(np.repeat(a, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray,
    "read-only": locked,
    "unaligned": unaligned,
    "masked": np.ma.masked_invalid,
}


def answers(x, y, observed, noise):
    model = gllim.GLLiM(3, max_iter=2).fit(x, y)
    posterior = model._invert(observed, noise)
    forward = gllim.FunctionModel(lambda p: 100 * gllim.TestModel()(p / 100), [[0, 100]] * 4)
    refined = forward.refine(None, observed, noise, target_ess=20)
    return model.history, posterior.mean, model.forward(x).mean, refined.mean, forward.to_unit(x)


@pytest.fixture(scope="module")
def whole_numbers(pairs):
    """Values that every dtype holds exactly."""
    x, y = (np.round(100 * values[:300]) for values in pairs)
    return x, y, y[:2].copy(), np.arange(5.0, 23).reshape(2, 9)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_array_gives_the_same_bits_and_is_left_alone(whole_numbers, form):
    given = [FORMS[form](array) for array in whole_numbers]
    before = copy.deepcopy(given)
    for found, expected in zip(answers(*given), answers(*whole_numbers), strict=True):
        assert_array_equal(found, expected)
    for now, then in zip(given, before, strict=True):
        assert_array_equal(np.asarray(now), np.asarray(then))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_array_works_under_xllims_names(whole_numbers, form):
    def mean(x, y, observed, noise):
        model = xllim.GLLiM(2, 9, 4)
        model.initialize(x, y, 1, nb_experiences=1)
        return model.inverseDensities(observed, noise).fullGMM.mean

    columns = [array.T.copy() for array in whole_numbers]
    assert_array_equal(mean(*map(FORMS[form], columns)), mean(*columns))


def test_masked_and_absent_values_are_missing_bands(fitted, pairs):
    y = pairs[1][:2].copy()
    masked = np.ma.array(y.copy(), mask=np.eye(2, 9))
    y[[0, 1], [0, 1]] = np.nan
    nones = [[None if np.isnan(value) else value for value in row] for row in y]
    for form in (masked, nones, pd.DataFrame(y).astype("Float64")):
        assert_array_equal(fitted.invert(form).mean, fitted.invert(y).mean)


def test_c_ordered_float64_is_not_copied(fitted):
    x, y = map(locked, gllim.TestModel().simulate(100_000, noise=0.01))

    def numpy_peak(x, y):
        tracemalloc.start()
        gllim.GLLiM(2, max_iter=1).fit(x, y)
        fitted._invert(y, None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert numpy_peak(x, y) < x.nbytes / 20
    assert numpy_peak(x, np.asfortranarray(y)) > y.nbytes


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("extreme", [np.inf, -1e308, 1e160, 1e-160, 5e-324, 0.0, np.nan])
def test_extreme_values_give_an_answer_or_a_value_error(fitted, pairs, extreme):
    def spoiled(array):
        for place in (np.s_[1, 2], np.s_[1], np.s_[:, 2], np.s_[:]):
            result = array.copy()
            result[place] = extreme
            yield result
        yield array * extreme

    def use(posterior):
        posterior.merge(2).tracks()
        return posterior.to_pandas(), posterior.sample(2), posterior.log_prob(x[:3]), posterior.covs

    def sample(y, noise):
        refined = model.refine(fitted.invert(pairs[1][:3]), y, noise, max_evaluations=2000)
        return refined.to_pandas(), refined.solutions, refined.sample(2)

    (x, y), model = (values[:60] for values in pairs), gllim.TestModel()
    calls = [
        (x, lambda x: gllim.GLLiM(3, max_iter=3).fit(x, y).invert(y).mean),
        (y, lambda y: gllim.GLLiM(max_iter=3).fit(x, y).invert(y).mean),
        (y, lambda y: copy.copy(fitted).partial_fit(x, y).resume(x, y, 2)),
        (x, lambda x: (fitted.forward(x).cov, fitted.bic(x, y), model(x))),
        (y, lambda y: copy.copy(fitted).calibrate(x, y)),
        (y[:3], lambda y: use(fitted.invert(y))),
        (abs(y[:3]), lambda noise: use(fitted.invert(y[:3], noise))),
        (y[:3], lambda y: sample(y, 0.1)),
        (abs(y[:3]), lambda noise: sample(y[:3], noise)),
    ]
    crashes = []
    for number, (array, call) in enumerate(calls):
        for values in spoiled(array):
            try:
                call(values)
            except ValueError:
                pass
            except BaseException as error:  # a Rust panic is not an Exception
                crashes.append((number, repr(error)))
    assert crashes == []


def with_nan(array):
    array = array.copy()
    array[7, 2] = np.nan
    return array


MISTAKES = [
    (lambda g, x, y: gllim.GLLiM(2).fit(x, with_nan(y)), ValueError, "row 7, column 2"),
    (lambda g, x, y: gllim.GLLiM(2).fit(x[1:], y), ValueError, "samples"),
    (lambda g, x, y: gllim.GLLiM(9).fit(x[:5], y[:5]), ValueError, "9 components"),
    (lambda g, x, y: gllim.GLLiM().fit(x[:0], y[:0]), ValueError, "no samples"),
    (lambda g, x, y: gllim.GLLiM().fit(x, y[:, :0]), ValueError, "no columns"),
    (lambda g, x, y: gllim.GLLiM().fit(x, "y.npy"), TypeError, "both"),
    (lambda g, x, y: gllim.GLLiM(2, n_hidden=10).fit(x, y), ValueError, "n_hidden"),
    (lambda g, x, y: gllim.GLLiM(2**63).fit(x, y), ValueError, "components"),
    (lambda g, x, y: gllim.GLLiM(0), ValueError, "n_components"),
    (lambda g, x, y: gllim.GLLiM(-1), ValueError, "n_components"),
    (lambda g, x, y: gllim.GLLiM(2.5), TypeError, "n_components"),
    (lambda g, x, y: gllim.GLLiM(sigma="round"), ValueError, "round"),
    (lambda g, x, y: gllim.GLLiM(tol=np.nan), ValueError, "tol"),
    (lambda g, x, y: gllim.GLLiM(seed=2**64), ValueError, "seed"),
    (lambda g, x, y: gllim.GLLiM(start=3), TypeError, "start"),
    (lambda g, x, y: gllim.GLLiM().invert(y), ValueError, "not trained"),
    (lambda g, x, y: g.invert(y.T), ValueError, "transpose"),
    (lambda g, x, y: g.invert(y[..., None]), ValueError, "bands last"),
    (lambda g, x, y: g.invert(y + 0j), TypeError, "complex"),
    (lambda g, x, y: g.invert(y.astype(str)), TypeError, "real numbers"),
    (lambda g, x, y: g.invert(None), TypeError, "NoneType"),
    (lambda g, x, y: g.invert(sparse.csr_array(y)), TypeError, "dense"),
    (lambda g, x, y: g.invert([[1, 2], [3]]), ValueError, "rectangular"),
    (lambda g, x, y: g.invert(y, -1), ValueError, "noise"),
    (lambda g, x, y: g.invert(y, [1, 2]), ValueError, "noise"),
    (lambda g, x, y: g.invert(y).quantile(5), ValueError, "between 0 and 1"),
    (lambda g, x, y: g.invert(y).sample(2**60), ValueError, "memory"),
    (lambda g, x, y: g.invert(y).draws(0, 2**60), ValueError, "memory"),
    (lambda g, x, y: g.invert(y).draws(20), IndexError, "no row 20"),
    (lambda g, x, y: g.invert(y).log_prob(x[:2]), ValueError, "expected 20"),
    (lambda g, x, y: g.forward(with_nan(x)), ValueError, "row 7"),
    (lambda g, x, y: g.from_parameters(**g.parameters | {"B": y}), ValueError, "B must"),
    (lambda g, x, y: g.from_joint([1], [[0, 0]], [np.eye(3)], 1), ValueError, "mixture"),
    (lambda g, x, y: gllim.invert(g, y), TypeError, "forward model"),
    (lambda g, x, y: gllim.TestModel().simulate(2**62), ValueError, "memory"),
    (lambda g, x, y: gllim.TestModel().refine(g.invert(y), y[:2], 1), ValueError, "expected 20"),
    (lambda g, x, y: gllim.TestModel().refine(None, y, 0, 0), ValueError, "noise"),
    (lambda g, x, y: gllim.TestModel().refine(None, y, 1, sampler="x"), ValueError, "sampler"),
    (lambda g, x, y: gllim.Hapke([[95, 0, 0]]), ValueError, "incidence"),
    (lambda g, x, y: gllim.FunctionModel(np.sin, [[1, 0]]), ValueError, "bounds"),
    (lambda g, x, y: gllim.FunctionModel(np.sum, [[0, 1]]), ValueError, r"\(n, L\) to \(n, D\)"),
]


@pytest.mark.parametrize(("call", "error", "cause"), MISTAKES)
def test_mistakes_name_their_cause(fitted, pairs, call, error, cause):
    with pytest.raises(error, match=cause):
        call(fitted, pairs[0][:20], pairs[1][:20])
