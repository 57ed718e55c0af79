"""The fastest NumPy forms of each job that we know: what a skilled user would write instead.

Rows are samples. `p` holds Pi, A, B, C, a full Gamma and, unless stated, a diagonal Sigma; the
last `hidden` columns of A load the hidden factors. These trade accuracy for speed: they are not
test oracles.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from .data import Array, Parameters

BLOCK = 512
LOG_2PI = np.log(2 * np.pi)


def _softmax(logs: Array) -> tuple[Array, Array]:
    top = logs.max(1, keepdims=True)
    weights = np.exp(np.maximum(logs - top, -60))
    total = weights.sum(1, keepdims=True)
    return weights / total, (top + np.log(total))[:, 0]


def em_pass(p: Parameters, x: Array, y: Array, hidden: int = 0) -> tuple[float, Any]:
    """One E step and the M step's sums, as large matrix products: (mean log-likelihood, sums)."""
    (k, d, _), t = p["A"].shape, x.shape[1]
    w, gamma, upper = 1 / p["Sigma"], p["Gamma"][:, :t, :t], np.triu_indices(t + 1)
    affine = np.concatenate([p["A"][:, :, :t], p["B"][:, :, None]], 2)
    centre = np.concatenate([np.broadcast_to(np.eye(t), (k, t, t)), -p["C"][:, :t, None]], 2)
    weighted = affine * w[:, :, None]
    quad = affine.mT @ weighted + centre.mT @ np.linalg.solve(gamma, centre)
    table = np.c_[
        w, -2 * weighted.reshape(k, -1), (quad * (2 - np.eye(t + 1)))[:, upper[0], upper[1]]
    ]
    loads = p["A"][:, :, t:].mT * w[:, None]
    inner = np.linalg.cholesky(np.eye(hidden) + loads @ p["A"][:, :, t:])
    loads = np.linalg.solve(inner, loads)
    factors = (
        np.concatenate([loads, -loads @ affine], 2)
        .transpose(1, 0, 2)
        .reshape(hidden * k, d + t + 1)
    )
    log_det = (
        np.log(p["Sigma"]).sum(1) + np.linalg.slogdet(gamma)[1] + 2 * np.linalg.slogdet(inner)[1]
    )
    constant = np.log(p["Pi"]) - 0.5 * (log_det + (t + d) * LOG_2PI)
    total = sums = factor_sums = factor_squares = 0
    for start in range(0, len(x), BLOCK):
        yb = y[start : start + BLOCK]
        xb = np.c_[x[start : start + BLOCK], np.ones(len(yb))]
        features = np.concatenate(
            [
                yb * yb,
                (yb[:, :, None] * xb[:, None]).reshape(len(yb), -1),
                xb[:, upper[0]] * xb[:, upper[1]],
            ],
            1,
        )
        logs = constant - 0.5 * (features @ table.T)
        if hidden:
            both = np.c_[yb, xb]
            u = (both @ factors.T).reshape(len(yb), hidden, k)
            logs += 0.5 * np.einsum("nhk,nhk->nk", u, u)
        r, evidence = _softmax(logs)
        total, sums = total + evidence.sum(), sums + r.T @ features
        if hidden:
            ru = u * r[:, None]
            factor_sums = factor_sums + ru.reshape(len(yb), -1).T @ both
            factor_squares = factor_squares + np.einsum("nhk,ngk->hgk", ru, u)
    return total / len(x), (sums, factor_sums, factor_squares)


