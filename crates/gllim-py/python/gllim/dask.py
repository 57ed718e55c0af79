"""Fitting and inversion on Dask arrays, with one sample per row.

Dask schedules all the work, on whichever scheduler is current. Each task uses one thread.
"""

from __future__ import annotations

import copy
import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_noise, as_rows
from ._control import serial
from ._forward import ForwardModel, check_forward_model, job_settings
from ._forward import invert as invert_in_memory
from ._frames import in_order, matched, numbered
from ._job import Job
from ._model import GLLiM, gaussian_sds
from ._problem import as_given, noise_of, split_given
from ._refined import Refined, refine_settings
from ._results import Result
from ._rows import as_pairs, beside
from ._settings import Path

__all__ = ["LazyResult", "fit", "invert", "resume"]

_FAN_IN = 8


def fit(
    g: GLLiM,
    x: Any,
    y: Any,
    *,
    persist: bool | None = None,
    checkpoint: Path | None = None,
) -> GLLiM:
    """`g.fit(x, y)` on Dask arrays x (n, L) and y (n, D). Returns g.

    Args:
        persist: Keep the chunks in memory during the fit, rather than compute them again for each
            iteration. By default they are kept on a `distributed` cluster that has room for them.
        checkpoint: As in `GLLiM.fit`. The file is the client's.
    """
    _check_model(g)
    x, y = as_pairs(x, y)
    return g._fit(_Chunks(x, y, persist), None, checkpoint)._name_after(x, y)


def resume(
    g: GLLiM,
    x: Any,
    y: Any,
    max_iter: int | None = None,
    tol: float | None = None,
    *,
    persist: bool | None = None,
) -> GLLiM:
    """`g.resume(x, y, max_iter, tol)` on Dask arrays. Returns g. See `fit` for `persist`."""
    _check_model(g)
    x, y = g._matched(x, y)
    return g._resume(_Chunks(x, y, persist), max_iter, tol)


def invert(
    g: GLLiM | ForwardModel,
    y: Any,
    noise: Any = None,
    *,
    model: ForwardModel | None = None,
    given: Any = None,
    **refining: Any,
) -> LazyResult:
    """`g.invert(y, noise)`, or `gllim.invert(g, y, noise)`, on a Dask array (n, D), lazily.

    The results are those in memory, whatever the chunks. For the whole job, y is first read once,
    to check it and to decide the training. Nothing warns of bad rows here: read `status`.

    Args:
        g: A GLLiM; or a forward model, for the whole job in physical units.
        noise: A number, (D,), or a NumPy or Dask array (n, D); or a model from `gllim.noise`.
        model: The forward model that g was trained on. With it, each posterior is refined.
        given: The known inputs (n, G), for a forward model that takes them.
        refining: `seed`, `model_error` and the other settings of `gllim.invert`. With `budget`,
            all rows share one emulator, so y is gathered and inverted at once, in this process.
    """
    budget, store = refining.pop("budget", None), refining.pop("store", None)
    if budget is not None or store is not None:
        if not isinstance(g, ForwardModel) or model is not None:
            raise TypeError("with a budget no GLLiM is used: give the forward model as g")
        y, noise, given = dask.compute(y, noise, given, traverse=False)
        if np.ndim(y) != 2:
            raise ValueError(f"y must have shape (n, D), but has {np.shape(y)}")
        found = invert_in_memory(g, y, noise, given=given, budget=budget, store=store, **refining)
        return LazyResult([delayed(found, traverse=False)], (len(y),), g.names, True)
    if isinstance(g, ForwardModel):
        if model is not None:
            raise TypeError("g is a forward model already: leave out model")
        return _refine(None, g, y, noise, given, **refining)
    _check_model(g)
    if model is not None:
        check_forward_model(model)
        sizes = (model.n_parameters, model.n_bands), (len(g.names), len(g.band_names))
        if sizes[0] != sizes[1]:
            raise ValueError("the forward model has (L, D) = {}, but g has {}".format(*sizes))
        return _refine(g, model, y, noise, given, **refining)
    if unused := [*refining, *["given"] * (given is not None)]:
        raise TypeError(f"{', '.join(unused)} can be given only with a forward model")
    rows, chunks = _observed_chunks(y, gaussian_sds(noise), g.band_names)
    # A copy, so that fitting g again does not change work that is yet to be done.
    shared = delayed(copy.copy(g), traverse=False)
    pairs = zip(chunks, _starts(rows), strict=True)
    blocks = [_task(_invert_chunk, shared, *chunk, start) for chunk, start in pairs]
    return LazyResult(blocks, rows, g.names, False)


