"""Inducing-point selectors, on uniform points of the unit cube unless a case says otherwise.

Peers are imported by the cases that use them, since every case starts a process of its own.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce

import numpy as np
from scipy.spatial import cKDTree

from gllim import inducing, kernels

from .. import inducing_baselines as baselines
from ..harness import Case, Sides
from ..inducing_baselines import Lengthscale, Profile, flat_net, kernel_matrix

TITLE = "Inducing points"
# A correlation, and the distance in lengthscales at which the squared exponential has it.
RHO = 0.8
RADIUS_OF_RHO = np.sqrt(-2 * np.log(RHO))


def uniform(n: int, d: int) -> np.ndarray:
    """Points of the unit cube."""
    return np.random.default_rng(0).random((n, d))


def clustered(n: int, d: int) -> np.ndarray:
    """Fifty unit Gaussians, spread over a cube of side 10."""
    rng = np.random.default_rng(0)
    return 10 * rng.random((50, d))[rng.integers(50, size=n)] + rng.normal(size=(n, d))


def stationary(
    d: int, lengthscale: float, *, is_matern: bool
) -> tuple[kernels.Kernel, Lengthscale, Profile]:
    """Our kernel and the baselines'. The Matérn one has lengthscales up to twice the one given."""
    if not is_matern:
        return kernels.SqExponential(lengthscale), lengthscale, baselines.gaussian
    lengthscales = lengthscale * np.linspace(1, 2, d)
    return kernels.Matern52(lengthscales), lengthscales, baselines.matern52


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


def pivoting(
    n: int, d: int, m: int, scale: float, *, is_random: bool = False, is_matern: bool = False
) -> Sides:
    """Both sides leave about as much variance; near ties and draws may go either way."""
    x, (kernel, lengthscale, profile) = uniform(n, d), stationary(d, scale, is_matern=is_matern)
    selector = inducing.RpCholesky(m) if is_random else inducing.GreedyVarSelection(m)
    warm_memory(n * m)

    def peer() -> np.ndarray:
        rng = np.random.default_rng(0) if is_random else None
        return x[baselines.pivoted_cholesky(x, m, lengthscale, profile, rng)]

    def left(z: np.ndarray) -> float:
        """The mean residual variance on a sample of x."""
        own = kernel_matrix(z, z, lengthscale, profile) + 1e-10 * np.eye(len(z))
        cross = kernel_matrix(z, x[:5000], lengthscale, profile)
        return float(1 - (np.linalg.solve(np.linalg.cholesky(own), cross) ** 2).sum(0).mean())

    return Sides(
        lambda: selector.select(x, kernel=kernel, seed=0).points,
        peer,
        lambda ours, theirs: no_worse(left(ours), left(theirs), 0.1),
    )


def warm_memory(values: int) -> None:
    """Touch this much memory: a virtual machine's first touch would count against one side."""
    np.ones(values)


def greedy() -> Sides:
    """Both sides score fifty candidates on all the rows at each step, and reach a like ELBO."""
    x, kernel = uniform(10_000, 4), kernels.SqExponential(0.3)
    y = np.sin(5 * x[:, 0]) * x[:, 1]

    def loss(z: np.ndarray) -> float:
        elbo = inducing.quality(x, z, kernel=kernel, y=y, noise_variance=0.01).elbo
        return np.nan if elbo is None else -elbo

    return Sides(
        lambda: inducing.Greedy(50, 50).select(x, kernel=kernel, y=y, noise_variance=0.01).points,
        lambda: x[baselines.greedy_elbo(x, y, 50, 50, 0.3, 0.01)],
        lambda ours, peer: no_worse(loss(ours), loss(peer), 0.05),
    )


def sequential_dpp() -> Sides:
    """Ten batches of 500, each drawn given the points so far."""
    from dppy.finite_dpps import FiniteDPP

    batches, kernel = np.split(uniform(5000, 4), 10), kernels.SqExponential(0.3)

    def peer() -> np.ndarray:
        z = batches[0][:0]
        for seed, batch in enumerate(batches):
            cross = kernel_matrix(z, batch, 0.3)
            features = np.linalg.solve(np.linalg.cholesky(kernel_matrix(z, z, 0.3)), cross)
            given = kernel_matrix(batch, batch, 0.3) - features.T @ features
            dpp = FiniteDPP("likelihood", L=given)
            z = np.vstack([z, batch[dpp.sample_exact(random_state=seed)]])
        return z

    return Sides(
        lambda: feed(inducing.SeqDpp().start(batches[0], kernel=kernel, seed=0), batches[1:]),
        peer,
        lambda ours, theirs: similar_size(len(ours), len(theirs), 0.15),
    )