def _shared_mixtures(p: Parameters, y: Array, sd: Array) -> Iterator[tuple[Any, ...]]:
    """For each block its rows, and their components' weights, means and flat covariances."""
    k, d, size = p["A"].shape
    w, centre = 1 / (p["Sigma"] + sd**2), (p["A"] @ p["C"][:, :, None])[:, :, 0] + p["B"]
    loads = p["A"].mT * w[:, None]
    root = np.linalg.inv(np.linalg.cholesky(np.linalg.inv(p["Gamma"]) + loads @ p["A"]))
    gain, covs = root @ loads, (root.mT @ root).reshape(k, -1)
    shift = (gain @ centre[:, :, None]).reshape(-1)
    constant = np.log(p["Pi"]) + np.linalg.slogdet(root)[1]
    constant -= 0.5 * (np.linalg.slogdet(p["Gamma"])[1] - np.log(w).sum(1) + (w * centre**2).sum(1))
    for start in range(0, len(y), BLOCK):
        yb = y[start : start + BLOCK]
        u = (yb @ gain.reshape(-1, d).T - shift).reshape(len(yb), k, size)
        r, _ = _softmax(
            constant
            - 0.5 * (yb * yb) @ w.T
            + yb @ (w * centre).T
            + 0.5 * np.einsum("nkl,nkl->nk", u, u)
        )
        means = (u.transpose(1, 0, 2) @ root + p["C"][:, None]).transpose(1, 0, 2)
        yield slice(start, start + BLOCK), r, means, covs


def invert_shared(p: Parameters, y: Array, sd: Array) -> tuple[Array, Array]:
    """Posterior means and covariances when every observation has the same noise."""
    size = p["A"].shape[2]
    mean, cov = np.empty((len(y), size)), np.empty((len(y), size, size))
    for rows, r, means, covs in _shared_mixtures(p, y, sd):
        mean[rows], cov[rows] = _moments(r, means, r @ covs)
    return mean, cov


def summarise_shared(p: Parameters, y: Array, sd: Array) -> Array:
    """The same as a table of each parameter's mean, sd, and 5% and 95% quantiles."""
    size = p["A"].shape[2]
    table = np.empty((len(y), size, 4))
    for rows, r, means, covs in _shared_mixtures(p, y, sd):
        mean, cov = _moments(r, means, r @ covs)
        ends = [quantile(r, means, covs.reshape(-1, size, size), level) for level in (0.05, 0.95)]
        table[rows] = np.stack([mean, np.sqrt(np.einsum("nii->ni", cov)), *ends], 2)
    return table.reshape(len(y), -1)


def log_density(p: Parameters, x: Array, y: Array, sd: Array) -> Array:
    """ln p(x | y) under shared noise. Only points near their posterior are right."""
    size, out = x.shape[1], np.empty(len(x))
    for rows, r, means, covs in _shared_mixtures(p, y, sd):
        if rows.start == 0:
            whiten = np.linalg.inv(np.linalg.cholesky(covs.reshape(-1, size, size)))
            peaks = np.linalg.slogdet(whiten)[1] - 0.5 * size * LOG_2PI
        z = (x[rows] - means.transpose(1, 0, 2)) @ whiten.mT
        out[rows] = _softmax(np.log(r) + peaks - 0.5 * np.vecdot(z, z).T)[1]
    return out


def invert_each(p: Parameters, y: Array, sd: Array) -> tuple[Array, Array]:
    """As `invert_shared`, with a row of standard deviations for each observation."""
    k, d, size = p["A"].shape
    centre, prior = (p["A"] @ p["C"][:, :, None])[:, :, 0] + p["B"], np.linalg.inv(p["Gamma"])
    outer = (p["A"][:, :, :, None] * p["A"][:, :, None]).reshape(k, d, -1)
    constant = np.log(p["Pi"]) - 0.5 * np.linalg.slogdet(p["Gamma"])[1]
    mean, cov = np.empty((len(y), size)), np.empty((len(y), size, size))
    for start in range(0, len(y), 64):
        rows = slice(start, start + 64)
        w, deviation = 1 / (p["Sigma"][:, None] + sd[rows] ** 2), y[rows] - centre[:, None]
        precision, pull = (
            (w @ outer).reshape(k, -1, size, size) + prior[:, None],
            (w * deviation) @ p["A"],
        )
        covs = np.linalg.inv(precision)
        step = (covs @ pull[..., None])[..., 0]
        distance = (
            (w * deviation**2 - np.log(w)).sum(2)
            - (pull * step).sum(2)
            + np.linalg.slogdet(precision)[1]
        )
        r, _ = _softmax(constant - 0.5 * distance.T)
        mean[rows], cov[rows] = _moments(
            r, (step + p["C"][:, None]).transpose(1, 0, 2), np.einsum("nk,knij->nij", r, covs)
        )
    return mean, cov