def _refine(
    g: GLLiM | None, model: ForwardModel, y: Any, noise: Any, given: Any, **choices: Any
) -> LazyResult:
    training, settings = (None, refine_settings(**choices)) if g else job_settings(**choices)
    unnamed = numbered("y", model.n_bands)
    bands = g.band_names if g else model._band_names or unnamed
    y, given = split_given(model, y, given)
    law, level = noise_of(y, noise, bands)
    rows, chunks = _observed_chunks(y, level, bands)
    if dask.is_dask_collection(given):
        inputs = _blocks(_by_rows(in_order(given, model.given, "given"), "given", rows=rows))
    elif (known := as_given(model, given, (sum(rows),))) is not None:
        inputs = np.split(known, _starts(rows)[1:])
    else:
        inputs = [None] * len(rows)
    shared, shared_law = delayed(model, traverse=False), delayed(law, traverse=False)
    parts = [
        (shared, *chunk, shared_law, own, start)
        for chunk, own, start in zip(chunks, inputs, _starts(rows), strict=True)
    ]
    guide: Any = copy.copy(g)
    count = sum(rows)
    if g is None:
        pilot = _total([_task(_pilot, *part) for part in parts])
        guide, count = pilot.proposal(model._model, law, training, settings), pilot.n_rows
    settings["kept_draws"] = _native.Pilot.kept_draws(count, settings)
    job = delayed((guide, settings), traverse=False)
    blocks = [_task(_refine_chunk, job, *part) for part in parts]
    return LazyResult(blocks, rows, model.names, True)


def _observed_chunks(y: Any, noise: Any, bands: list[str]) -> tuple[tuple[int, ...], list[Any]]:
    """The number of rows in each chunk, and its values and their noise."""
    y, noise = matched(y, beside(noise, y, "noise", bands), "y", bands)
    y = _by_rows(y, "y", len(bands))
    noise = _sized(noise, "noise") if noise is not None else None
    if np.ndim(noise) == 2 and np.shape(noise)[0] == len(y):
        noises = _blocks(_by_rows(noise, "noise", rows=y.chunks[0]))
    else:
        noises = [as_noise(noise, y.shape)] * y.numblocks[0]
    return y.chunks[0], list(zip(_blocks(y), noises, strict=True))


def _invert_chunk(g: GLLiM, y: ArrayLike, noise: Any, first_row: int) -> Result:
    try:
        return g._invert(y, noise)
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {first_row}: {error}") from None


def _job(
    model: ForwardModel, y: ArrayLike, level: Any, law: Any, given: Any, first_row: int
) -> Job:
    """A chunk's arrays are converted in the task that uses them: a transfer may misalign them."""
    rows = as_rows(y, "y", model.n_bands)
    measured = rows, as_noise(level, rows.shape), law, as_given(model, given, (len(rows),))
    return Job(model, None, measured, {}, first_row)


def _pilot(*chunk: Any) -> _native.Pilot:
    job = _job(*chunk)
    return _native.Pilot.of(job.model._model, job.measured, job.first_row)


def _refine_chunk(shared: tuple[Any, ...], *chunk: Any) -> Result:
    job, (guide, settings) = _job(*chunk), shared
    if in_steps := isinstance(guide, GLLiM):
        guide = guide._model.guide(job.measured)
    return Refined._of(replace(job, guide=guide, settings=settings), physical=not in_steps)


