"""The selectors as Python users meet them. Their numerics are tested in Rust."""

import copy
import functools
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gllim
from gllim import inducing, kernels

X = np.random.default_rng(0).random((600, 2))
Y = np.sin(6 * X[:, 0])
K = kernels.SqExponential(lengthscale=0.2)
ONLINE = [
    inducing.Oips(rho=0.8, kmin=10, kmax=None),
    inducing.Oips(kmax=5),
    inducing.UniGrid(4),
    inducing.SeqDpp(),
    inducing.StreamKMeans(12),
    inducing.Webscale(12),
]
SIZED = [
    inducing.KMeans(12),
    inducing.RandomSubset(12),
    inducing.KDpp(12),
    inducing.Greedy(12, 20),
    inducing.GreedyVarSelection(12, tol=1e-6),
    inducing.RpCholesky(12),
]
ALL = [*SIZED, inducing.StdDpp(), inducing.CoverTree(0.2, lloyd=False), *ONLINE]


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("selector", ALL, ids=repr)
@pytest.mark.parametrize("kernel", [K, None])
def test_every_selector_selects(selector, kernel):
    options = {"kernel": kernel, "y": Y, "noise_variance": 0.1, "seed": 3}
    z = selector.select(X, **options)
    assert z.points.shape == (12 if selector in SIZED else len(z), 2)
    assert len(np.unique(z, axis=0)) == len(z) > 0
    assert not z.approximate
    if z.indices is not None:
        np.testing.assert_array_equal(X[z.indices], z.points)
    for same in (pickled(selector), eval(repr(selector), vars(inducing))):
        again = same.select(np.asfortranarray(X), **options)
        np.testing.assert_array_equal(again.points, pickled(z).points)


def test_quality_and_gains_match_the_dense_formulas():
    indices, gains = inducing.Greedy(8).steps(X, K, y=Y, noise_variance=0.1)

    def dense(z):
        q = K(X, z) @ np.linalg.solve(K(z), K(z, X))
        cov = q + 0.1 * np.eye(len(X))
        fit = np.linalg.slogdet(2 * np.pi * cov)[1] + Y @ np.linalg.solve(cov, Y)
        residuals = 1 - np.diag(q)
        return -fit / 2 - residuals.sum() / 0.2, residuals

    z = X[indices]
    elbo, residuals = dense(z)
    nearest = np.linalg.norm(X[:, None] - z, axis=2).min(axis=1)
    found = inducing.quality(X, z, K, y=Y, noise_variance=0.1)
    assert found.elbo == pytest.approx(elbo)
    assert gains[-1] == pytest.approx(elbo - dense(z[:-1])[0])
    assert found.mean_residual_variance == pytest.approx(residuals.mean())
    assert found.max_residual_variance == pytest.approx(residuals.max())
    assert found.mean_squared_distance == pytest.approx(np.mean(nearest**2))
    assert found.covering_radius == pytest.approx(nearest.max())
    assert inducing.quality(X, z).elbo is None


def test_weights_count():
    z = inducing.KMeans(1).select(X, weights=X[:, 0])
    np.testing.assert_allclose(z.points[0], np.average(X, axis=0, weights=X[:, 0]))


def test_a_draw_from_many_points_says_that_it_is_approximate():
    z = inducing.KDpp(10).select(np.linspace(0, 10, 20_000), K)
    assert repr(z) == "<Selection of 10 points in dimension 1, with indices, approximate>"


@pytest.mark.parametrize("selector", ONLINE, ids=repr)
def test_a_state_resumes_from_any_copy(selector, tmp_path):
    state = selector.start(X[:200], kernel=K, seed=1)
    before = state.points
    state.save(tmp_path / "state.gllim")
    copies = [
        pickled(state),
        copy.copy(state),
        copy.deepcopy(state),
        inducing.load(tmp_path / "state.gllim"),
    ]
    expected = state.updated(2 * X[200:]).update(X[0]).points
    np.testing.assert_array_equal(state.points, before)
    for each in [*copies, state]:
        np.testing.assert_array_equal(each.update(2 * X[200:]).update(X[0]), expected)
        assert each.seen == 601
    assert repr(state).startswith(f"<{type(selector).__name__} state: {len(expected)} points")


@pytest.mark.parametrize("selector", ONLINE, ids=repr)
def test_a_bad_batch_leaves_the_state_alone(selector):
    state = selector.start(X, kernel=K)
    before = pickle.dumps(state)
    with pytest.raises(ValueError, match="coordinate 1 of point 600 is NaN"):
        state.update([*(2 * X), [0.0, np.nan]])
    with pytest.raises(ValueError, match="2 columns"):
        state.update(np.zeros((4, 3)))
    assert pickle.dumps(state) == before


def test_a_state_extends_a_selection_and_keeps_its_kernel():
    z = inducing.KMeans(5).select(X)
    mixed = 2 * (kernels.Matern32([0.1, 0.3], 4) + K * kernels.RationalQuadratic(alpha=3))
    state = pickled(inducing.Oips().start_from(z, mixed).update(X))
    np.testing.assert_array_equal(state.points[:5], z.points)
    assert (state.kernel, state.rho, state.grid) == (mixed, 0.8, None)
    guess = X.std(0) * kernels.median_distance(X / X.std(0))
    np.testing.assert_allclose(inducing.Oips().start(X).kernel.lengthscale, guess)


