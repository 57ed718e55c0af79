"""What someone would write in NumPy and SciPy to choose inducing points."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtpsv
from scipy.spatial import cKDTree

Lengthscale = float | np.ndarray
# Overwrites an array of −r²/2 with the kernel's values, and returns it.
Profile = Callable[[np.ndarray], np.ndarray]


def gaussian(exponents: np.ndarray) -> np.ndarray:
    """The squared exponential profile."""
    return np.asarray(np.exp(exponents, out=exponents))


def matern52(exponents: np.ndarray) -> np.ndarray:
    """The Matérn 5/2 profile."""
    exponents *= -10
    s = np.sqrt(np.abs(exponents, out=exponents))
    exponents *= 1 / 3
    exponents += s
    exponents += 1
    exponents *= np.exp(np.negative(s, out=s), out=s)
    return exponents


def lifted(x: np.ndarray, lengthscale: Lengthscale, norm_at: int) -> np.ndarray:
    """Columns whose products are −r²/2, when `norm_at` is −1 for one side and −2 for the other."""
    columns = np.ones((x.shape[1] + 2, len(x)))
    scaled = np.divide(x.T, np.reshape(lengthscale, (-1, 1)), out=columns[:-2])
    columns[norm_at] = -0.5 * np.einsum("ij,ij->j", scaled, scaled)
    return columns


def kernel_matrix(
    a: np.ndarray, b: np.ndarray, lengthscale: Lengthscale, profile: Profile = gaussian
) -> np.ndarray:
    """The kernel between rows: one matrix product, then the profile on pieces held in cache."""
    matrix = lifted(a, lengthscale, -1).T @ lifted(b, lengthscale, -2)
    values = matrix.reshape(-1)
    for start in range(0, len(values), 1 << 15):
        profile(values[start : start + (1 << 15)])
    return np.asarray(matrix)


def pivoted_cholesky(
    x: np.ndarray,
    m: int,
    lengthscale: Lengthscale,
    profile: Profile,
    rng: np.random.Generator | None = None,
) -> list[int]:
    """Column by column. Pivots have the largest residual, or with `rng` are drawn by it."""
    columns = lifted(x, lengthscale, -1)
    swapped = [*range(x.shape[1]), -1, -2]
    residuals, factor = np.ones(len(x)), np.empty((m, len(x)))
    pivots = []
    for j in range(m):
        if rng is None:
            pivot = int(residuals.argmax())
        else:
            ends = residuals.cumsum()
            pivot = int(ends.searchsorted(rng.random() * ends[-1]))
        if residuals[pivot] < 1e-12:
            break
        column = profile(columns[swapped, pivot] @ columns)
        column -= factor[:j, pivot] @ factor[:j]
        np.multiply(column, residuals[pivot] ** -0.5, out=factor[j])
        residuals -= np.square(factor[j], out=column)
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
        new = kernel_matrix(x[candidates], x, lengthscale) - known[:, candidates].T @ known
        new /= np.sqrt(new[np.arange(len(candidates)), candidates])[:, None]
        products, squares = new @ known.T, np.einsum("ij,ij->i", new, new)
        weights = np.linalg.solve(v * np.eye(j) + known @ known.T, products.T).T
        delta = v + squares - (weights * products).sum(1)
        fit = (new @ y - weights @ (known @ y)) ** 2 / delta
        best = int(np.argmax((fit + squares) / v - np.log(delta)))
        features[j] = new[best]
        chosen.append(int(candidates[best]))
    return chosen


def net_one_by_one(x: np.ndarray, radius: float) -> np.ndarray:
    """`flat_net` for points that arrive one at a time."""
    z, half_norms, count = np.empty_like(x), np.empty(len(x)), 0
    for point in x:
        half_norm = 0.5 * point.dot(point)
        scores = half_norms[:count] - z[:count].dot(point)
        if count == 0 or scores[scores.argmin()] + half_norm > 0.5 * radius**2:
            z[count], half_norms[count] = point, half_norm
            count += 1
    return z[:count]


def means_one_by_one(x: np.ndarray, m: int) -> np.ndarray:
    """The first m points are the centres. Each later one moves the nearest to its running mean."""
    z, counts = x[:m].copy(), [1] * m
    half_norms = 0.5 * (z * z).sum(1)
    for point in x[m:]:
        nearest = (half_norms - z.dot(point)).argmin()
        centre = z[nearest]
        counts[nearest] += 1
        centre += (point - centre) / counts[nearest]
        half_norms[nearest] = 0.5 * centre.dot(centre)
    return z


def dpp_one_by_one(x: np.ndarray, lengthscale: float) -> np.ndarray:
    """Takes each point with odds equal to its residual variance, from a packed Cholesky factor."""
    rng, count = np.random.default_rng(0), 0
    z, half_norms, factor = np.empty_like(x), np.empty(len(x)), np.empty(len(x) ** 2 // 2 + len(x))
    for point in x / lengthscale:
        half_norm, start = 0.5 * point.dot(point), count * (count + 1) // 2
        features = gaussian(z[:count].dot(point) - half_norms[:count] - half_norm)
        if count:
            features = dtpsv(count, factor[:start], features, trans=1, overwrite_x=1)
        residual = 1 - features.dot(features)
        if count == 0 or rng.random() * (1 + residual) < residual:
            z[count], half_norms[count] = point, half_norm
            factor[start : start + count], factor[start + count] = features, residual**0.5
            count += 1
    return np.asarray(z[:count] * lengthscale)
