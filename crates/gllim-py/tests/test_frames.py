"""Labels and masks mean the same at every entry point, and what they mean in a file."""

import runpy
import subprocess

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from astropy.table import Table
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal

import gllim
import gllim.dask
from gllim.sklearn import GLLiMRegressor, SparseGPRegressor

ORDER = [3, 0, 8, 1, 2, 7, 5, 4, 6]
SD = np.linspace(0.01, 0.3, 9)
LABELS = {
    "words": ([f"Band{c}" for c in "abcdefghi"], [f"BAND{c}" for c in "ABCDEFGHI"]),
    "integers": (np.arange(400, 1300, 100), np.arange(400.0, 1300, 100)),
    "wavelengths": (np.arange(9) + 426.82, (np.arange(9) + 426.82).astype(np.float32)),
}
TABLES = {
    "pandas": lambda a, labels: pd.DataFrame(a, columns=labels),
    "polars": lambda a, labels: pl.DataFrame(a, schema=[str(it) for it in labels], orient="row"),
    "xarray": lambda a, labels: xr.DataArray(a, dims=["row", "band"], coords={"band": labels}),
    "astropy": lambda a, labels: Table(a, names=[str(it) for it in labels]),
    "records": lambda a, labels: np.rec.fromarrays(a.T, names=[str(it) for it in labels]),
    "dict": lambda a, labels: dict(zip(labels, a.T, strict=True)),
}
INVERT = {
    "memory": lambda g, y, noise=None: g.invert(y, noise).mean,
    "dask": lambda g, y, noise=None: gllim.dask.invert(g, y, noise).mean.compute(scheduler="sync"),
}


@pytest.fixture(scope="module", params=LABELS)
def labelled(request, pairs):
    """A model that was trained on labels, and their other spelling."""
    trained, later = LABELS[request.param]
    y = pd.DataFrame(pairs[1][:500], columns=trained)
    return gllim.GLLiM(3, max_iter=3).fit(pairs[0][:500], y), np.array(later)


@pytest.mark.parametrize("entry", INVERT)
@pytest.mark.parametrize("kind", TABLES)
def test_columns_and_their_noise_are_found_by_name(labelled, pairs, kind, entry):
    (g, labels), y, invert, table = labelled, pairs[1][:4], INVERT[entry], TABLES[kind]
    sds = np.outer([1, 2, 3, 4], SD)
    swapped = table(y[:, ORDER], labels[ORDER])
    for noise in (table(sds[:, ::-1], labels[::-1]), sds[:, ORDER], sds[:, ORDER].tolist()):
        assert_array_equal(invert(g, swapped, noise), invert(g, y, sds))
    assert_array_equal(invert(g, y, table(sds[:, ORDER], labels[ORDER])), invert(g, y, sds))
    assert_array_equal(invert(g, y, pd.Series(SD[ORDER], labels[ORDER])), invert(g, y, SD))


def test_a_frame_is_read_as_its_file_is(labelled, pairs, tmp_path):
    (g, labels), y = labelled, pairs[1][:4]
    frame = pd.DataFrame(y[:, ORDER], columns=labels[ORDER]).assign(site=list("abcd"))
    assert_array_equal(g.invert(frame, SD[ORDER]).mean, g.invert(y, SD).mean)
    frame = frame.assign(**{f"{label}_sd": sd for label, sd in zip(labels, SD, strict=True)})
    assert_allclose(g.invert(frame).mean, g.invert(y, SD).mean, 1e-9)
    with pytest.raises(ValueError, match="give every band its standard deviation"):
        g.invert(frame.iloc[:, :-1])
    with pytest.raises(ValueError, match="y: no column is named"):
        g.invert(frame.iloc[:, 1:])
    with pytest.raises(ValueError, match="plain array"):
        g.invert(pd.DataFrame(y, columns=list("rstuvwxyz")))
    assert_array_equal(g.invert(pd.DataFrame(y)).mean, g.invert(y).mean)


def test_a_forward_model_finds_its_parameters(hapke):
    x = np.array([[0.1, 0.2, 0.3, 0.4]])
    frame = pd.DataFrame(x, columns=hapke.names).iloc[:, ::-1]
    assert_array_equal(hapke(frame), hapke(x))
    assert_array_equal(hapke.to_physical(frame.add_suffix("_mean")), hapke.to_physical(x))


@pytest.mark.parametrize("spelling", LABELS)
def test_scikit_learn_matches_labels(pairs, spelling):
    labels, (x, y) = np.array(LABELS[spelling][0]), (values[:300] for values in pairs)
    frame = pd.DataFrame(y, columns=labels)
    expected = GLLiMRegressor(2, max_iter=2, noise=SD).fit(y, x).predict(y[:3])
    noise = pd.Series(SD[ORDER], labels[ORDER])
    regressor = GLLiMRegressor(2, max_iter=2, noise=noise).fit(frame, x)
    assert_array_equal(regressor.predict(frame[:3]), expected)
    if spelling != "words":  # scikit-learn itself refuses words in another order
        assert_array_equal(regressor.predict(frame.iloc[:3, ORDER]), expected)
        process = SparseGPRegressor(8, fit_kernel=False, kernel=gllim.kernels.SqExponential(3))
        process.fit(frame, x)
        assert_array_equal(process.predict(frame.iloc[:3, ORDER]), process.predict(y[:3]))