class LazyResult:
    """The members of a `Posterior`, or of a `Refined`, as Dask arrays.

    Those are `mean`, `sd`, `cov`, `status` and `log_evidence`, and after refinement `best_fit`,
    `narrowing`, `against_bound`, `ess`, `pareto_k`, `chi2`, `model_error`, `error_correlation`,
    `errors_follow_signal`, `errors_overstated` and `n_evaluations`. Ask for several in one
    `dask.compute`, and each chunk is inverted once.
    """

    def __init__(
        self, blocks: list[Delayed], rows: tuple[int, ...], names: list[str], refined: bool
    ) -> None:
        self._blocks, self._rows, self.names, self._refined = blocks, rows, names, refined

    def __len__(self) -> int:
        return sum(self._rows)

    def __repr__(self) -> str:
        kind = "Refined" if self._refined else "Posterior"
        return f"<lazy {kind} of {len(self)} observations in {len(self._blocks)} chunks>"

    def __getattr__(self, name: str) -> da.Array:
        if name.startswith("_"):
            raise AttributeError(name)
        vector = (len(self.names),)
        shapes = {"mean": vector, "sd": vector, "cov": vector * 2, "status": (), "log_evidence": ()}
        if self._refined:
            shapes |= dict.fromkeys(("ess", "pareto_k", "chi2", "model_error", "n_evaluations"), ())
            shapes |= dict.fromkeys(
                ("error_correlation", "errors_follow_signal", "errors_overstated"), ()
            )
            shapes |= dict.fromkeys(("best_fit", "narrowing", "against_bound"), vector)
        if name not in shapes:
            raise AttributeError(f"{self!r} has no {name!r}: it has {', '.join(shapes)}")
        flags = dict.fromkeys(
            ("against_bound", "errors_follow_signal", "errors_overstated"), "bool"
        )
        dtype = ({"status": "U10", "n_evaluations": "int64"} | flags).get(name, "float64")
        return self._gather([_task(getattr, it, name) for it in self._blocks], shapes[name], dtype)

    def quantile(self, q: ArrayLike) -> da.Array:
        """Marginal quantiles: (n, L) for one level, or (len(q), n, L) for several."""
        levels = as_floats(q, "q")
        method = operator.methodcaller("_quantiles", levels.ravel().tolist())
        shape = (levels.size, len(self.names))
        values = self._gather([_task(method, block) for block in self._blocks], shape)
        return values.swapaxes(0, 1) if levels.ndim else values[:, 0]

    def sample(self, m: int, seed: int = 0) -> da.Array:
        """m draws for each observation (n, m, L)."""
        m, seed = as_count(m, "m"), as_count(seed, "seed")
        parts = [
            _task(operator.methodcaller("sample", m, seed, first_row=start), block)
            for block, start in zip(self._blocks, _starts(self._rows), strict=True)
        ]
        return self._gather(parts, (m, len(self.names)))

    def to_physical(self) -> LazyResult:
        """The result in physical units. For GLLiM alone, the model must know its prior."""
        blocks = [_task(operator.methodcaller("to_physical"), block) for block in self._blocks]
        return LazyResult(blocks, self._rows, self.names, self._refined)

    def persist(self) -> LazyResult:
        """Invert now, and keep each chunk's result in memory."""
        return LazyResult(list(dask.persist(*self._blocks)), self._rows, self.names, self._refined)

    def _gather(self, parts: list[Delayed], shape: tuple, dtype: str = "float64") -> da.Array:
        pairs = zip(parts, self._rows, strict=True)
        return da.concatenate([da.from_delayed(it, (rows, *shape), dtype) for it, rows in pairs])


class _Chunks:
    """Answers the questions that the compiled fit asks of its data."""

    def __init__(self, x: Any, y: Any, persist: bool | None) -> None:
        y = _by_rows(y, "y")
        x = _by_rows(x, "x", rows=y.chunks[0])
        if persist or (persist is None and 8 * (x.size + y.size) < _cluster_memory() / 2):
            x, y = dask.persist(x, y)
        self._pairs = list(zip(_blocks(x), _blocks(y), strict=True))
        self._starts = _starts(y.chunks[0])

    def _share(self, numbers: Sequence[int]) -> list[tuple[Any, Any, Any, int]]:
        """Each chunk's x and y, those of the rising `numbers` that it has, and its first row."""
        groups = np.split(np.array(numbers, int), np.searchsorted(numbers, self._starts[1:]))
        chunks = zip(self._pairs, groups, self._starts, strict=True)
        return [(x, y, group - start, start) for (x, y), group, start in chunks]

    def summary(self, left_out: Sequence[int] = ()) -> _native.Summary:
        return _total([_task(_summary, *chunk) for chunk in self._share(left_out)])

    def rows(self, numbers: list[int]) -> tuple[Floats, Floats]:
        parts = [_task(_pick, x, y, own) for x, y, own, _ in self._share(numbers) if len(own)]
        xs, ys = zip(*dask.compute(*parts), strict=True)
        return np.concatenate(xs), np.concatenate(ys)

    def sums(self, model: _native.Model, left_out: Sequence[int] = ()) -> _native.Sums:
        shared = delayed(model, traverse=False)
        return _total([_task(_sums, x, y, own, shared) for x, y, own, _ in self._share(left_out)])

    def outliers(self, test: _native.OutlierTest) -> list[int]:
        shared = delayed(test, traverse=False)
        return _total([_task(_outliers, x, y, start, shared) for x, y, _, start in self._share([])])


