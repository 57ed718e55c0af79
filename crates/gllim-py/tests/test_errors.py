"""Errors that are not white, as a user of `invert` meets them."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gllim
import gllim.dask


def decay(bands, rows):
    times = np.linspace(0, 4, bands)
    model = gllim.FunctionModel(
        lambda x: x[:, :1] * np.exp(-times / x[:, 1:]), [[0.5, 2], [0.5, 2]]
    )
    _, y = model.simulate(rows, design="random")
    return model, y, np.random.default_rng(0).standard_normal(y.shape)


@pytest.mark.parametrize("kept_draws", [0, 1000])
def test_errors_that_follow_the_signal_are_reported_and_stored(kept_draws, tmp_path):
    model, y, z = decay(40, 20)
    y = np.r_[y[:10] * (1 + 0.05 * z[:10]), y[10:]]
    result = gllim.invert(model, y, kept_draws=kept_draws)
    expected = np.arange(20) < 10
    assert_array_equal(result.to_pandas()["errors_follow_signal"], expected)
    assert "grow with the signal in 10 of 20" in str(result.summary())
    result.save(tmp_path / "result.gllim")
    assert_array_equal(gllim.load(tmp_path / "result.gllim").errors_follow_signal, expected)
    assert_array_equal(result[5:15].errors_follow_signal, expected[5:15])


def test_a_miscalibrated_band_is_a_misfit_of_all_rows_whatever_the_chunks():
    model, y, z = decay(6, 50)
    y = y + 0.005 * z
    assert (gllim.invert(model, y).status == "ok").all()
    assert (gllim.invert(model, y, budget=400).status == "ok").all()
    y[:, 3] += 0.03
    with pytest.warns(gllim.GllimWarning, match="share a pattern"):
        assert (gllim.invert(model, y).status == "misfit").all()
    lazy = gllim.dask.invert(model, da.from_array(y, (7, -1)))
    assert (lazy.status.compute() == "misfit").all()
    with pytest.warns(gllim.GllimWarning, match="misfit"):
        assert (gllim.invert(model, y, budget=400).status != "ok").all()
    assert (gllim.invert(model, y, model_error=0.03).status == "ok").all()


def test_counts_are_a_misfit_only_if_they_are_overdispersed():
    times = np.linspace(0, 4, 6)
    model = gllim.FunctionModel(lambda x: x[:, :1] * np.exp(-times / x[:, 1:]), [[5, 500], [1, 5]])
    _, rates = model.simulate(200, design="random")
    rng, law = np.random.default_rng(0), gllim.noise.Poisson()
    assert (gllim.invert(model, rng.poisson(rates), law).status == "ok").all()
    with pytest.warns(gllim.GllimWarning, match="200 of 200"):
        gllim.invert(model, rng.negative_binomial(rates / 3, 1 / 4), law)


@pytest.mark.parametrize("sampler", ["plain", "imis"])
def test_a_proposal_that_is_far_too_narrow_is_not_ok(sampler):
    model, y, z = decay(12, 20)
    y = y + 0.02 * z
    with pytest.warns(gllim.GllimWarning, match="unreliable"):
        result = gllim.invert(model, y, sampler=sampler)
    ok = result.status == "ok"
    assert (result.sd[ok] > gllim.invert(model, y).sd[ok] / 10).all()
