"""Pictures of results, with matplotlib. Each function returns its figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ._arrays import Floats, as_floats, as_rows
from ._forward import ForwardModel
from ._layout import Layout
from ._model import GLLiM
from ._problem import as_given, split_noise
from ._refined import Refined
from ._reports import Calibration
from ._results import Place, Result
from .noise import Binomial, Correlated, LogNormal, NoiseModel, Relative

__all__ = ["calibration", "corner", "fit", "history", "inducing_points", "maps", "series"]

_MAIN, _ACCENT, _GREY = "#0072b2", "#d55e00", "#777777"
_STATUS_MARKERS = {"unreliable": "x", "outside": "^", "misfit": "."}
_STATUS_COLOURS = {
    "ok": "#159a6f",
    "misfit": "#e8a82c",
    "unreliable": "#d1342f",
    "outside": "#8e4bb5",
    "no_data": "#dddddd",
}


def series(
    result: Result,
    along: ArrayLike | None = None,
    *,
    level: float = 0.9,
    truth: ArrayLike | None = None,
    xlabel: str = "observation",
) -> Figure:
    """Each parameter along a series of observations, with its credible band.

    Observations whose status is not "ok" are marked along the top, and separate solutions are drawn
    as dots.

    Args:
        result: A `Posterior` or a `Refined`.
        along: Each observation's position, such as its wavelength.
        level: The probability inside the band.
        truth: Known values (n, L).
        xlabel: What `along` is.
    """
    if len(result.shape) != 1:
        raise ValueError(f"the result has shape {result.shape}: index one line of it, or use maps")
    positions = _positions(along, len(result))
    order = np.argsort(positions, kind="stable")
    blank = np.where(result.status == "no_data", np.nan, 0.0)[:, None]
    low, high = result.quantile([(1 - level) / 2, (1 + level) / 2])
    low, high, mean = ((values + blank)[order] for values in (low, high, result.mean))
    known = None if truth is None else as_rows(truth, "truth", len(result.names))[order]
    figure, panels = _panels(len(result.names))
    for i, (ax, name) in enumerate(zip(panels, result.names, strict=True)):
        at = positions[order]
        band = f"{level:.0%} interval"
        ax.fill_between(at, low[:, i], high[:, i], color=_MAIN, alpha=0.25, lw=0, label=band)
        ax.plot(at, mean[:, i], ".-" if len(at) < 30 else "-", color=_MAIN, label="mean")
        if known is not None:
            ax.plot(at, known[:, i], "k--", lw=1, label="truth")
        _mark_solutions(ax, result, positions, i)
        _mark_statuses(ax, result, positions)
        ax.set_ylabel(name)
    for ax in panels[-2 if len(panels) > 3 else -1 :]:
        ax.set_xlabel(xlabel)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return figure


def _mark_solutions(ax: Axes, result: Result, positions: Floats, parameter: int) -> None:
    if not isinstance(result, Refined):
        return
    weights, means, _ = result.solutions
    rows, places = np.nonzero((weights > 0.05) & (weights < 0.95))
    if len(rows):
        values, sizes = means[rows, places, parameter], 16 * weights[rows, places]
        ax.scatter(positions[rows], values, sizes, _MAIN, lw=0, label="separate solutions")


def _mark_statuses(ax: Axes, result: Result, positions: Floats) -> None:
    for status, marker in _STATUS_MARKERS.items():
        at = positions[result.status == status]
        if len(at):
            style: dict[str, Any] = {"color": _ACCENT, "ms": 3, "clip_on": False, "label": status}
            ax.plot(at, np.ones(len(at)), marker, transform=ax.get_xaxis_transform(), **style)


def maps(result: Result, *, index: int | None = None, axis: int = -1) -> Figure:
    """Each parameter's mean and sd over an image, in physical units if known, and the statuses.

    Colours span the 1st to the 99th percentile, so that a few pixels do not set the scale.

    Args:
        result: Of an image or a volume.
        index: The slice of a volume; by default the middle one.
        axis: The axis across which a volume is cut.
    """
    if len(result.shape) == 3:
        key: list[Any] = [slice(None)] * 3
        key[axis] = result.shape[axis] // 2 if index is None else index
        result = result[tuple(key)]
    if len(result.shape) != 2:
        raise ValueError(f"maps needs an image or a volume, but the shape is {result.shape}")
    result, count = result._in_named_units(), len(result.names)
    height = float(np.clip(2.2 * result.shape[0] / result.shape[1], 1.4, 4))
    figure, grid = plt.subplots(
        2, count + 1, figsize=(3 * count + 3, 2 * height + 0.8), layout="constrained"
    )
    for axes, values, what, colours in zip(
        grid, (result.mean, result.sd), ("mean", "sd"), ("viridis", "magma"), strict=True
    ):
        for i, name in enumerate(result.names):
            known = values[..., i][np.isfinite(values[..., i])]
            low, high = np.percentile(known, [1, 99]) if known.size else (0, 1)
            image = axes[i].imshow(
                values[..., i], colours, vmin=low, vmax=high, interpolation="nearest"
            )
            figure.colorbar(image, shrink=0.8)
            axes[i].set_title(f"{name}: {what}", parse_math=False)
    present = [status for status in _STATUS_COLOURS if (result.status == status).any()]
    codes = sum(code * (result.status == status) for code, status in enumerate(present))
    palette = ListedColormap([_STATUS_COLOURS[status] for status in present])
    image = grid[0, -1].imshow(
        codes, palette, vmin=-0.5, vmax=len(present) - 0.5, interpolation="nearest"
    )
    figure.colorbar(image, shrink=0.8).set_ticks(range(len(present)), labels=present)
    grid[0, -1].set_title("status")
    grid[1, -1].remove()
    return figure


def _status_of(result: Result, row: Place) -> str:
    status = str(result.status.flat[result._flat_place(row)])
    if status == "no_data":
        raise ValueError(f"observation {row} has no data")
    return status


def corner(result: Result, row: Place = 0, *, truth: ArrayLike | None = None) -> Figure:
    """One observation's posterior: each parameter, and each pair.

    Args:
        result: A `Posterior` or a `Refined`.
        row: The observation: its number, or its place in an image.
        truth: Its known values (L,).
    """
    status = _status_of(result, row)
    draws, weights = result.draws(row)
    size = len(result.names)
    known = None if truth is None else as_rows(truth, "truth", size)[0]
    limits = [_limits(draws[:, i], weights) for i in range(size)]
    inches = max(3.5, 1.6 * size + 0.6)
    figure, grid = plt.subplots(
        size, size, figsize=(inches, inches), sharex="col", squeeze=False, layout="constrained"
    )
    for (i, j), ax in np.ndenumerate(grid):
        if j > i:
            ax.set_axis_off()
            continue
        if i == j:
            ax.hist(draws[:, i], 30, range=limits[i], weights=weights, color=_MAIN, alpha=0.6)
            ax.set_yticks([])
        else:
            pair = [limits[j], limits[i]]
            mass, *edges = np.histogram2d(draws[:, j], draws[:, i], 30, pair, weights=weights)
            ax.pcolormesh(*edges, mass.T, cmap="Blues", rasterized=True)
            ax.set_ylabel(result.names[i])
            ax.yaxis.set_major_locator(MaxNLocator(3))
        if known is not None:
            ax.axvline(known[j], color=_ACCENT, lw=1)
            if i != j:
                ax.axhline(known[i], color=_ACCENT, lw=1)
        ax.set_xlabel(result.names[j])
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.ticklabel_format(useOffset=False)
        ax.tick_params(axis="x", labelrotation=45)
        ax.label_outer()
    figure.suptitle(f"Observation {row} ({status})")
    return figure


def _limits(values: Floats, weights: Floats) -> tuple[float, float]:
    """A range that leaves out far draws of almost no weight."""
    order = np.argsort(values)
    low, high = np.interp([0.001, 0.999], np.cumsum(weights[order]), values[order])
    margin = 0.05 * (high - low) or 1e-6 * max(abs(low), 1e-6)
    return low - margin, high + margin


def fit(
    result: Result,
    model: ForwardModel | GLLiM,
    y: ArrayLike,
    row: Place = 0,
    *,
    noise: ArrayLike | NoiseModel | None = None,
    given: ArrayLike | None = None,
    along: ArrayLike | None = None,
    xlabel: str = "band",
) -> Figure:
    """One observation beside the model's values, with the residuals below.

    Args:
        result: The `Posterior` or `Refined` of y. The model is drawn at the best fit, or at the
            heaviest component's mean.
        model: The forward model, or the GLLiM if there is none.
        y: All the observations (n, D).
        row: The one to draw.
        noise: As in `gllim.invert`. If it has a standard deviation, that gives the error bars.
        given: Their known inputs, if the model takes any.
        along: Each band's position, such as its phase angle.
        xlabel: What `along` is.
    """
    status = _status_of(result, row)
    point = result._best_point(row)
    fitted = _values_at(point, model, given, result._flat_place(row), result)
    place, layout = result._flat_place(row), result._layout
    observations = as_rows(layout.flatten(y), "y", len(fitted))
    levels = split_noise(noise)[1]
    errors = (
        None if levels is None else Layout(layout.shape).rows(levels, "noise", len(fitted))[place]
    )
    if isinstance(noise, Binomial) and errors is not None:
        observations = observations / errors
    if isinstance(noise, Binomial | LogNormal | Relative | Correlated):
        errors = None
    at = _positions(along, len(fitted))
    figure, (top, bottom) = plt.subplots(
        2, figsize=(7, 4.5), sharex=True, height_ratios=[3, 1], layout="constrained"
    )
    style: dict[str, Any] = {"fmt": "o", "ms": 3, "color": "k", "elinewidth": 0.8}
    top.errorbar(at, observations[place], errors, label="data", **style)
    is_curve = np.all(np.diff(at) > 0)
    top.plot(at, fitted, "-" if is_curve else "o", color=_MAIN, mfc="none", label="model")
    top.set(ylabel="value", title=f"Observation {row} ({status})")
    top.legend(frameon=False)
    if isinstance(result, Refined) and (error := result.model_error.flat[place]) > 0:
        bottom.axhspan(-error, error, color=_MAIN, alpha=0.15, lw=0, label="model error")
        bottom.legend(frameon=False, fontsize="small")
    bottom.axhline(0, color=_MAIN, lw=1)
    bottom.errorbar(at, observations[place] - fitted, errors, **style)
    bottom.set(xlabel=xlabel, ylabel="data − model")
    return figure


def _values_at(
    point: Floats, model: ForwardModel | GLLiM, given: Any, place: int, result: Result
) -> Floats:
    if isinstance(model, GLLiM):
        return model.forward(point).mean[0]
    inputs = as_given(model, given, result.shape)
    return model(point, None if inputs is None else inputs.reshape(result.size, -1)[place])


def calibration(
    source: Calibration | GLLiM | Result, truth: ArrayLike | None = None, *, ax: Axes | None = None
) -> Figure:
    """How often central intervals hold the truth. Below the diagonal they are too narrow.

    Args:
        source: A `Calibration`, a GLLiM that has one, or a `Posterior` or `Refined` with `truth`.
        truth: The known values (n, L).
        ax: Where to draw.
    """
    found = source.calibration if isinstance(source, GLLiM) else source
    if isinstance(found, Calibration):
        levels, coverage = found.levels, found.coverage.T
    elif found is None or truth is None:
        raise ValueError("give a result with its truth, or a GLLiM on which calibrate has been run")
    else:
        levels, used = np.linspace(0.05, 0.95, 19), found.status != "no_data"
        low, high = found.quantile([(1 - levels) / 2, (1 + levels) / 2])
        known = as_rows(found._layout.flatten(truth), "truth", len(found.names)).reshape(
            found.mean.shape
        )
        coverage = ((low <= known) & (known <= high))[:, used].mean(axis=1)
    figure, ax = _axes(ax, (4.5, 4.5))
    ax.plot([0, 1], [0, 1], "--", color=_GREY, lw=1)
    for name, shares in zip(found.names, coverage.T, strict=True):
        ax.plot(levels, shares, ".-", label=name)
    ax.set(xlabel="probability of the interval", ylabel="share that hold the truth")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.legend(frameon=False)
    return figure


def history(model: GLLiM, *, ax: Axes | None = None) -> Figure:
    """The likelihood trace of a fit, with any reseeding marked."""
    report = model.report
    if report is None:
        raise ValueError("the model has no trace, as it was made from parameters or online")
    figure, ax = _axes(ax, (6, 3.5))
    trace = np.append(report.initial_log_likelihood, report.history)
    ax.plot(trace, ".-", color=_MAIN)
    reseeded = [repair.iteration for repair in report.repairs if repair.kind == "reseeded"]
    if reseeded:
        ax.plot(reseeded, trace[reseeded], "x", color=_ACCENT, label="component reseeded")
        ax.legend(frameon=False)
    ax.set(xlabel="iteration", ylabel="mean log-likelihood")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def inducing_points(
    x: ArrayLike, z: Any, *, columns: Sequence[int] = (0, 1), ax: Axes | None = None
) -> Figure:
    """Inducing points over the data.

    Args:
        x: The data (n, d). At most 20,000 rows are drawn.
        z: The points (m, d), or a selection or an online state.
        columns: The two dimensions to show. One-dimensional data are shown as a histogram.
        ax: Where to draw.
    """
    data = as_rows(x, "x")
    points = as_rows(getattr(z, "points", z), "z", data.shape[1])
    figure, ax = _axes(ax, (5, 4.5))
    style: dict[str, Any] = {
        "color": _ACCENT,
        "mec": "w",
        "label": f"{len(points)} inducing points",
    }
    if data.shape[1] == 1:
        ax.hist(data[:, 0], 50, color=_GREY, alpha=0.4, label="data")
        ax.plot(points[:, 0], np.zeros(len(points)), "^", ms=10, clip_on=False, zorder=3, **style)
        ax.set(xlabel="x1", ylabel="count")
    else:
        i, j = columns
        shown = data[:: len(data) // 20_000 + 1]
        size = 6 if len(shown) < 500 else 2
        ax.plot(shown[:, i], shown[:, j], ".", ms=size, color=_GREY, alpha=0.4, label="data")
        ax.plot(points[:, i], points[:, j], "o", ms=7, **style)
        ax.set(xlabel=f"x{i + 1}", ylabel=f"x{j + 1}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure


def _positions(along: ArrayLike | None, count: int) -> Floats:
    positions = as_floats(np.arange(count) if along is None else along, "along").ravel()
    if len(positions) != count:
        raise ValueError(f"along must have {count} values, but has {len(positions)}")
    return positions


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """Panels that share their x axis, in two columns if there are many."""
    columns = 2 if count > 3 else 1
    rows = -(-count // columns)
    size = (3 + 3.5 * columns, 0.8 + 1.9 * rows)
    figure, grid = plt.subplots(
        rows, columns, figsize=size, sharex=True, squeeze=False, layout="constrained"
    )
    if count < grid.size:
        grid[-1, -1].remove()
        grid[-2, -1].tick_params(labelbottom=True)
    return figure, list(grid.flat)[:count]


def _axes(ax: Axes | None, size: tuple[float, float]) -> tuple[Any, Axes]:
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")
    return ax.figure, ax
