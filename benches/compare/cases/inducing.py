"""Inducing-point selectors, on uniform points of the unit cube unless a case says otherwise."""

from functools import partial, reduce

import numpy as np
from dppy.finite_dpps import FiniteDPP
from scipy.spatial import cKDTree
from sklearn.cluster import MiniBatchKMeans

from gllim import inducing, kernels

from ..harness import Case, Sides
from ..inducing_baselines import flat_net, gaussian_matrix, greedy_elbo, pivoted_cholesky

TITLE = "Inducing points"


def uniform(n: int, d: int) -> np.ndarray:
    """Points of the unit cube."""
    return np.random.default_rng(0).random((n, d))


def clustered(n: int, d: int) -> np.ndarray:
    """Fifty unit Gaussians, spread over a cube of side 10."""
    rng = np.random.default_rng(0)
    return 10 * rng.random((50, d))[rng.integers(50, size=n)] + rng.normal(size=(n, d))


def mse(x: np.ndarray, z: np.ndarray) -> float:
    """The mean squared distance to the nearest of z."""
    z = np.asarray(z, dtype=float)
    blocks = np.array_split(x, len(x) // 2000 + 1)
    nearest = [((z * z).sum(1) - 2 * b @ z.T).min(1) + (b * b).sum(1) for b in blocks]
    return float(np.concatenate(nearest).mean())


def require(holds: object, failure: str) -> None:
    """Raise unless a check holds."""
    if not holds:
        raise AssertionError(failure)


def no_worse(ours: float, peer: float, slack: float) -> None:
    """Require our error to be at most a fraction `slack` above the peer's."""
    require(ours <= peer * (1 + slack), f"our error is {ours:.5g}, the peer's {peer:.5g}")


def similar_size(ours: int, peer: int, slack: float) -> None:
    """Require two sets to be about as large."""
    require(abs(ours - peer) <= slack * peer, f"we chose {ours} points, the peer {peer}")


def k_means(n: int, d: int, m: int, *, is_clustered: bool = False) -> Sides:
    """Default settings, against 100 iterations of faiss on all the points in single precision."""
    # Imported late, or its loader would log into the table.
    import faiss

    x = clustered(n, d) if is_clustered else uniform(n, d)
    single = x.astype(np.float32)

    def peer() -> np.ndarray:
        model = faiss.Kmeans(d, m, niter=100, min_points_per_centroid=1, max_points_per_centroid=n)
        model.train(single)
        return np.asarray(model.centroids)

    return Sides(
        lambda: inducing.KMeans(m).select(x, seed=0).points,
        peer,
        lambda ours, theirs: no_worse(mse(x, ours), mse(x, theirs), 0.005),
    )


def pivoting(n: int, d: int, m: int, lengthscale: float, *, is_random: bool = False) -> Sides:
    """Both sides leave about as much variance; near ties and draws may go either way."""
    x, kernel = uniform(n, d), kernels.SqExponential(lengthscale)
    selector = inducing.RpCholesky(m) if is_random else inducing.GreedyVarSelection(m)
    rng = np.random.default_rng(0) if is_random else None
    warm_memory(n * m)
    return Sides(
        lambda: selector.select(x, kernel=kernel, seed=0).points,
        lambda: x[pivoted_cholesky(x, m, lengthscale, rng)],
        lambda ours, peer: no_worse(left(x, ours, lengthscale), left(x, peer, lengthscale), 0.1),
    )


def warm_memory(values: int) -> None:
    """Touch this much memory: a virtual machine's first touch would count against one side."""
    np.ones(values)


def left(x: np.ndarray, z: np.ndarray, lengthscale: float) -> float:
    """The mean residual variance on a sample of x."""
    factor = np.linalg.cholesky(gaussian_matrix(z, z, lengthscale) + 1e-10 * np.eye(len(z)))
    features = np.linalg.solve(factor, gaussian_matrix(z, x[:5000], lengthscale))
    return float(1 - (features**2).sum(0).mean())


def greedy() -> Sides:
    """Both sides score fifty candidates on all the rows at each step, and reach a like ELBO."""
    x, kernel = uniform(10_000, 4), kernels.SqExponential(0.3)
    y = np.sin(5 * x[:, 0]) * x[:, 1]

    def loss(z: np.ndarray) -> float:
        elbo = inducing.quality(x, z, kernel=kernel, y=y, noise_variance=0.01).elbo
        return np.nan if elbo is None else -elbo

    return Sides(
        lambda: inducing.Greedy(50, 50).select(x, kernel=kernel, y=y, noise_variance=0.01).points,
        lambda: x[greedy_elbo(x, y, 50, 50, 0.3, 0.01)],
        lambda ours, peer: no_worse(loss(ours), loss(peer), 0.05),
    )


def sequential_dpp() -> Sides:
    """Ten batches of 500, each drawn given the points so far."""
    batches, kernel = np.split(uniform(5000, 4), 10), kernels.SqExponential(0.3)

    def peer() -> np.ndarray:
        z = batches[0][:0]
        for seed, batch in enumerate(batches):
            cross = gaussian_matrix(z, batch, 0.3)
            features = np.linalg.solve(np.linalg.cholesky(gaussian_matrix(z, z, 0.3)), cross)
            given = gaussian_matrix(batch, batch, 0.3) - features.T @ features
            dpp = FiniteDPP("likelihood", L=given)
            z = np.vstack([z, batch[dpp.sample_exact(random_state=seed)]])
        return z

    return Sides(
        lambda: feed(inducing.SeqDpp().start(batches[0], kernel=kernel, seed=0), batches[1:]),
        peer,
        lambda ours, theirs: similar_size(len(ours), len(theirs), 0.15),
    )


def feed(state: inducing.State, batches: list[np.ndarray]) -> np.ndarray:
    """A state's points after these batches."""
    for batch in batches:
        state.update(batch)
    return state.points


def determinantal(m: int | None) -> Sides:
    """One exact draw, kernel matrix included. The crate's own tests check the law."""
    x, kernel = uniform(2000, 4), kernels.SqExponential(0.3)
    selector = inducing.StdDpp() if m is None else inducing.KDpp(m)

    def peer() -> list[int]:
        dpp = FiniteDPP("likelihood", L=gaussian_matrix(x, x, 0.3))
        if m is None:
            return list(dpp.sample_exact(random_state=0))
        return list(dpp.sample_exact_k_dpp(size=m, random_state=0))

    return Sides(
        lambda: selector.select(x, kernel=kernel, seed=0).indices,
        peer,
        lambda ours, theirs: similar_size(len(ours), len(theirs), 0.15 if m is None else 0),
    )


def cover_tree(n: int, d: int, radius: float) -> Sides:
    """Both sides are separated and cover the data."""
    x = uniform(n, d)

    def check(ours: np.ndarray, peer: np.ndarray) -> None:
        tree = cKDTree(ours)
        require(tree.query(x)[0].max() <= radius, "a point is not covered")
        require(not tree.query_pairs(radius), "two points are too close")
        similar_size(len(ours), len(peer), 0.1)

    return Sides(
        lambda: inducing.CoverTree(radius).select(x, seed=0).points,
        lambda: x[flat_net(x, radius)],
        check,
    )


def oips() -> Sides:
    """A correlation threshold is a radius, so both sides choose the same points."""
    x, kernel = uniform(100_000, 4), kernels.SqExponential(0.2)
    return Sides(
        lambda: inducing.Oips(rho=0.8).start(x, kernel=kernel, seed=0).points,
        lambda: x[flat_net(x, 0.2 * np.sqrt(-2 * np.log(0.8)))],
        np.testing.assert_array_equal,
    )


def streamed(selector: inducing.Webscale | inducing.StreamKMeans, slack: float) -> Sides:
    """A hundred batches of 1,000 points in 8 dimensions, reduced to 500."""
    x = uniform(100_000, 8)
    batches = np.split(x, 100)

    def peer() -> np.ndarray:
        model = MiniBatchKMeans(500, n_init=1, compute_labels=False, random_state=0)
        for batch in batches:
            model.partial_fit(batch)
        return np.asarray(model.cluster_centers_)

    return Sides(
        lambda: feed(selector.start(batches[0], seed=0), batches[1:]),
        peer,
        lambda ours, theirs: no_worse(mse(x, ours), mse(x, theirs), slack),
    )


def grid_matrix() -> Sides:
    """The 8,000 × 8,000 kernel matrix of a grid."""
    kernel = kernels.SqExponential(0.3)
    grid = inducing.UniformGrid([0] * 3, [1] * 3, 20)
    warm_memory(2 * 8000**2)
    axis = np.linspace(0, 1, 20)[:, None]
    return Sides(
        lambda: grid.kernel_matrix(kernel),
        lambda: reduce(lambda a, b: np.kron(b, a), [gaussian_matrix(axis, axis, 0.3)] * 3),
        lambda ours, peer: np.testing.assert_allclose(ours[::97], peer[::97], atol=1e-14),
    )


CHOLESKY = "NumPy pivoted Cholesky"
NET = "net on SciPy's k-d tree"
MINI_BATCH = "scikit-learn partial_fit"

CASES = [
    Case("KMeans: N = 100,000, d = 8, m = 500", "faiss", 2, partial(k_means, 100_000, 8, 500)),
    Case(
        "KMeans, clustered: N = 100,000, d = 20, m = 500",
        "faiss",
        2,
        partial(k_means, 100_000, 20, 500, is_clustered=True),
    ),
    Case("KMeans: N = 1,000, d = 8, m = 100", "faiss", 2, partial(k_means, 1000, 8, 100)),
    Case("KMeans: N = 10,000, d = 100, m = 100", "faiss", 2, partial(k_means, 10_000, 100, 100)),
    Case(
        "GreedyVarSelection: N = 100,000, d = 8, m = 500",
        CHOLESKY,
        8,
        partial(pivoting, 100_000, 8, 500, 0.5),
    ),
    Case(
        "GreedyVarSelection: N = 10,000, d = 100, m = 200",
        CHOLESKY,
        2,
        partial(pivoting, 10_000, 100, 200, 3.0),
    ),
    Case(
        "RpCholesky: N = 100,000, d = 8, m = 500",
        CHOLESKY,
        8,
        partial(pivoting, 100_000, 8, 500, 0.5, is_random=True),
    ),
    Case("Greedy: N = 10,000, d = 4, m = s = 50", "NumPy rank-one updates", 2, greedy),
    Case("SeqDpp: 10 batches of 500, d = 4", "DPPy", 2, sequential_dpp),
    Case("StdDpp: N = 2,000, d = 4", "DPPy", 3, partial(determinantal, None)),
    Case("KDpp: N = 2,000, d = 4, m = 100", "DPPy", 2, partial(determinantal, 100)),
    Case("CoverTree: N = 100,000, d = 3, ε = 0.05", NET, 1, partial(cover_tree, 100_000, 3, 0.05)),
    Case("CoverTree: N = 10,000, d = 20, ε = 1.2", NET, 1, partial(cover_tree, 10_000, 20, 1.2)),
    Case("Oips: N = 100,000, d = 4", NET, 2, oips),
    Case(
        "Webscale: 100 batches of 1,000, d = 8, m = 500",
        MINI_BATCH,
        3,
        lambda: streamed(inducing.Webscale(500), 0.01),
    ),
    Case(
        "StreamKMeans: 100 batches of 1,000, d = 8, m = 500",
        MINI_BATCH,
        3,
        lambda: streamed(inducing.StreamKMeans(500), 0.05),
    ),
    Case("Kernel matrix of a 20³ grid", "NumPy Kronecker product", 1, grid_matrix),
]
