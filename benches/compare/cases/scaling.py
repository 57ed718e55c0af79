"""A fit on two Dask workers beside one, and from disk beside memory."""

import copy
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing.util import Finalize
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, wait
from numpy.testing import assert_allclose, assert_array_equal

import gllim
import gllim.dask

from ..data import HAPKE, Array
from ..harness import Case, Sides

TITLE = "Five iterations on 2,000,000 rows of Hapke"
ROWS, CHUNK_ROWS, ITERATIONS = 2_000_000, 125_000, 5


def resumed(start: gllim.GLLiM, resume: Callable[..., gllim.GLLiM], x: object, y: object) -> Array:
    return resume(copy.copy(start), x, y, max_iter=ITERATIONS, tol=0).history


def on_cluster(workers: int, start: gllim.GLLiM, x: Array, y: Array) -> Callable[[], Array]:
    logging.disable(logging.WARNING)
    client = Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        set_as_default=False,
    )
    # A case's process ends without running `atexit`.
    Finalize(None, client.close, exitpriority=1)

    def spread(values: Array) -> da.Array:
        chunks = np.split(values, ROWS // CHUNK_ROWS)
        pairs = zip(client.scatter(chunks, hash=False), chunks, strict=True)
        return da.concatenate([da.from_delayed(it, chunk.shape, float) for it, chunk in pairs])

    arrays = client.persist([spread(x), spread(y)])
    with client.as_current():
        wait(arrays)

    def job() -> Array:
        with client.as_current():
            return resumed(start, gllim.dask.resume, *arrays)

    return job


def two_workers(hidden: int) -> Sides:
    start, (x, y) = HAPKE.fit(20_000, 50, hidden), HAPKE.make(ROWS)
    return Sides(on_cluster(2, start, x, y), on_cluster(1, start, x, y), assert_array_equal)


def from_disk() -> Sides:
    start, (x, y) = HAPKE.fit(20_000, 50), HAPKE.make(ROWS)
    folder = tempfile.TemporaryDirectory()
    np.save(Path(folder.name, "x.npy"), x)
    np.save(Path(folder.name, "y.npy"), y)
    job = partial(resumed, start, gllim.GLLiM.resume)
    return Sides(
        lambda: job(Path(folder.name, "x.npy"), Path(folder.name, "y.npy")),
        partial(job, x, y),
        partial(assert_allclose, rtol=1e-10),
    )


CASES = [
    Case("Two workers: 8 hidden factors", "one worker", 1.5, partial(two_workers, 8)),
    Case("Two workers: no hidden factors", "one worker", 1.5, partial(two_workers, 0)),
    Case("From cached NPY files: no hidden factors", "in memory", 0.5, from_disk),
]
