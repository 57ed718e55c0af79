"""What a block-diagonal Sigma costs beside a diagonal and a full one, for docs/family.md."""

import pickle
import time
import timeit
from collections.abc import Callable

import numpy as np

import gllim

COMPONENTS, SAMPLES, PARAMETERS, BLOCK, NOISY_ROWS = 4, 8000, 3, 8, 64


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3))


def costs(bands: int, sigma: str) -> list[float]:
    rng = np.random.default_rng(0)
    k, blocks = rng.integers(0, COMPONENTS, SAMPLES), rng.permutation(bands) // BLOCK
    x = rng.normal(size=(SAMPLES, PARAMETERS)) + 3 * k[:, None]
    y = np.einsum("ndl,nl->nd", rng.normal(size=(COMPONENTS, bands, PARAMETERS))[k], x)
    y += rng.normal(size=y.shape) + rng.normal(0, 1.5, (SAMPLES, bands // BLOCK))[:, blocks]
    sds = rng.uniform(0.1, 0.2, (NOISY_ROWS, bands))
    g = gllim.GLLiM(COMPONENTS, n_hidden=0, sigma=sigma, max_iter=1, tol=0).fit(x, y)
    return [
        1e3 * seconds(lambda: g.resume(x, y, 2)) / 3,  # two iterations are three passes
        1e6 * seconds(lambda: g.invert(y)) / SAMPLES,
        1e6 * seconds(lambda: g.invert(y[:NOISY_ROWS], sds)) / NOISY_ROWS,
        len(pickle.dumps(g)) / 1e3,
    ]


def main() -> None:
    gllim.set_threads(1)
    print("| D | Σ | EM pass, ms | Inversion, µs a row | With its own noise | Stored, kB |")
    print("|--:|---|--:|--:|--:|--:|")
    for bands in 32, 128, 512:
        for sigma in "diag", "blocks", "full":
            figures = "{:.1f} | {:.2f} | {:,.1f} | {:,.0f}".format(*costs(bands, sigma))
            print(f"| {bands} | {sigma} | {figures} |")


if __name__ == "__main__":
    main()
