"""What the command writes, as GDAL and `spectral` read it."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose
from spectral.io import envi

import gllim

PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_100_000)}


@pytest.fixture
def run(command, tmp_path):
    def run(words, **options):
        subprocess.run([*command, *words.split(), "--quiet"], cwd=tmp_path, check=True, **options)

    return run


@pytest.mark.parametrize("output", ["maps.hdr", "maps.img", "maps.dat"])
def test_a_cube_from_gdal_goes_back_to_gdal_with_its_place(run, tmp_path, output):
    rng = np.random.default_rng(0)
    x = rng.random((300, 2))
    # Their names fill more than the 10,000 characters that GDAL takes in a line.
    bands = [f"reflectance at {wavelength} nm" for wavelength in range(400, 1000)]
    y = pd.DataFrame(x @ rng.random((2, 600)) + rng.normal(0, 0.01, (300, 600)), columns=bands)
    model = gllim.GLLiM(1, n_hidden=0).fit(x, y)
    model.save(tmp_path / "model.gllim")
    fill, pixels = np.finfo("f4").min, x[:6].astype("f4")
    image = pixels.T.reshape(2, 2, 3).copy()
    image[0, 1, 2] = fill
    sizes = {"width": 3, "height": 2, "count": 2, "dtype": "float32", "nodata": fill}
    with rasterio.open(tmp_path / "cube.img", "w", "ENVI", **sizes, **PLACE) as cube:
        cube.write(image)

    run(f"predict cube.img --trained model.gllim -o {output}")

    expected = model.forward(pixels).mean
    expected[5] = np.nan
    with rasterio.open(tmp_path / output.replace("hdr", "img")) as maps:
        assert (maps.crs, maps.transform) == (PLACE["crs"], PLACE["transform"])
        assert list(maps.descriptions) == bands
        assert_allclose(maps.read().reshape(600, 6).T, expected, 1e-12)
    maps = envi.open(tmp_path / "maps.hdr")
    assert maps.metadata["band names"] == bands
    assert_allclose(maps.open_memmap().reshape(6, 600), expected, 1e-12)


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_a_link_to_standard_output_is_written_through(run, tmp_path):
    (tmp_path / "out.csv").symlink_to("/dev/stdout")
    (tmp_path / "log").write_text("before\n")
    with open(tmp_path / "log", "a") as log:
        run("simulate --model test -n 3 -o out.csv", stdout=log)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (tmp_path / "out.csv").is_symlink()
    assert (lines[0], len(lines)) == ("before", 5)


def test_capital_members_of_one_shape_are_trained_on_by_rows(run, tmp_path):
    x = np.random.default_rng(0).random((500, 2))
    np.savez(tmp_path / "pairs.npz", X=x, Y=np.sin(3 * x))
    run("train pairs.npz -k 2 --no-calibration -o model.gllim")
    model = gllim.load(tmp_path / "model.gllim")
    assert (len(model.names), model.report.n_samples) == (2, 500)
