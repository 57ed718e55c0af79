import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gllim
from gllim import plot

PATH = np.linspace([0.3, 0.3, 0.1, 0.3], [0.7, 0.7, 0.2, 0.7], 6)
Y = gllim.TestModel()(PATH)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=["posterior", "refined"])
def result(request, pairs):
    # With few components, one may straddle the two solutions.
    posterior = gllim.GLLiM(40, n_hidden=0).fit(*pairs).invert(Y, 0.02)
    if request.param == "posterior":
        return posterior
    return gllim.TestModel().refine(posterior, Y, 0.02).to_physical()


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


def test_series_draws_each_mean_and_band_in_order(result):
    figure = plot.series(result, along=np.arange(6)[::-1], level=0.8, truth=PATH)
    figure.savefig(io.BytesIO(), dpi=30)
    assert [ax.get_ylabel() for ax in figure.axes] == result.names
    assert_array_equal(line(figure.axes[1], "mean").get_ydata(), result.mean[::-1, 1])
    band = figure.axes[1].collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(result.quantile([0.1, 0.9])[..., 1]))


def test_series_marks_bad_rows_and_leaves_a_gap(fitted):
    y = Y * np.array([[1], [np.nan], [1], [50], [1], [1]])
    with pytest.warns(gllim.GllimWarning):
        ax = plot.series(fitted.invert(y, 0.02)).axes[0]
    assert list(line(ax, "outside").get_xdata()) == [3]
    assert np.isnan(line(ax, "mean").get_ydata()[1])


def test_corner_shows_both_solutions(result):
    bars = plot.corner(result, 0, truth=PATH[0]).axes[2 * 4 + 2].patches
    low, middle, high = np.reshape([bar.get_height() for bar in bars], (3, -1)).sum(axis=1)
    assert min(low, high) > 0.2 > middle


def test_fit_draws_the_model_at_the_best_point(result, fitted):
    model = gllim.TestModel()
    if isinstance(result, gllim.Refined):
        point = model.to_unit(result.best_fit[-1])
    else:
        point = result.means[-1, result.weights[-1].argmax()]
    for source, expected in ((model, model(point)), (fitted, fitted.forward(point).mean[0])):
        top, bottom = plot.fit(result, source, Y, -1, noise=0.02).axes
        assert_allclose(line(top, "model").get_ydata(), expected)
        assert_allclose(list(bottom.containers[0][0].get_ydata()), Y[-1] - expected, atol=1e-12)


def test_calibration_draws_the_measured_coverage(fitted):
    x, y = gllim.TestModel().simulate(300, 0.01, "random", seed=3)
    model = gllim.GLLiM.from_parameters(**fitted.parameters, n_hidden=1)
    measured = model.calibrate(x, y)
    assert_array_equal(
        line(plot.calibration(model).axes[0], "x2").get_ydata(), measured.coverage[1]
    )
    direct = line(plot.calibration(model._invert(y, None), x).axes[0], "x2").get_ydata()
    assert_allclose(direct[1::2], measured.coverage[1, :9])


def test_history_draws_on_given_axes(fitted):
    figure, ax = plt.subplots()
    assert plot.history(fitted, ax=ax) is figure
    assert_array_equal(ax.lines[0].get_ydata()[1:], fitted.history)


@pytest.mark.parametrize("dimension", [1, 3])
def test_inducing_points_are_drawn_over_the_data(pairs, dimension):
    x = pairs[0][:, :dimension]
    ax = plot.inducing_points(x, x[:7]).axes[0]
    assert_array_equal(line(ax, "7 inducing points").get_xdata(), x[:7, 0])
