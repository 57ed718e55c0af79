"""Python functions as forward models."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Floats, as_count, as_floats, as_rows
from ._forward import ForwardModel
from ._frames import column_names, is_pandas, numbered
from ._pools import Pool, as_finished, as_pool, map_in, point_by_point, split_rows
from ._priors import NamedPriors, as_priors
from ._problem import as_real
from ._settings import Path

_ONE_POINT = "If f takes one point at a time, pass vectorized=False"
_ALL_FIXED = "the model needs at least one parameter that is not fixed"


class FunctionModel(ForwardModel):
    """A Python function as a forward model.

    Without a pool it is always called from the thread that called gllim. It may return NaN at a
    point, which then has no weight. If it raises, the caller gets that exception. Each complex
    value that it returns is two bands: its real and its imaginary part. If it returns a data frame,
    its labels name the bands, unless `n_bands` is given.

    Args:
        f: Maps physical parameters (n, L) to values (n, D).
        bounds: Each parameter's least and greatest value (L, 2), for a uniform prior.
        names: The parameters' names; x1, x2 and so on by default.
        prior: In place of `bounds` and `names`, a dictionary from names to priors: see
            `gllim.priors`. `f` gets its columns in that order, the fixed ones too.
        given: The names of inputs that are known for each observation. `f(x, given)` then gets a
            row of them for each row of x.
        vectorized: False if `f` takes one point (L,) and returns (D,).
        pool: A number of processes that share the points, or anything with a `map` method.
        jacobian: Maps one physical point (L,), and any given inputs, to the derivatives (D, L).
            Without it, finite differences are used.
        n_bands: D. Without it, `f` is called once to find out, with ones for any given inputs.
    """

    def __init__(
        self,
        f: Callable[..., ArrayLike],
        bounds: ArrayLike | NamedPriors | None = None,
        names: Sequence[str] | None = None,
        *,
        prior: NamedPriors | Sequence[Any] | None = None,
        given: Sequence[str] | str | None = None,
        vectorized: bool = True,
        pool: Pool = None,
        jacobian: Callable[..., ArrayLike] | None = None,
        n_bands: int | None = None,
    ) -> None:
        if not callable(f) or not (jacobian is None or callable(jacobian)):
            raise TypeError("f and jacobian must be callable")
        self.f, self.jacobian = f, jacobian
        self.vectorized, self.pool = bool(vectorized), as_pool(pool)
        # The order of f's columns, and the prior after `with_prior`.
        self._first_prior = _prior_of(bounds, names, prior)
        if not self._first_prior.names():
            raise ValueError(_ALL_FIXED)
        self._changed_prior: _native.Priors | None = None
        self.given = _given_names(given)
        self._has_worked = False
        self._n_probed = 0
        self._bands = None if n_bands is None else as_count(n_bands, "n_bands", 1)
        self._bands_are_assumed = False
        self._set_prior(self._first_prior)
        # The others may be slow, so they are not called until they must be.
        if n_bands is None and self.vectorized and pool is None:
            self._bands = self._probe()

    @property
    def n_bands(self) -> int:  # type: ignore[override]
        """D."""
        if self._bands is None:
            self._bands = self._probe()
        return self._bands

    def _assume_bands(self, count: int) -> None:
        """Take D from observations, to spare a call of f. It stands once f has agreed."""
        if self._bands is None or self._bands_are_assumed:
            self._bands, self._bands_are_assumed = count, True

    def _recall_bands(self, store: Path | None) -> None:
        """Take D from a store of calls. The call that first found it still counts as made."""
        if self._bands is None and store is not None and (count := _native.stored_bands(store)):
            self._assume_bands(count)
            self._n_probed = self._probe_size()

    def _probe_size(self) -> int:
        # In a square batch, a function of one point could take rows for parameters.
        return (3 if len(self._first_prior.centre()) == 2 else 2) if self.vectorized else 1

    @property
    def bounds(self) -> Floats:
        """Each parameter's least and greatest value (L, 2), which may be infinite."""
        return np.array(self._priors.supports())

    @property
    def _model(self) -> FunctionModel:
        _ = self.n_bands  # so that an exception of f is raised here, as itself
        return self

    def _under(self, priors: _native.Priors) -> FunctionModel:
        if not priors.names():
            raise ValueError(_ALL_FIXED)
        model = copy.copy(self)
        model.pool, model._changed_prior = self.pool, priors
        model._set_prior(priors)
        return model

    def _probe(self) -> int:
        """D, from the centre of the prior."""
        centre = self._first_prior.centre()
        self._n_probed = count = self._probe_size()
        arrays = [np.tile(centre, (count, 1)), np.ones((count, len(self.given)))]
        arrays = arrays[: 2 if self.given else 1]
        with np.errstate(all="ignore"):
            if not self.vectorized:
                y = as_real(self._noting_names(*(array[0] for array in arrays)), "f(x)")
                if y.size != max(y.shape, default=1):
                    raise ValueError(f"f must map (L,) to (D,), but it returned {y.shape}")
                if y.ndim == 0 and np.isnan(y):
                    raise ValueError("f gave one NaN at the centre of the prior: pass n_bands")
                return y.size
            y = self._on_batch(arrays, None)
        if y.shape[:1] != (count,) or y.ndim > 2:
            shapes = f"{arrays[0].shape} gave {y.shape}"
            raise ValueError(f"f must map (n, L) to (n, D), but {shapes}. {_ONE_POINT}")
        return y.size // count

    def _noting_names(self, *arrays: Floats) -> Any:
        """f, whose labels, if it returns a frame or a point's series, name the bands."""
        y: Any = self.f(*arrays)
        is_series = is_pandas(y) and y.ndim == 1 and not self.vectorized
        if not np.iscomplexobj(y):
            self._band_names = column_names(y.to_frame().T if is_series else y)
        return y

    def _on_batch(self, arrays: Sequence[Floats], pool: Pool) -> Floats:
        first = None if self._has_worked else [array[0].copy() for array in arrays]
        try:
            if pool is None:
                y = _real_values(self._noting_names if self._bands is None else self.f, *arrays)
            else:
                jobs = split_rows(pool, arrays, vectorized=True)
                y = np.concatenate(map_in(pool, partial(_real_values, self.f), jobs))
        except (IndexError, TypeError, ValueError) as error:
            if first is not None and _succeeds(self.f, first):
                problem = f"f failed on a batch of shape {arrays[0].shape}, but works on one point"
                raise ValueError(f"{problem}: pass vectorized=False") from error
            raise
        self._has_worked = True
        return y

    def _values(self, *arrays: Floats) -> Floats:
        """What the compiled half calls, with the points and any given inputs."""
        if self.vectorized:
            return self._checked(self._on_batch(arrays, self.pool), len(arrays[0]))
        jobs = [arrays] if self.pool is None else split_rows(self.pool, arrays, False)
        parts = map_in(self.pool, partial(point_by_point, self.f, self.n_bands), jobs)
        return self._checked(np.concatenate(parts), len(arrays[0]))

    def _each(self, *arrays: Floats) -> Iterator[tuple[int, Floats]]:
        """`_values` as each point's row and its values (D,), as soon as they are known."""
        if self.vectorized and self.pool is None:
            yield from enumerate(self._values(*arrays))
            return
        if self.vectorized and self.pool is not None:
            run, jobs = partial(_real_values, self.f), split_rows(self.pool, arrays, True)
        else:
            run = partial(point_by_point, self.f, self.n_bands)
            jobs = list(zip(*(array[:, None] for array in arrays), strict=True))
        sizes = [len(job[0]) for job in jobs]
        starts = np.cumsum([0, *sizes]).tolist()
        for place, y in as_finished(self.pool, run, jobs):
            yield from enumerate(self._checked(y, sizes[place]), starts[place])

    def _checked(self, y: Floats, count: int) -> Floats:
        shape = (count, self.n_bands)
        if y.shape != shape and (*y.shape, 1) != shape:
            raise ValueError(f"f must return shape {shape}, but returned {y.shape}. {_ONE_POINT}")
        self._bands_are_assumed = False
        return y.reshape(shape)

    @property
    def _slopes(self) -> Callable[..., Floats] | None:
        jacobian = self.jacobian
        if jacobian is None:
            return None

        def slopes(*arrays: Floats) -> Floats:
            shape = (self.n_bands, arrays[0].shape[1])
            found = np.asanyarray(jacobian(*(array[0] for array in arrays)))
            values = np.ascontiguousarray(as_real(found.T, "jacobian(x)").T)
            if values.shape != shape:
                raise ValueError(f"jacobian must return shape {shape}, but returned {values.shape}")
            return values

        return slopes

    def __getstate__(self) -> dict[str, Any]:
        # A running pool belongs to this process.
        return {**self.__dict__, "pool": self.pool if isinstance(self.pool, int) else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_bounds" in state:  # format version 1
            arguments = state["f"], state["_bounds"], state["_names"]
            old = FunctionModel(*arguments, jacobian=state["jacobian"], n_bands=state["_n_bands"])
            state = old.__dict__
        self.__dict__.update(state)

    def __repr__(self) -> str:
        name = getattr(self.f, "__name__", type(self.f).__name__)
        given = f", given={self.given}" if self.given else ""
        return f"FunctionModel({name}, names={self.names}{given}, n_bands={self._bands})"


def _real_values(f: Callable[..., ArrayLike], *arrays: Floats) -> Floats:
    y = f(*arrays)
    if type(y) is np.ndarray and y.dtype.kind == "f":
        return as_floats(y, "f(x)")
    if np.iscomplexobj(y) and np.ndim(y) == 1:
        y = np.asanyarray(y)[:, None]
    return as_real(y, "f(x)")


def _succeeds(f: Callable[..., ArrayLike], arguments: list[Floats]) -> bool:
    try:
        return as_real(f(*arguments), "f(x)").ndim <= 1
    except Exception:
        return False


def _prior_of(bounds: Any, names: Sequence[str] | None, prior: Any) -> _native.Priors:
    if (bounds is None) == (prior is None):
        raise TypeError("give either bounds or prior")
    if isinstance(bounds, Mapping):
        bounds, prior = None, bounds
    if isinstance(prior, Mapping):
        if names is not None:
            raise TypeError("the keys of the prior are the names: leave out names")
        return as_priors(prior)
    if prior is None:
        rows = as_rows(bounds, "bounds", 2).tolist()
        prior = dict(zip(numbered("x", len(rows)), rows, strict=True))
    priors = as_priors(prior)
    return priors if names is None else priors.renamed([str(name) for name in names])


def _given_names(given: Sequence[str] | str | None) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise TypeError("given must list distinct names here; their values go to gllim.invert")
    return names