def _without(x: ArrayLike, y: ArrayLike, rows: Any) -> tuple[Floats, Floats]:
    x, y = as_rows(x, "x"), as_rows(y, "y")
    return (np.delete(x, rows, 0), np.delete(y, rows, 0)) if len(rows) else (x, y)


def _summary(x: ArrayLike, y: ArrayLike, left_out: Any, first_row: int) -> _native.Summary:
    return _native.Summary.of(*_without(x, y, left_out), first_row)


def _pick(x: Any, y: Any, rows: Any) -> tuple[Floats, Floats]:
    return as_rows(x[rows], "x"), as_rows(y[rows], "y")


def _sums(x: ArrayLike, y: ArrayLike, left_out: Any, model: _native.Model) -> _native.Sums:
    return _native.Sums.of(*_without(x, y, left_out), model)


def _outliers(x: ArrayLike, y: ArrayLike, first_row: int, test: _native.OutlierTest) -> list[int]:
    return [first_row + row for row in test.failures(as_rows(x, "x"), as_rows(y, "y"))]


def _add(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)


def _total(parts: list[Delayed]) -> Any:
    """The sum along a tree that depends only on the number of chunks."""
    while len(parts) > 1:
        parts = [_task(_add, *parts[i : i + _FAN_IN]) for i in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _run_serially(function: Callable[..., Any], *arguments: Any) -> Any:
    with serial():
        return function(*arguments)


def _task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    name = "gllim-" + getattr(function, "__name__", "query").strip("_")
    return delayed(_run_serially)(function, *arguments, dask_key_name=f"{name}-{uuid.uuid4().hex}")


def _check_model(g: object) -> None:
    if not isinstance(g, GLLiM):
        raise TypeError(f"g must be a gllim.GLLiM, not {type(g).__name__}")


def _by_rows(
    value: Any, name: str, width: int | None = None, rows: tuple[int, ...] | None = None
) -> da.Array:
    """A matrix whose chunks are whole rows of known number: `rows`, if that is given."""
    if not dask.is_dask_collection(value):
        value = da.from_array(as_rows(value, name, width), (rows or "auto", -1), name=False)
    array = _sized(value, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or width not in (None, array.shape[1]):
        raise ValueError(f"{name} must have shape (n, {width or 'width'}), but has {array.shape}")
    if rows is not None and sum(rows) != len(array):
        raise ValueError(f"{name} has {len(array)} rows, but y has {sum(rows)}")
    return array.rechunk((rows or array.chunks[0], -1))


def _sized(value: Any, name: str) -> Any:
    """A Dask array with known chunk sizes if `value` is lazy, and otherwise a NumPy array."""
    if not dask.is_dask_collection(value):
        return as_floats(value, name)
    array = value.to_dask_array() if hasattr(value, "to_dask_array") else da.asarray(value)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _blocks(array: da.Array) -> list[Any]:
    # Optimising would drop the references that keep persisted chunks alive.
    return list(array.to_delayed(optimize_graph=False).ravel())


def _starts(rows: tuple[int, ...]) -> list[int]:
    return [0, *itertools.accumulate(map(int, rows[:-1]))]


def _cluster_memory() -> int:
    """The bytes that the current `distributed` workers may hold; 0 on other schedulers."""
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    if not hasattr(client, "scheduler_info"):
        return 0
    return client.scheduler_info().get("total_memory", 0)
