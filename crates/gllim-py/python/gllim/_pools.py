"""Running a user's function on a batch of points: at once, one by one, or in a pool."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from functools import cached_property, lru_cache
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from ._arrays import Floats, as_count
from ._problem import as_real


class Mapper(Protocol):
    """Such as a `multiprocessing.Pool`, an executor or a Dask client."""

    def map(self, function: Any, items: Any, /) -> Iterable[Any]:
        """The function's result for each item, in order, or a future of it."""


Pool: TypeAlias = int | Mapper | None


def as_pool(pool: Any) -> Pool:
    """None, a number of processes, or something with a `map`."""
    if pool is None or callable(getattr(pool, "map", None)):
        return pool
    if isinstance(pool, bool) or not hasattr(pool, "__index__"):
        raise TypeError(f"pool must be a number of processes or have a map method, not {pool!r}")
    if (count := as_count(pool, "pool", 1)) > 1024:
        raise ValueError(f"pool must be at most 1024 processes, but is {count}")
    return count


class Portable:
    """A function that any pool can send to its workers, even if it is a lambda."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, arguments: Sequence[Any]) -> Any:
        return self._function(*arguments)

    @cached_property
    def _bytes(self) -> bytes:
        import cloudpickle

        return cloudpickle.dumps(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self._bytes,)


@lru_cache(maxsize=1)
def _unpack(data: bytes) -> Portable:
    return Portable(pickle.loads(data))


def as_finished(
    pool: Pool, function: Callable[..., Any], jobs: list[Any]
) -> Iterator[tuple[int, Any]]:
    """Each job's place and `function(*job)`, as it finishes.

    If a job raises, those that have begun are still reported before its exception.
    """
    if pool is None:
        yield from ((place, function(*job)) for place, job in enumerate(jobs))
        return
    task, executor = Portable(function), cast(Any, pool)
    if isinstance(pool, int):
        from loky import get_reusable_executor

        executor = get_reusable_executor(pool, timeout=300)
    if not isinstance(executor, Executor):
        for place, result in enumerate(getattr(executor, "imap", executor.map)(task, jobs)):
            yield place, result.result() if hasattr(result, "result") else result
        return
    places = {executor.submit(task, job): place for place, job in enumerate(jobs)}
    failure = None
    try:
        for future in as_completed(places):
            if future.cancelled():
                continue
            if future.exception() is None:
                yield places[future], future.result()
            elif failure is None:
                failure = future.exception()
                _cancel(places)
    except KeyboardInterrupt:
        if isinstance(pool, int):
            cast(Any, executor).shutdown(wait=False, kill_workers=True)
        raise
    finally:
        _cancel(places)
    if failure is not None:
        raise failure


def _cancel(futures: Iterable[Future[Any]]) -> None:
    for future in futures:
        future.cancel()


def map_in(pool: Pool, function: Callable[..., Any], jobs: list[Any]) -> list[Any]:
    """`function(*job)` for each job, in order."""
    results = dict(as_finished(pool, function, jobs))
    return [results[place] for place in range(len(jobs))]


def split_rows(pool: int | Mapper, arrays: Sequence[Floats], vectorized: bool) -> list[Any]:
    """Jobs for a pool. Points that run one by one differ in cost, so they make more jobs."""
    workers = pool if isinstance(pool, int) else max(os.cpu_count() or 1, 1 if vectorized else 16)
    count = min(len(arrays[0]), workers * (1 if vectorized else 4))
    return list(zip(*(np.array_split(array, count) for array in arrays), strict=True))


def point_by_point(f: Callable[..., Any], bands: int, *arrays: Floats) -> Floats:
    """The values (n, D) of a function of one point. A single NaN stands for all its bands."""
    y = np.empty((len(arrays[0]), bands))
    shape = (bands,)
    for row, point in enumerate(zip(*arrays, strict=True)):
        value = f(*point)
        if type(value) is not np.ndarray or value.shape != shape or value.dtype.kind != "f":
            value = as_real(value, "f(x)")
            failed = value.ndim == 0 and np.isnan(value)
            if not (failed or value.size == bands == max(value.shape, default=1)):
                raise ValueError(f"f must return shape {shape}, but returned {value.shape}")
            value = value.ravel()
        y[row] = value
    return y
