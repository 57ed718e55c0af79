"""Observations on their way to the sampler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _native
from ._arrays import Floats
from ._frames import numbered
from ._layout import Layout, as_laid_out
from ._problem import Measured, as_given, noise_of, split_complex, split_given

if TYPE_CHECKING:
    from ._forward import ForwardModel

Guide: TypeAlias = _native.Proposal | _native.Posterior | tuple[Floats, ...] | None
"""What the sampler starts from: one proposal for all rows, or a mixture for each."""


def observed(
    model: ForwardModel, y: Any, noise: Any, given: Any, mask: Any, bands: list[str] | None = None
) -> tuple[Measured, Layout | None]:
    """The rows inside the mask of observations (..., D), and how they are laid out."""
    width = model.n_bands  # This may call the model, and so learn the names.
    bands = bands or model._band_names
    table, (y, given) = y, split_given(model, y, given)
    law, level = noise_of(y, noise, bands or numbered("y", width))
    y, level = split_complex(model, y, level)
    rows, levels, layout = as_laid_out(y, level, mask, bands, width, table)
    if layout is None:
        return (rows, levels, law, as_given(model, given, (len(rows),))), None
    inputs = as_given(model, given, layout.shape)
    if inputs is not None:
        inputs = layout.rows(inputs, "given", len(model.given))
    return (rows, levels, law, inputs), layout


@dataclass(frozen=True, eq=False)
class Job:
    """All that decides some rows' posteriors, so that any of them can be sampled again."""

    model: ForwardModel
    guide: Guide
    measured: Measured
    settings: dict[str, Any]
    first_row: int = 0

    def run(self) -> _native.Refined:
        model = self.model._model
        return _native.refine(model, self.guide, self.measured, self.settings, self.first_row)

    def with_draws(self, start: int, stop: int) -> _native.Refined:
        """Some of the rows, with the usual number of draws."""
        y, levels, law, given = self.measured
        if isinstance(levels, np.ndarray) and levels.ndim == 2:
            levels = levels[start:stop]
        part = y[start:stop], levels, law, None if given is None else given[start:stop]
        guide = self.guide
        if isinstance(guide, _native.Posterior):
            guide = guide.select(list(range(start, stop)))
        settings = self.settings | {"kept_draws": None}
        return Job(self.model, guide, part, settings, self.first_row + start).run()
