"""Priors as users write them, and as the compiled half takes them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arrays import as_floats
from ._frames import numbered
from .priors import Dirichlet, MultivariateNormal, Prior

NamedPriors: TypeAlias = Mapping[Any, Any]
"""A name, or a tuple of names, and for each a prior, a pair of bounds or a fixed value."""

_CLASSES = {cls._kind: cls for cls in Prior.__subclasses__()}
_FORMS = "a number, (low, high), one of gllim.priors, or a frozen continuous SciPy distribution"


def as_priors(prior: NamedPriors | Sequence[Any] | Any) -> _native.Priors:
    """From a dictionary; or from a list or one joint prior, with the names x1, x2 and so on."""
    if isinstance(prior, _native.Priors):
        return prior
    if isinstance(prior, Mapping):
        named = [(_names(key), value) for key, value in prior.items()]
        return _native.Priors.of([(names, _one(", ".join(names), value)) for names, value in named])
    listed = prior if isinstance(prior, list | tuple | np.ndarray) else [prior]
    blocks = [_one(f"entry {place}", value) for place, value in enumerate(listed)]
    sizes = [block.size() for block in blocks]
    names = iter(numbered("x", sum(sizes)))
    keys = [[next(names) for _ in range(size)] for size in sizes]
    return _native.Priors.of(list(zip(keys, blocks, strict=True)))


def as_dictionary(priors: _native.Priors) -> dict[str | tuple[str, ...], Prior | float]:
    """The inverse of `as_priors`."""

    def value(block: _native.Prior) -> Prior | float:
        kind, numbers = block.numbers()
        if kind == "fixed":
            return numbers[0]
        prior = object.__new__(_CLASSES[kind])
        prior._prior = block
        return prior

    blocks = priors.blocks()
    return {names[0] if len(names) == 1 else tuple(names): value(block) for names, block in blocks}


def _names(key: object) -> list[str]:
    names: list[Any] = list(key) if isinstance(key, tuple) else [key]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"a key of the prior must be a name or a tuple of names, not {key!r}")
    return names


def _one(name: str, value: Any) -> _native.Prior:
    try:
        return _convert(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"the prior of {name}: {error}") from None


def _convert(value: Any) -> _native.Prior:
    if isinstance(value, Prior):
        return value._prior
    family = type(value).__module__.startswith("scipy") and type(value).__name__.endswith("_gen")
    if family or isinstance(value, type):
        raise TypeError("it is a family of distributions: call it with its arguments")
    if type(value).__name__ == "multivariate_normal_frozen":
        return MultivariateNormal(value.mean, value.cov)._prior
    if type(value).__name__ == "dirichlet_frozen":
        return Dirichlet(value.alpha)._prior
    if hasattr(value, "ppf") or hasattr(value, "icdf"):
        return _closed_form(value) or tabulated(value)
    try:
        numbers = as_floats(value, "it")
    except TypeError:
        raise TypeError(f"it must be {_FORMS}, not {value!r}") from None
    if numbers.shape not in ((), (2,)):
        raise ValueError(f"it must be {_FORMS}, not {value!r}")
    return _native.Prior.of("uniform" if numbers.ndim else "fixed", numbers.ravel().tolist())


def _support(distribution: Any) -> tuple[float, float]:
    low, high = distribution.support()
    if np.ndim(low) or np.ndim(high):
        raise ValueError("the distribution's arguments must be single numbers")
    if not low < high:
        raise ValueError("the distribution's arguments are not valid")
    return float(low), float(high)


def _closed_form(distribution: Any) -> _native.Prior | None:
    """Those of SciPy's distributions that need no table."""
    family = type(getattr(distribution, "dist", None)).__name__
    low, high = _support(distribution)
    if family == "uniform_gen":
        return _native.Prior.of("uniform", [low, high])
    if family == "norm_gen":
        return _native.Prior.of("normal", [distribution.mean(), distribution.std()])
    if family == "reciprocal_gen" and math.isclose(distribution.median() ** 2, low * high):
        return _native.Prior.of("log-uniform", [low, high])
    return None


def tabulated(distribution: Any) -> _native.Prior:
    """A table of the quantiles of a SciPy distribution, of the classic kind or the new."""
    classic = hasattr(distribution, "ppf")
    kinds = {kind.__name__ for kind in type(distribution).__mro__}
    if (classic and not hasattr(distribution, "pdf")) or "DiscreteDistribution" in kinds:
        raise TypeError("a discrete distribution cannot be a prior: parameters are continuous")
    lower = distribution.ppf if classic else distribution.icdf
    upper = distribution.isf if classic else distribution.iccdf
    scores = np.array(_native.Prior.scores())
    tails = np.array([math.erfc(abs(z) / math.sqrt(2)) / 2 for z in scores])
    quantiles = np.full(len(scores), np.nan)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        # Where SciPy finds quantiles by search, far tails may fail. The table then ends sooner.
        for reach in range(4, 13):
            for side, function in ((scores <= 0, lower), (scores > 0, upper)):
                wanted = side & (abs(scores) <= reach) & ((abs(scores) > reach - 1) | (reach == 4))
                try:
                    quantiles[wanted] = function(tails[wanted])
                except (ArithmeticError, RuntimeError, ValueError):
                    if reach == 4:
                        raise
    return _native.Prior.tabulated(_support(distribution), quantiles.tolist())
