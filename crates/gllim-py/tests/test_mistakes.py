"""Likely slips get the right answer, a warning or an error that names them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gllim
import gllim.dask


@pytest.fixture(scope="module")
def named(pairs):
    y = pd.DataFrame(pairs[1], columns=list("abcdefghi"))
    return gllim.GLLiM(3, max_iter=2).fit(pairs[0], y), y


def test_a_series_is_matched_by_name_with_its_noise(named):
    g, y = named
    row, sds = y.iloc[0], np.linspace(0.01, 0.1, 9)
    expected = g.invert(row.to_numpy(), sds).mean
    assert_array_equal(g.invert(row[::-1], sds[::-1]).mean, expected)
    assert_array_equal(g.invert(row[::-1], pd.Series(sds, row.index)).mean, expected)


def test_a_misspelt_column_is_refused_and_another_case_is_not(named, fitted):
    g, y = named
    capital, misspelt = (y[:2].rename(columns={"a": name}) for name in ("A", "aa"))
    assert_array_equal(g.invert(capital.iloc[:, ::-1]).mean, g.invert(y[:2]).mean)
    for frame in (misspelt, misspelt.iloc[:, ::-1]):
        with pytest.raises(ValueError, match='no column is named "a"'):
            g.invert(frame)
    from_zero = misspelt.set_axis([f"y{i}" for i in range(9)], axis=1)
    assert_array_equal(fitted.invert(from_zero).mean, fitted.invert(misspelt).mean)


def test_physical_parameters_in_place_of_unit_ones_are_warned_of(hapke):
    with pytest.warns(gllim.GllimWarning, match="to_unit"):
        hapke([0.5, 15, 0.3, 0.4])


def test_bad_settings_are_named(pairs):
    with pytest.raises(ValueError, match="floor_type"):
        gllim.GLLiM(floor_type="clamped")
    with pytest.raises(TypeError, match="model_error must be one number"):
        gllim.TestModel().refine(None, pairs[1][:1], 0.01, model_error=np.full(9, 0.01))


def test_lazy_inversion_says_where_it_failed(fitted, pairs, hapke):
    chunks, sds = da.from_array(pairs[1][:20], (10, -1)), np.full((20, 9), 0.01)
    sds[13, 2] = -1
    with pytest.raises(ValueError, match=r"starts at row 10: .*row 3"):
        gllim.dask.invert(fitted, chunks, sds).mean.compute(scheduler="synchronous")
    with pytest.raises(ValueError, match="forward model has"):
        gllim.dask.invert(fitted, chunks, 0.01, model=hapke)
