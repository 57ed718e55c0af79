"""Rows that go together are found by their labels, and label columns are as in a file."""

import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gllim
import gllim.dask
from gllim import inducing
from gllim.gp import SparseGP
from gllim.sklearn import GLLiMRegressor

SHAPE = np.array([1.0, 2.0, 3.0])
GAIN = np.array([0.5, 1.0, 1.5, 2.0])
SITES = list("abcd")
PLAIN = gllim.FunctionModel(lambda x: x * SHAPE, prior={"a": (0, 5)})
GAINED = gllim.FunctionModel(lambda x, g: x * g * SHAPE, prior={"a": (0, 5)}, given=["gain"])
Y = pd.DataFrame(np.outer(GAIN, SHAPE), SITES, ["u", "v", "w"])


def assert_a_is_one(result):
    assert_allclose(np.asarray(result.mean), 1, atol=0.003)


@pytest.mark.parametrize("invert", [gllim.invert, gllim.dask.invert])
def test_known_inputs_follow_the_index_or_are_columns(invert):
    gain = pd.Series(GAIN, SITES, name="gain")[::-1]
    for given in (gain, gain.to_frame(), {"gain": gain}):
        assert_a_is_one(invert(GAINED, Y, 0.01, given=given))
    assert_a_is_one(invert(GAINED, Y.assign(Gain=GAIN), 0.01))
    by_column = [it.reset_index(names="site") for it in (Y, gain.to_frame())]
    assert_a_is_one(invert(GAINED, by_column[0], 0.01, given=by_column[1]))


def test_noise_and_a_mask_follow_the_index():
    sds = pd.Series(GAIN / 50, SITES)
    expected = gllim.invert(PLAIN, Y, sds.to_numpy()[:, None]).sd
    for noise in (sds, pd.DataFrame(dict.fromkeys(Y.columns, sds))):
        assert_array_equal(gllim.invert(PLAIN, Y, noise[::-1]).sd, expected)
    result = gllim.invert(PLAIN, Y, 0.01, mask=(sds > 0.035)[::-1])
    assert list(result.status) == ["no_data"] * 3 + ["ok"]


def test_other_labels_are_refused_unless_they_only_count_the_rows():
    for labels in ("abce", "aabc", "wxyz"):
        with pytest.raises(ValueError, match="the index of given differs"):
            gllim.invert(GAINED, Y, 0.01, given=pd.Series(GAIN, list(labels)))
    assert_a_is_one(gllim.invert(GAINED, Y.set_axis([3, 7, 1, 9]), 0.01, given=pd.Series(GAIN)))
    twice = list("aabb")
    assert_a_is_one(gllim.invert(GAINED, Y.set_axis(twice), 0.01, given=pd.Series(GAIN, twice)))


def test_a_map_follows_the_coordinates():
    coords = {"lat": [10.1, 10.2], "lon": [5.3, 5.4]}
    gain = xr.DataArray(GAIN.reshape(2, 2), coords)
    image = gain * xr.DataArray(SHAPE, dims="band")
    flipped = gain[::-1].T.assign_coords(lat=np.float32([10.2, 10.1]))
    assert_a_is_one(gllim.invert(GAINED, image, 0.01, given=flipped))
    expected = gllim.invert(PLAIN, image.values, gain.values / 50, mask=gain.values > 0.7)
    found = gllim.invert(PLAIN, image, flipped / 50, mask=flipped > 0.7)
    assert_array_equal(found.sd, expected.sd)
    with pytest.raises(ValueError, match="the coordinate 'lat' of mask differs"):
        gllim.invert(PLAIN, image, 0.01, mask=gain.assign_coords(lat=[10.2, 10.3]))


@pytest.fixture(scope="module")
def frames():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((120, 2)), [f"s{at}" for at in range(120)], ["p", "q"])
    return x, pd.DataFrame({"u": x.p + x.q, "v": x.p - x.q}) + rng.normal(0, 0.01, (120, 2))


TRAIN = {
    "fit": lambda x, y: gllim.GLLiM(2, n_hidden=0).fit(x, y).parameters["A"],
    "search": lambda x, y: gllim.GLLiM().search(x, y, [2], [0]).parameters["A"],
    "dask": lambda x, y: gllim.dask.fit(gllim.GLLiM(2, n_hidden=0), x, y).parameters["A"],
    "gp": lambda x, y: SparseGP(8).fit(x, y).elbo,
    "select": lambda x, y: inducing.Greedy(5).select(x, y=y["u"]).points,
}