def feed(state: inducing.State, batches: Iterable[np.ndarray]) -> np.ndarray:
    """A state's points after these batches."""
    for batch in batches:
        state.update(batch)
    return state.points


def determinantal(m: int | None) -> Sides:
    """One exact draw, kernel matrix included. The crate's own tests check the law."""
    from dppy.finite_dpps import FiniteDPP

    x, kernel = uniform(2000, 4), kernels.SqExponential(0.3)
    selector = inducing.StdDpp() if m is None else inducing.KDpp(m)

    def peer() -> list[int]:
        dpp = FiniteDPP("likelihood", L=kernel_matrix(x, x, 0.3))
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


def oips(n: int, d: int, lengthscale: float) -> Sides:
    """A correlation threshold is a radius, so both sides choose the same points."""
    x, kernel = uniform(n, d), kernels.SqExponential(lengthscale)
    return Sides(
        lambda: inducing.Oips(rho=RHO).start(x, kernel=kernel, seed=0).points,
        lambda: x[flat_net(x, lengthscale * RADIUS_OF_RHO)],
        np.testing.assert_array_equal,
    )


def streamed(
    selector: type[inducing.Webscale | inducing.StreamKMeans], n: int, d: int, m: int, slack: float
) -> Sides:
    """Batches of 1,000 points."""
    from sklearn.cluster import MiniBatchKMeans

    x = uniform(n, d)
    batches = np.split(x, n // 1000)

    def peer() -> np.ndarray:
        model = MiniBatchKMeans(m, n_init=1, compute_labels=False, random_state=0)
        for batch in batches:
            model.partial_fit(batch)
        return np.asarray(model.cluster_centers_)

    return Sides(
        lambda: feed(selector(m).start(batches[0], seed=0), batches[1:]),
        peer,
        lambda ours, theirs: no_worse(mse(x, ours), mse(x, theirs), slack),
    )


def one_by_one(
    selector: inducing.OnlineSelector,
    lengthscale: float | None,
    peer: Callable[[np.ndarray], np.ndarray],
    check: Callable[[np.ndarray, np.ndarray], object],
) -> Sides:
    """2,000 points in 4 dimensions, each a batch of its own. The time is for one."""
    x, kernel = uniform(2000, 4), kernels.SqExponential(lengthscale) if lengthscale else None
    return Sides(
        lambda: feed(selector.start(x[:1], kernel=kernel, seed=0), x[1:]),
        lambda: peer(x),
        check,
        len(x),
        len(x),
    )


def means_one_by_one(selector: inducing.OnlineSelector) -> Sides:
    """Both sides end with about a hundred centres that serve the points about as well."""
    x = uniform(2000, 4)
    peer = partial(baselines.means_one_by_one, m=100)
    return one_by_one(selector, None, peer, lambda a, b: no_worse(mse(x, a), mse(x, b), 0.05))


def oips_one_by_one() -> Sides:
    """Both sides choose the same points."""
    peer = partial(baselines.net_one_by_one, radius=0.2 * RADIUS_OF_RHO)
    return one_by_one(inducing.Oips(rho=RHO), 0.2, peer, np.testing.assert_array_equal)


def dpp_one_by_one() -> Sides:
    """Both sides draw about as many points."""
    peer = partial(baselines.dpp_one_by_one, lengthscale=0.2)
    return one_by_one(inducing.SeqDpp(), 0.2, peer, lambda a, b: similar_size(len(a), len(b), 0.1))


def matrix(n: int, d: int, *, is_matern: bool = False) -> Sides:
    """Between two sets of n points. The peer's ‖a‖² + ‖b‖² − 2a·b loses digits that we keep."""
    a, b = np.split(uniform(2 * n, d), 2)
    kernel, lengthscale, profile = stationary(d, 0.3 * d**0.5, is_matern=is_matern)
    return Sides(
        lambda: kernel(a, b),
        lambda: kernel_matrix(a, b, lengthscale, profile),
        partial(np.testing.assert_allclose, rtol=1e-12),
    )


def grid_matrix() -> Sides:
    """The 8,000 × 8,000 kernel matrix of a grid."""
    kernel = kernels.SqExponential(0.3)
    grid = inducing.UniformGrid([0] * 3, [1] * 3, 20)
    warm_memory(2 * 8000**2)
    axis = np.linspace(0, 1, 20)[:, None]
    return Sides(
        lambda: grid.kernel_matrix(kernel),
        lambda: reduce(lambda a, b: np.kron(b, a), [kernel_matrix(axis, axis, 0.3)] * 3),
        lambda ours, peer: np.testing.assert_allclose(ours[::97], peer[::97], atol=1e-14),
    )


CHOLESKY = "NumPy pivoted Cholesky"
NET = "net on SciPy's k-d tree"
MINI_BATCH = "scikit-learn partial_fit"
MATERN = "Matérn 5/2 by dimension"


def k_means_case(n: int, d: int, m: int) -> Case:
    """A row for `KMeans` on uniform points."""
    return Case(f"KMeans: N = {n:,}, d = {d}, m = {m:,}", "faiss", 2, partial(k_means, n, d, m))


def pivoting_case(n: int, d: int, m: int, scale: float, at_least: float = 2, **kind: bool) -> Case:
    """A row for `GreedyVarSelection`, or for `RpCholesky`."""
    name = "RpCholesky" if kind.get("is_random") else "GreedyVarSelection"
    name += f", {MATERN}" if kind.get("is_matern") else ""
    sides = partial(pivoting, n, d, m, scale, **kind)
    return Case(f"{name}: N = {n:,}, d = {d}, m = {m}", CHOLESKY, at_least, sides)


def cover_tree_case(n: int, d: int, radius: float) -> Case:
    """A row for `CoverTree`."""
    name = f"CoverTree: N = {n:,}, d = {d}, ε = {radius}"
    return Case(name, NET, 1, partial(cover_tree, n, d, radius))


def streamed_cases(n: int, d: int, m: int) -> list[Case]:
    """A row for each online k-means."""
    shape = f"{n // 1000} batches of 1,000, d = {d}, m = {m}"
    return [
        Case(f"{kind.__name__}: {shape}", MINI_BATCH, 3, partial(streamed, kind, n, d, m, slack))
        for kind, slack in ((inducing.Webscale, 0.01), (inducing.StreamKMeans, 0.05))
    ]


def matrix_case(n: int, d: int, *, is_matern: bool = False) -> Case:
    """A row for a kernel matrix."""
    name = f"Kernel matrix, {MATERN if is_matern else 'SqExponential'}: {n:,} × {n:,}, d = {d}"
    return Case(name, "NumPy", 2, partial(matrix, n, d, is_matern=is_matern))


CASES = [
    k_means_case(100_000, 8, 500),
    Case(
        "KMeans, clustered: N = 100,000, d = 20, m = 500",
        "faiss",
        2,
        partial(k_means, 100_000, 20, 500, is_clustered=True),
    ),
    k_means_case(1000, 8, 100),
    k_means_case(10_000, 100, 100),
    k_means_case(10_000, 1, 100),
    k_means_case(20_000, 20, 2000),
    k_means_case(2000, 100, 500),
    pivoting_case(100_000, 8, 500, 0.5, 8),
    pivoting_case(10_000, 100, 200, 3.0),
    pivoting_case(10_000, 2, 100, 0.3),
    pivoting_case(10_000, 1, 50, 0.05),
    pivoting_case(100, 4, 20, 0.5),
    pivoting_case(1_000_000, 2, 20, 0.3),
    pivoting_case(20_000, 8, 200, 0.5, is_matern=True),
    pivoting_case(100_000, 8, 500, 0.5, 8, is_random=True),
    pivoting_case(20_000, 8, 200, 0.5, is_random=True, is_matern=True),
    Case("Greedy: N = 10,000, d = 4, m = s = 50", "NumPy rank-one updates", 2, greedy),
    Case("SeqDpp: 10 batches of 500, d = 4", "DPPy", 2, sequential_dpp),
    Case("StdDpp: N = 2,000, d = 4", "DPPy", 3, partial(determinantal, None)),
    Case("KDpp: N = 2,000, d = 4, m = 100", "DPPy", 2, partial(determinantal, 100)),
    cover_tree_case(100_000, 3, 0.05),
    cover_tree_case(10_000, 20, 1.2),
    Case("Oips: N = 100,000, d = 4", NET, 2, partial(oips, 100_000, 4, 0.2)),
    Case("Oips: N = 1,000,000, d = 1", NET, 2, partial(oips, 1_000_000, 1, 0.002)),
    *streamed_cases(100_000, 8, 500),
    *streamed_cases(20_000, 100, 200),
    Case("Oips: a batch of one, d = 4", "NumPy", 2, oips_one_by_one),
    Case("SeqDpp: a batch of one, d = 4", "NumPy", 2, dpp_one_by_one),
    *(
        Case(
            f"{kind.__name__}: a batch of one, d = 4, m = 100",
            "NumPy",
            2,
            partial(means_one_by_one, kind(100)),
        )
        for kind in (inducing.Webscale, inducing.StreamKMeans)
    ),
    matrix_case(1000, 1),
    matrix_case(1000, 100),
    matrix_case(1000, 8, is_matern=True),
    matrix_case(100, 100, is_matern=True),
    Case("Kernel matrix of a 20³ grid", "NumPy Kronecker product", 1, grid_matrix),
]
