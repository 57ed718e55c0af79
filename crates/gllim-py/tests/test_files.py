"""Files that other programs write give their values or a refusal, never other values."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from spectral.io import envi

import gllim

pytestmark = pytest.mark.filterwarnings("ignore::gllim.GllimWarning")


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_table(rng):
    """Values that six digits hold exactly: reflectances, negatives, counts or any sizes."""
    shape = pick(rng, 3, 4, 7, 30), pick(rng, 1, 2, 3, 4, 6)
    values = pick(
        rng,
        rng.random(shape),
        -rng.random(shape),
        rng.integers(0, 50, shape),
        rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape[1]),
    )
    return np.vectorize(lambda value: float(f"{value:.5g}"))(values).astype(values.dtype)


def random_names(rng, width):
    names = pick(rng, "b{}", "Band {}", "R_{}nm", "{}00", "Wavelength {}00 nm")
    return [names.format(place + 4) for place in range(width)]


def by_numpy(rng, path, values):
    delimiter, width = pick(rng, " ", ",", "\t", ";", ", "), values.shape[1]
    names = delimiter.join(f"b{place}" for place in range(width))
    options = {
        "fmt": pick(rng, "%.18e", "%.8g", "%15.6e", "%+.6E"),
        "delimiter": delimiter,
        "newline": pick(rng, "\n", "\r\n"),
        "header": pick(rng, "", names, "training points", "run 7", f"made in 2024\n{names}"),
        "footer": pick(rng, "", "", "end of data", "rows: 3"),
        "comments": pick(rng, "# ", "#", "% "),
    }
    np.savetxt(path, values, **options)
    return options


def by_pandas(rng, path, values):
    count, width = values.shape
    names = random_names(rng, width)
    levels = pd.MultiIndex.from_product([["R"], range(400, 400 + width)])
    index = pick(rng, None, None, rng.permutation(99)[:count], [f"site {i}" for i in range(count)])
    table = pd.DataFrame(
        values, index, pick(rng, None, names, names, levels if width > 1 else None)
    )
    if width == 1 and rng.random() < 0.5:
        table = pd.Series(values[:, 0], index, name=pick(rng, None, "b1"))
    elif rng.random() < 0.3 and table.columns[0] == names[0]:
        table.insert(0, "site", pick(rng, "", "moor", 'the "old", wet moor'))
    separator = pick(rng, ",", ",", ";", "\t", " ")
    options = {
        "sep": separator,
        "decimal": pick(rng, ".", ".", ","),
        "index": pick(rng, True, False),
        "quoting": pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL),
        "encoding": pick(rng, "utf-8", "utf-8-sig"),
        "lineterminator": pick(rng, "\n", "\r\n"),
    }
    # With no header, nothing tells row names from whole numbers, an empty label from a missing
    # band, or one column with decimal commas from two columns.
    needs_header = isinstance(index, np.ndarray) or "site" in table or width == 1
    options["header"] = needs_header or pick(rng, True, False)
    if separator == " ":  # blanks cannot show an empty cell unless it is quoted
        options["quoting"] = max(options["quoting"], csv.QUOTE_ALL)
    table.to_csv(path, **options)
    return options


def by_csv(rng, path, values):
    options = {
        "delimiter": pick(rng, ",", ";", "\t", "|"),
        "quoting": pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL),
        "lineterminator": pick(rng, "\n", "\r\n", "\r"),
    }
    label = pick(rng, [], ["a;b, c|d"], ["2024-05-06"], ["plot 7"], ['5" disc'])
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, **options)
        writer.writerows(pick(rng, [], [], [["Field trip"], []]))
        if label == ["plot 7"] or rng.random() < 0.7:
            writer.writerow(["site"] * len(label) + random_names(rng, values.shape[1]))
        writer.writerows(label + row for row in values.tolist())
    return options


@pytest.mark.parametrize("write", [by_numpy, by_pandas, by_csv])
def test_a_text_table_is_read_back_or_refused(write, tmp_path):
    cases, refused, misread = 1000, 0, []
    for seed in range(cases):
        rng = np.random.default_rng(seed)
        values, path = random_table(rng), tmp_path / "table.csv"
        options = write(rng, path, values)
        try:
            found = gllim.read_observations(path).y
        except ValueError as error:
            assert "table.csv, line" in str(error)
            refused += 1
        else:
            if not np.array_equal(found, values):
                misread.append((seed, options, path.read_bytes()[:150], found[:2].tolist()))
    assert misread == []
    assert refused < cases * {by_numpy: 0.02, by_pandas: 0.4, by_csv: 0.15}[write]


def test_an_array_is_read_back(tmp_path):
    for seed in range(200):
        rng = np.random.default_rng(seed)
        values = random_table(rng).astype(pick(rng, "<f8", ">f8", "f4", "i8", ">i4", "g"))
        stored = pick(rng, values, np.asfortranarray(values))
        save = pick(rng, np.save, np.savez, np.savez_compressed)
        path = tmp_path / ("table.npy" if save is np.save else "table.npz")
        if save is np.save:
            save(path, stored)
        else:
            save(path, **pick(rng, {"y": stored}, {"Y": stored.T}, {"spectra": stored}))
        assert_array_equal(gllim.read_observations(path).y, values.astype(float))


def test_compressed_text(tmp_path):
    pd.DataFrame({"a": [0.5, 2], "b": [3, 4]}).to_csv(tmp_path / "table.csv.gz")
    assert gllim.read_observations(tmp_path / "table.csv.gz").y.tolist() == [[0.5, 3], [2, 4]]


def test_labels_of_an_archive_lose_nothing(tmp_path):
    times = np.array(["1969-12-31T23:59:58.5", "2024-02-29T12:30", "NaT"], "datetime64[ms]")
    labels = {unit: times.astype(f"M8[{unit}]") for unit in ("Y", "M", "W", "D", "m", "s", "ns")}
    labels["source"] = np.array([2**62 + 1, -(2**53) - 1, 7], ">i8")
    labels["hash"] = np.array([2**64 - 1, 0, 1], "u8")
    np.savez(
        tmp_path / "table.npz", spectra=np.ones((3, 2)), **{k + "_": v for k, v in labels.items()}
    )
    found = gllim.read_observations(tmp_path / "table.npz").labels
    for name, expected in labels.items():
        assert found[name + "_"].astype(expected.dtype).tolist() == expected.tolist()


def test_pairs_of_equal_width_are_not_turned_round(tmp_path):
    y, path = np.random.default_rng(0).random((500, 2)), tmp_path / "pairs.npz"
    for stored in (y, y.T):
        np.savez(path, X=stored + 1, Y=stored)
        assert_array_equal(gllim.read_observations(path).y, y)
    np.savez(path, X=y[:5], Y=y[:5])
    with pytest.raises(ValueError, match="5 samples of 2 values, or 2 of 5"):
        gllim.read_observations(path)


def test_a_spectral_library_has_a_spectrum_on_each_line(tmp_path):
    spectra = np.arange(6, dtype="f4").reshape(2, 3)
    header = {"spectra names": ["sand", "clay"], "wavelength": [400, 500, 600]}
    envi.SpectralLibrary(spectra, header, None).save(str(tmp_path / "soils"))
    for name in ("soils.sli", "soils.hdr"):
        table = gllim.read_observations(tmp_path / name)
        assert_array_equal(table.y, spectra)
        assert table.labels["name"].tolist() == ["sand", "clay"]
        assert [float(name) for name in table.band_names] == [400, 500, 600]