def test_a_lengthscale_that_cannot_be_guessed_is_refused():
    for start in inducing.Oips().start, inducing.SeqDpp().start_from:
        with pytest.raises(ValueError, match="two different points"):
            start(X[[0, 0]])
        assert len(start(X[:1], kernels.SqExponential(1.0)).points) == 1
    assert len(inducing.Oips().select(X[:1]).points) == 1
    assert len(inducing.StreamKMeans(5).start(X[:1]).points) == 1


def test_threads_can_share_a_state():
    state = inducing.Webscale(20).start(X)
    with ThreadPoolExecutor(4) as pool:
        shapes = set(pool.map(lambda _: state.update(X).points.shape, range(200)))
    assert (shapes, state.seen) == ({(20, 2)}, 201 * len(X))


def test_threads_change_nothing():
    results = []
    try:
        for threads in (1, 2):
            gllim.set_threads(threads)
            results.append(
                [each.select(X, K, y=Y, noise_variance=0.1).points.tolist() for each in ALL]
            )
    finally:
        gllim.set_threads(None)
    assert results[0] == results[1]


@pytest.mark.parametrize("selector", [inducing.Oips(), inducing.SeqDpp()], ids=repr)
def test_ctrl_c_leaves_the_state_alone(selector):
    x = np.random.default_rng(1).random((400_000, 30))
    state = selector.start(x[:5], kernel=K)
    before = state.points
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            state.update(x)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(state.points, before)


def test_a_grid_is_lazy():
    grid = pickled(inducing.UniGrid(4).start([[0, 5, 1], [3, 5, 2]]).grid)
    expected = np.stack(np.meshgrid(*grid.axes, indexing="ij"), axis=-1)
    assert (grid.shape, len(grid)) == ((4, 1, 4), 16)
    np.testing.assert_array_equal(grid.points, expected.reshape(-1, 3))
    np.testing.assert_array_equal(list(grid), grid.points)
    np.testing.assert_array_equal(grid[2, 0, -1], expected[2, 0, -1])
    k = kernels.SqExponential([1, 2, 3], 4)
    np.testing.assert_allclose(grid.kernel_matrix(k), k(grid), rtol=1e-13)
    np.testing.assert_allclose(
        functools.reduce(np.kron, grid.kronecker_factors(k)), k(grid), rtol=1e-13
    )

    vast = inducing.UniGrid(10).start(np.eye(30))
    assert vast.grid.size == 10**30
    assert f"{10**30:,} points" in repr(vast)
    np.testing.assert_array_equal(vast.grid[-1], np.ones(30))
    np.testing.assert_array_equal(inducing.UniGrid(2).start(np.eye(200)).grid[-1], np.ones(200))
    for listing in (lambda: vast.points, lambda: vast.grid.kernel_matrix(K)):
        with pytest.raises(ValueError, match="1e30 points is too large"):
            listing()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: inducing.KMeans(0), "m must be at least 1"),
        (lambda: inducing.KMeans(None), "needs the setting m"),
        (lambda: inducing.Oips(rho=np.nan), "rho must be"),
        (lambda: inducing.Oips(kmin=10, kmax=5), "kmin must be at most kmax"),
        (lambda: inducing.KMeans(601).select(X), "601 of 600"),
        (lambda: inducing.Webscale(3).select(X[:0]), "no points"),
        (lambda: inducing.Webscale(3).start(np.zeros((3, 0))), "dimension"),
        (lambda: inducing.KDpp(3).select([0, 0, 1, 1]), "rank 2"),
        (lambda: inducing.Greedy(3, 3).select(X, K), "needs targets"),
        (lambda: inducing.Greedy(3, 3).select(X, K, noise_variance=1), "needs y"),
        (lambda: inducing.Greedy(3, 3).select(X, K, y=X, noise_variance=1), "one value per point"),
        (lambda: inducing.Oips().select(X, weights=X[:, 0]), "cannot use weights"),
        (lambda: inducing.Oips().start(X, kernels.Matern12([1, 2, 3])), "3 lengthscales"),
        (lambda: inducing.UniformGrid([0, 1], [1, 0], 3), "dimension 1 is above"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_wrong_types_and_damaged_files_are_refused(tmp_path):
    with pytest.raises(TypeError, match=r"one of gllim\.kernels"):
        inducing.RpCholesky(3).select(X, kernel=np.dot)
    with pytest.raises(TypeError, match="m must be an integer"):
        inducing.KDpp(2.5)
    with pytest.raises(AttributeError, match="never change"):
        inducing.KMeans(3).m = 4
    path = tmp_path / "state.gllim"
    with pytest.raises(FileNotFoundError):
        inducing.load(path)
    inducing.Oips().start(X, K).save(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"state\.gllim"):
        inducing.load(path)
