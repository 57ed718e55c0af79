"""Inference for random simulators that have no likelihood."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats
from ._control import warn
from ._frames import column_names, in_order, without_labels
from ._layout import as_laid_out
from ._pools import Pool, as_finished, as_pool, point_by_point
from ._priors import NamedPriors, as_priors
from ._problem import as_real
from ._refined import Refined
from ._settings import Path

Simulator = Callable[[Floats, np.random.Generator], ArrayLike]

# How many calls make up a round: few if each has an overhead, and else enough to fill a pool.
_BATCHES = {True: 16, False: 256}


def infer(
    simulator: Simulator,
    prior: NamedPriors | Sequence[Any] | Any,
    y: ArrayLike,
    budget: int = 10_000,
    seed: int = 0,
    *,
    vectorized: bool = True,
    pool: Pool = None,
    store: Path | None = None,
    mask: ArrayLike | None = None,
) -> Refined:
    """Each observation's posterior under a random simulator, in physical units.

    It simulates in rounds, each nearer the posterior than the last, and learns the likelihood from
    them. For more than eight observations it simulates from the prior, and trains once for all.
    Warns of any observation whose status is not "ok", and says why.

    Args:
        simulator: `simulator(x, rng)` maps parameters (n, L), with any fixed ones, to noisy outputs
            (n, D). It should take all its randomness from `rng`. NaN marks a run that failed.
        prior: A dictionary from names to priors, a list of priors, or one joint prior: see
            `gllim.priors`.
        y: One observation (D,), several (n, D), or an image (..., D). NaN is a missing output.
        budget: The number of simulations, at least 100.
        seed: Fixes the result, on any number of threads and processes.
        vectorized: False if the simulator takes one point (L,) and returns (D,).
        pool: A number of processes that share the simulations, or anything with a `map` method.
        store: An NPZ file that keeps every simulation. Those made for these observations count
            towards the budget, so a run that was stopped goes on where it was. The rest are free.
            A simulator of another name is refused, but a change to its code is not seen.
        mask: True where an observation is to be used (...). The others are "no_data".
    """
    if not callable(simulator):
        raise TypeError(f"simulator must be a function of (x, rng), not {type(simulator).__name__}")
    priors, pool = as_priors(prior), as_pool(pool)
    settings = as_count(budget, "budget"), as_count(seed, "seed")
    table, y = y, without_labels(y)
    names = column_names(y)
    if np.iscomplexobj(y) or np.isscalar(y):
        y = as_real(np.atleast_1d(y), "y")
    width = np.atleast_1d(as_floats(y, "y")).shape[-1]
    rows, _, layout = as_laid_out(y, None, mask, names, width, table)
    run = partial(as_finished, pool, partial(_simulate, simulator, bool(vectorized), width, names))
    kept = None if store is None else (os.fspath(store), _name_of(simulator))
    found, doubts = _native.infer(run, _BATCHES[bool(vectorized)], priors, rows, settings, kept)
    result = Refined(found, priors.names(), physical=True)
    for (status, doubt), count in Counter(zip(result.status.tolist(), doubts, strict=True)).items():
        if doubt is not None:
            warn(f"{count} of {len(rows)} observations have status {status!r}: {doubt}")
    return result._laid_out(layout)


def _name_of(simulator: Any) -> str:
    """What tells one simulator's store from another's. A lambda has only its names and numbers."""
    while isinstance(simulator, partial):
        simulator = simulator.func
    name = getattr(simulator, "__name__", type(simulator).__name__)
    if name != "<lambda>" or not hasattr(simulator, "__code__"):
        return str(name)
    code = simulator.__code__
    return repr([*code.co_names, *(it for it in code.co_consts if isinstance(it, float))])


def _simulate(
    simulator: Simulator,
    vectorized: bool,
    width: int,
    names: list[str] | None,
    x: Floats,
    seed: int,
) -> Floats:
    """One batch's outputs (n, D)."""
    rng = np.random.default_rng(seed)
    if not vectorized:
        return point_by_point(lambda point: simulator(point, rng), width, x)
    found: Any = simulator(x, rng)
    if np.iscomplexobj(found) and np.ndim(found) == 1:
        found = np.asarray(found)[:, None]
    outputs = as_real(in_order(found, names, "the simulator's outputs"), "simulator(x, rng)")
    shape = (len(x), width)
    if outputs.shape == shape or (*outputs.shape, 1) == shape:
        return outputs.reshape(shape)
    hint = "If it takes one point at a time, pass vectorized=False"
    if outputs.shape in ((len(x),), (len(x), 1)):
        hint = "For several observations of one output, give y the shape (n, 1)"
    elif outputs.shape[:1] == (len(x),):
        hint = f"Each observation in y has {width} values"
    raise ValueError(f"the simulator must return shape {shape}, not {outputs.shape}. {hint}")