def _law_of_y(p: Parameters) -> tuple[Array, Array, Array]:
    """For a full Sigma: each component's mean and covariance of y, and A Gamma."""
    cross = p["A"] @ p["Gamma"]
    return (p["A"] @ p["C"][:, :, None])[:, :, 0] + p["B"], p["Sigma"] + cross @ p["A"].mT, cross


def invert_shared_full(p: Parameters, y: Array, sd: Array) -> tuple[Array, Array]:
    """`invert_shared` for a full Sigma."""
    (k, d, size), (centre, spread, cross) = p["A"].shape, _law_of_y(p)
    whiten = np.linalg.inv(np.linalg.cholesky(spread + np.diag(sd**2)))
    half = whiten @ cross
    covs, gain = (p["Gamma"] - half.mT @ half).reshape(k, -1), half.mT @ whiten
    white = np.concatenate([whiten, -whiten @ centre[:, :, None]], 2).reshape(-1, d + 1)
    affine = np.concatenate([gain, p["C"][:, :, None] - gain @ centre[:, :, None]], 2)
    constant = np.log(p["Pi"]) + np.log(np.einsum("kii->ki", whiten)).sum(1)
    mean, cov = np.empty((len(y), size)), np.empty((len(y), size, size))
    for start in range(0, len(y), 128):
        rows = slice(start, start + 128)
        yb = np.c_[y[rows], np.ones(len(y[rows]))]
        z = (yb @ white.T).reshape(len(yb), k, d)
        r, _ = _softmax(constant - 0.5 * np.vecdot(z, z))
        means = (yb @ affine.reshape(-1, d + 1).T).reshape(len(yb), k, size)
        mean[rows], cov[rows] = _moments(r, means, r @ covs)
    return mean, cov


def invert_each_full(p: Parameters, y: Array, sd: Array) -> tuple[Array, Array]:
    """`invert_each` for a full Sigma: one Cholesky factor of a bordered matrix holds it all."""
    (k, d, size), (centre, spread, cross) = p["A"].shape, _law_of_y(p)
    bordered, bands = np.zeros((k, d + size + 1, d + size + 1)), np.arange(d)
    bordered[:, :-1, :-1] = np.block([[spread, cross], [cross.mT, p["Gamma"]]])
    bordered[:, -1, -1], variances = 1e300, np.einsum("kii->ki", spread)
    mean, cov = np.empty((len(y), size)), np.empty((len(y), size, size))
    for row in range(len(y)):
        bordered[:, bands, bands], bordered[:, -1, :d] = variances + sd[row] ** 2, y[row] - centre
        root = np.linalg.cholesky(bordered)
        z, half, rest = root[:, -1, :d], root[:, d:-1, :d], root[:, d:-1, d:-1]
        logs = np.log(p["Pi"]) - np.log(root[:, bands, bands]).sum(1) - 0.5 * np.vecdot(z, z)
        r, _ = _softmax(logs[None])
        means, within = p["C"] + np.matvec(half, z), r @ (rest @ rest.mT).reshape(k, -1)
        mean[row : row + 1], cov[row : row + 1] = _moments(r, means[None], within)
    return mean, cov