MASKS = {
    "numpy": np.ma.array,
    "rows": lambda a, mask: list(np.ma.array(a, mask=mask)),
    "astropy": Masked,
    "dask": lambda a, mask: da.ma.masked_array(da.from_array(a, (1, 4)), mask),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_is_never_lost(fitted, pairs, kind):
    mask, y = np.eye(2, 9, dtype=bool), pairs[1][:2]
    masked, gaps = MASKS[kind](np.where(mask, -9999, y), mask=mask), np.where(mask, np.nan, y)
    for invert in INVERT.values():
        assert_array_equal(invert(fitted, masked), invert(fitted, gaps))
    regressor = GLLiMRegressor(2, max_iter=2, allow_missing=True).fit(*pairs[::-1])
    assert_array_equal(regressor.predict(masked), regressor.predict(gaps))


def test_dask_takes_noise_of_unknown_chunk_sizes(fitted, pairs):
    y, sds = pairs[1][:6], np.outer(np.arange(1, 7), SD)
    kept = da.from_array(np.arange(6) != 2, 3)
    lazy = [da.from_array(values, (3, 9))[kept] for values in (y, sds)]
    expected = fitted.invert(np.delete(y, 2, 0), np.delete(sds, 2, 0)).mean
    assert_allclose(INVERT["dask"](fitted, *lazy), expected, 1e-12)


def test_geometries_are_found_by_name(hapke):
    frame = pd.DataFrame(hapke.geometries, columns=["Incidence (deg)", "vza", "phi"]).iloc[:, ::-1]
    for model in (gllim.Hapke, gllim.Shkuratov):
        assert_array_equal(model(frame).geometries, hapke.geometries)


def test_an_online_state_keeps_its_columns(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 2)) * [1, 50], columns=["u", "v"])
    selector = gllim.inducing.StreamKMeans(3)
    selector.start(frame[:20]).save(tmp_path / "state")
    found = gllim.inducing.load(tmp_path / "state").update(frame.iloc[20:, ::-1])
    assert_array_equal(found.points, selector.start(frame.values[:20]).update(frame.values[20:]))


def test_a_covariance_is_matched_by_name_and_text_is_a_label(pairs, command, tmp_path):
    model, y, labels = gllim.TestModel(), pairs[1][:2], LABELS["words"][0]
    cov = np.outer(SD, SD) * 0.5 ** abs(np.subtract.outer(range(9), range(9)))
    expected = gllim.invert(model, y, gllim.noise.Correlated(cov)).mean
    frame = pd.DataFrame(y, columns=labels).assign(site=["moor", "lake"])
    swapped = pd.DataFrame(cov, labels, labels).iloc[ORDER, ORDER]
    assert_array_equal(gllim.invert(model, frame, gllim.noise.Correlated(swapped)).mean, expected)

    frame.to_csv(tmp_path / "y.csv")
    swapped.to_csv(tmp_path / "cov.csv")
    words = "invert y.csv --model test --covariance cov.csv -o result.csv --quiet"
    subprocess.run([*command, *words.split()], cwd=tmp_path, check=True)
    assert_allclose(pd.read_csv(tmp_path / "result.csv").filter(like="_mean"), expected, 1e-9)


def test_a_function_that_returns_a_frame_names_the_bands(command, tmp_path):
    source = """import gllim, pandas as pd
model = gllim.FunctionModel(lambda x: pd.DataFrame(x, columns=["red", "blue"]), [[0, 1]] * 2)
"""
    (tmp_path / "colours.py").write_text(source)
    model = runpy.run_path(str(tmp_path / "colours.py"))["model"]
    swapped = pd.DataFrame({"Blue": [0.8], "Red": [0.3]})
    assert np.allclose(gllim.invert(model, swapped, noise=0.01).mean, [[0.3, 0.8]], atol=0.003)
    assert model.train(200, noise=0.01).band_names == ["red", "blue"]
    one_point = gllim.FunctionModel(
        lambda x: pd.Series(x, index=["red", "blue"]), [[0, 1]] * 2, vectorized=False
    )
    with pytest.raises(ValueError, match="blue"):
        gllim.invert(one_point, swapped.rename(columns={"Blue": "green"}), noise=0.01)

    swapped.to_csv(tmp_path / "y.csv", index=False)
    words = ["invert", "y.csv", "--model", "colours.py:model", "--noise", "0.01", "-o", "x.csv"]
    subprocess.run([*command, *words], cwd=tmp_path, check=True)
    found = pd.read_csv(tmp_path / "x.csv")[["x1_mean", "x2_mean"]]
    assert np.allclose(found, [[0.3, 0.8]], atol=0.003)
