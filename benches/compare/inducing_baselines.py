"""What someone would write in NumPy and SciPy to choose inducing points."""

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist


def gaussian_matrix(a: np.ndarray, b: np.ndarray, lengthscale: float) -> np.ndarray:
    """The squared exponential kernel between rows."""
    return np.asarray(np.exp(cdist(a, b, "sqeuclidean") / (-2 * lengthscale**2)))


def pivoted_cholesky(
    x: np.ndarray, m: int, lengthscale: float, rng: np.random.Generator | None = None
) -> list[int]:
    """Column by column. Pivots have the largest residual, or with `rng` are drawn by it."""
    x = x / lengthscale
    half_norms = 0.5 * (x * x).sum(1)
    residuals, factor = np.ones(len(x)), np.empty((m, len(x)))
    pivots = []
    for j in range(m):
        if rng is None:
            pivot = int(residuals.argmax())
        else:
            ends = residuals.cumsum()
            pivot = int(ends.searchsorted(rng.random() * ends[-1]))
        column = np.exp(x @ x[pivot] - half_norms - half_norms[pivot])
        column -= factor[:j, pivot] @ factor[:j]
        factor[j] = column / np.sqrt(residuals[pivot])
        residuals -= factor[j] ** 2
        pivots.append(pivot)
    return pivots


def flat_net(x: np.ndarray, radius: float) -> list[int]:
    """In order, each point that is not within `radius` of one already taken."""
    tree = cKDTree(x, balanced_tree=False, compact_nodes=False)
    covered = np.zeros(len(x), dtype=bool)
    taken, index = [], 0
    while not covered[index]:
        taken.append(index)
        covered[tree.query_ball_point(x[index], radius)] = True
        index += int(covered[index:].argmin())
    return taken


def greedy_elbo(
    x: np.ndarray, y: np.ndarray, m: int, s: int, lengthscale: float, noise_variance: float
) -> list[int]:
    """The best of s random candidates at each step, by rank-one updates over all the rows."""
    rng, v = np.random.default_rng(0), noise_variance
    features = np.empty((m, len(x)))
    chosen: list[int] = []
    for j in range(m):
        known, candidates = features[:j], rng.choice(len(x), s, replace=False)
        candidates = np.setdiff1d(candidates, chosen).astype(int)
        new = gaussian_matrix(x[candidates], x, lengthscale) - known[:, candidates].T @ known
        new /= np.sqrt(new[np.arange(len(candidates)), candidates])[:, None]
        products, squares = new @ known.T, np.einsum("ij,ij->i", new, new)
        weights = np.linalg.solve(v * np.eye(j) + known @ known.T, products.T).T
        delta = v + squares - (weights * products).sum(1)
        fit = (new @ y - weights @ (known @ y)) ** 2 / delta
        best = int(np.argmax((fit + squares) / v - np.log(delta)))
        features[j] = new[best]
        chosen.append(int(candidates[best]))
    return chosen