def _gates(p: Parameters, x: Array, block: int) -> Iterator[tuple[slice, Array, Array]]:
    """For each block its rows, their (x, 1), and their components' weights."""
    root = np.linalg.inv(np.linalg.cholesky(p["Gamma"]))
    whiten = np.concatenate([root, -root @ p["C"][:, :, None]], 2).reshape(-1, x.shape[1] + 1)
    constant = np.log(p["Pi"]) + np.linalg.slogdet(root)[1]
    for start in range(0, len(x), block):
        rows = slice(start, start + block)
        xb = np.c_[x[rows], np.ones(len(x[rows]))]
        u = (xb @ whiten.T).reshape(len(xb), len(root), -1)
        yield rows, xb, _softmax(constant - 0.5 * np.einsum("nkl,nkl->nk", u, u))[0]


def forward(p: Parameters, x: Array, sd: bool = False) -> Array:
    """The mean of y given x, or else its standard deviation, without hidden factors."""
    (_, d, size), affine = p["A"].shape, np.concatenate([p["A"], p["B"][:, :, None]], 2).mT
    if sd:
        i, j = np.triu_indices(size + 1)
        squares = affine[:, i] * affine[:, j] * (2 - (i == j))[:, None]
        squares[:, -1] += p["Sigma"]
    affine, out = affine.reshape(-1, d), np.empty((len(x), d))
    for rows, xb, r in _gates(p, x, BLOCK):
        out[rows] = (r[:, :, None] * xb[:, None]).reshape(len(xb), -1) @ affine
        if sd:
            pairs = (r[:, :, None] * (xb[:, i] * xb[:, j])[:, None]).reshape(len(xb), -1)
            out[rows] = np.sqrt(pairs @ squares.reshape(-1, d) - out[rows] ** 2)
    return out


def forward_covariance(p: Parameters, x: Array) -> Array:
    """The covariance of y given x, without hidden factors."""
    (k, d, size), (xb, r) = p["A"].shape, next(_gates(p, x, len(x)))[1:]
    affine = np.concatenate([p["A"], p["B"][:, :, None]], 2).reshape(-1, size + 1)
    spread = (xb @ affine.T).reshape(len(x), k, d)
    spread -= r[:, None] @ spread
    cov = (spread * r[:, :, None]).mT @ spread
    np.einsum("nii->ni", cov)[:] += r @ p["Sigma"]
    return cov


def draw(weights: Array, means: Array, covs: Array, count: int) -> Array:
    """`count` draws from each row's mixture, whose components' covariances all rows share."""
    rng, roots = np.random.default_rng(0), np.linalg.cholesky(covs)
    counts = rng.multinomial(count, weights / weights.sum(1, keepdims=True))
    component = np.repeat(np.tile(np.arange(len(covs)), len(weights)), counts.ravel())
    draws = np.repeat(means.reshape(-1, means.shape[2]), counts.ravel(), 0)
    for k, root in enumerate(roots):
        chosen = np.flatnonzero(component == k)
        draws[chosen] += rng.standard_normal((len(chosen), len(root))) @ root.T
    return draws.reshape(len(weights), count, -1)


def quantile(weights: Array, means: Array, covs: Array, level: float) -> Array:
    """Marginal quantiles to six digits by bisection, over each row's weightiest components."""
    kept = np.argsort(-weights, 1)[:, : (weights > 1e-10).sum(1).max()]
    rows = np.arange(len(weights))[:, None]
    weights, means = weights[rows, kept][:, None], means[rows, kept]
    sds = np.sqrt(np.einsum("kii->ki", covs))[kept]
    low, high = (means - 6 * sds).min(1), (means + 6 * sds).max(1)
    for _ in range(24):
        middle = 0.5 * (low + high)
        below = (weights @ ndtr((middle[:, None] - means) / sds))[:, 0] < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return 0.5 * (low + high)


def _moments(r: Array, means: Array, within: Array) -> tuple[Array, Array]:
    mean = (r[:, None] @ means)[:, 0]
    spread = means - mean[:, None]
    between = (spread * r[:, :, None]).mT @ spread
    return mean, between + within.reshape(between.shape)