@pytest.mark.parametrize("entry", TRAIN)
def test_pairs_follow_the_index_and_lose_their_labels(frames, entry):
    (x, y), train = frames, TRAIN[entry]
    expected = train(x, y)
    assert_array_equal(train(x, y.sample(frac=1, random_state=0)), expected)
    labelled = x.assign(id=range(120), site="moor", day=pd.date_range("2020", periods=120))
    with pytest.warns(gllim.GllimWarning, match="not used as numbers: 'id', 'site', 'day'"):
        assert_array_equal(train(labelled, y), expected)
    x, y = x.reset_index(drop=True), y.reset_index(drop=True)
    with pytest.warns(gllim.GllimWarning, match="so the rows are matched by it"):
        assert_array_equal(train(x, y[::-1]), expected)


def test_later_pairs_follow_the_index_but_not_in_scikit_learn(frames):
    x, y = frames
    g = gllim.GLLiM(2, n_hidden=0).fit(x, y)
    assert_array_equal(g.log_likelihood(x, y[::-1]), g.log_likelihood(x, y))
    assert_allclose(g.calibrate(x[::-1], y).rmse, g.calibrate(x, y).rmse)
    relabelled = GLLiMRegressor(2).fit(y, x.set_axis(x.index[::-1]))
    assert_array_equal(relabelled.predict(y), GLLiMRegressor(2).fit(y, x).predict(y))


def test_a_label_that_repeats_must_agree(frames):
    x, y = (frame.assign(site=["moor", "lake"] * 60) for frame in frames)
    with pytest.raises(ValueError, match="the column 'site' of y differs"):
        gllim.GLLiM(2).fit(x, y.assign(site=["lake", "moor"] * 60))


def test_points_keep_the_names_of_their_columns(frames):
    x = frames[0] * [1, 100]
    z = inducing.KMeans(5).select(x)
    assert inducing.quality(x[["q", "p"]].assign(id=1), z) == inducing.quality(x, z)


def test_a_table_of_results_has_the_labels_that_the_command_writes(pairs, command, tmp_path):
    y = pd.DataFrame(pairs[1][:3]).add_prefix("b")
    y = y.assign(site_id=[7, 8, 9], site=list("abc"), status=list("xyz"))
    y.to_csv(tmp_path / "y.csv", index=False)
    words = "invert y.csv --model test --noise 0.05 -o result.csv --quiet"
    subprocess.run([*command, *words.split()], cwd=tmp_path, check=True)
    expected = pd.read_csv(tmp_path / "result.csv")
    for table in (y, pl.DataFrame(y.to_dict("list"))):
        result = gllim.invert(gllim.TestModel(), table, 0.05)
        found = result.to_pandas()
        assert list(found) == list(expected)
        assert found.iloc[:, :3].values.tolist() == expected.iloc[:, :3].values.tolist()
        assert list(result[1:].to_pandas().site) == ["b", "c"]
        assert list(result[2].to_pandas().site_id) == [9]


def test_columns_that_go_by_their_numbers_bring_a_warning():
    with pytest.warns(gllim.GllimWarning, match="in the order of their numbers"):
        assert_a_is_one(gllim.invert(PLAIN, pd.DataFrame({"b3": [3.0], "b2": 2, "b1": 1}), 0.01))
    assert_a_is_one(gllim.invert(PLAIN, pd.DataFrame([SHAPE], columns=[3, 2, 1]), 0.01))


def test_an_error_names_the_observation_by_its_place(fitted):
    sds, mask = np.full((4, 3), 0.01), GAIN > 1
    sds[3, 1] = -1
    with pytest.raises(ValueError, match="band 1 in observation 3 is"):
        gllim.invert(PLAIN, Y, sds, mask=mask)
    with pytest.raises(ValueError, match=r"band 1 in observation \(1, 1\) is"):
        gllim.invert(PLAIN, Y.values.reshape(2, 2, 3), sds.reshape(2, 2, 3))
    with pytest.raises(ValueError, match="in observation 3, column 1"):
        fitted.invert(np.ones((4, 9)), np.tile(sds, 3), mask=mask)
    with pytest.raises(TypeError, match="'sigma': the errors of y go in noise="):
        gllim.invert(PLAIN, Y, sigma=0.01)
