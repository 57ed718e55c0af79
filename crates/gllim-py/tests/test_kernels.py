"""Kernels against their formulas in NumPy."""

import pickle

import numpy as np
import pytest

from gllim import kernels

RNG = np.random.default_rng(0)
A, B = RNG.random((40, 3)), RNG.random((25, 3))
PROFILES = {
    kernels.SqExponential: lambda r: np.exp(-(r**2) / 2),
    kernels.Matern12: lambda r: np.exp(-r),
    kernels.Matern32: lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    kernels.Matern52: lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    kernels.RationalQuadratic: lambda r: (1 + r**2 / 4) ** -2,
}


def distances(a, b):
    return np.linalg.norm(a[:, None] - b, axis=2)


@pytest.mark.parametrize("family", PROFILES)
@pytest.mark.parametrize("lengthscale", [0.4, np.array([0.2, 1.0, 3.0])])
def test_matrices_follow_the_formulas(family, lengthscale):
    k = family(lengthscale=lengthscale, variance=2.5)
    expected = 2.5 * PROFILES[family](distances(A / lengthscale, B / lengthscale))
    np.testing.assert_allclose(k(A, B), expected, rtol=1e-13)
    np.testing.assert_allclose(k(B, A), expected.T, rtol=1e-13)
    np.testing.assert_array_equal(k(A), k(A).T)
    np.testing.assert_array_equal(k.diagonal(A), np.diag(k(A)))
    np.testing.assert_array_equal(k.lengthscale, lengthscale)
    assert k.separable == (family is kernels.SqExponential)


def test_kernels_combine_print_and_pickle():
    a, b = kernels.Matern32([1, 2, 3]), kernels.RationalQuadratic(0.5, 2, alpha=0.7)
    k = (a + np.float64(3) * b * a).with_lengthscale(2)
    x = A / 2
    np.testing.assert_allclose(k(A), a(x) + 3 * b(x) * a(x), rtol=1e-13)
    assert repr(b) == "RationalQuadratic(lengthscale=0.5, variance=2.0, alpha=0.7)"
    for copy in (eval(repr(k), vars(kernels)), pickle.loads(pickle.dumps(k))):
        assert copy == k != a
        assert hash(copy) == hash(k)


def test_any_array_gives_the_same_matrix():
    k, whole = kernels.Matern52(3), np.arange(12).reshape(4, 3)
    expected = k(whole.astype(float))
    for same in (whole, whole.tolist(), np.asfortranarray(whole, dtype=np.float32)):
        np.testing.assert_array_equal(k(same), expected)
    assert k([0, 1, 2]).shape == (3, 3)
    assert k(A, A[0]).shape == (40, 1)
    assert k(A[:0], B).shape == (0, 25)


def test_median_distance():
    expected = np.median(distances(A, A)[np.triu_indices(len(A), 1)])
    assert kernels.median_distance(A) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.SqExponential(0), "lengthscale must be positive"),
        (lambda: kernels.SqExponential([]), "one per dimension"),
        (lambda: kernels.SqExponential(variance=np.nan), "variance must be positive"),
        (lambda: -1 * kernels.Matern12(), "variance must be positive"),
        (lambda: kernels.RationalQuadratic(alpha=0), "alpha must be positive"),
        (lambda: kernels.Matern12([1, 2])(A), "2 lengthscales"),
        (lambda: kernels.Matern12([1, 2]).diagonal(A), "2 lengthscales"),
        (lambda: kernels.Matern12()(A, B[:, :2]), "3 columns"),
        (lambda: kernels.Matern12()([[0.0], [np.inf]]), "point 1 is inf"),
        (lambda: kernels.Matern12()(np.zeros((3, 0))), "dimension 0"),
        (lambda: kernels.Matern12()(np.zeros(10**7)), "does not fit in memory"),
        (lambda: kernels.median_distance(np.ones((5, 2))), "two different points"),
        (lambda: sum([kernels.Matern12()] * 1000, kernels.Matern12()), "at most 512 parts"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
