"""CSV through the command, from start to exit, on files in the page cache."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import gllim

from ..command import enter_scratch_folder, run, write
from ..data import HAPKE, Dataset, curves
from ..harness import Case, Sides

TITLE = "Files"


def reading(
    data: Dataset, count: int, digits: int, marks: str = ",.", threads: int = 1, gaps: float = 0
) -> Sides:
    """`marks` are the separator and the decimal mark. `gaps` is the share of empty cells."""
    enter_scratch_folder(threads)
    path, y = Path("y.csv"), data.make(count)[1]
    y[1:-1][np.random.default_rng(0).random(y[1:-1].shape) < gaps] = np.nan
    write(path.name, y, digits=digits)
    path.write_bytes(
        path.read_bytes().replace(b"nan", b"").translate(bytes.maketrans(b",.", marks.encode()))
    )

    def check(description: str, frame: pd.DataFrame) -> None:
        assert description.startswith(f"{count:,} rows"), description
        assert_allclose(gllim.read_observations(path).y, frame, rtol=1e-15)

    return Sides(
        lambda: run("inspect y.csv", threads),
        lambda: pd.read_csv(path, sep=marks[0], decimal=marks[1]),
        check,
    )


def writing(count: int) -> Sides:
    """The command also simulates the values, which its peer is given."""
    enter_scratch_folder()
    simulate = f"simulate --model test -n {count} --noise 0.01 -o"
    run(f"{simulate} pairs.npy")
    pairs = np.load("pairs.npy")

    def check(*_: object) -> None:
        for name in ("ours.csv", "peer.csv"):
            assert_array_equal(np.loadtxt(name, delimiter=",", skiprows=1), pairs)

    return Sides(lambda: run(f"{simulate} ours.csv"), lambda: write("peer.csv", pairs), check)


def case(name: str, data: Dataset, count: int, digits: int, **options: Any) -> Case:
    return Case(name, "pandas", 2, partial(reading, data, count, digits, **options))


CASES = [
    case("Reading CSV: 100,000 × 71, 17 digits", HAPKE, 100_000, 17),
    case("The same with 6 digits", HAPKE, 100_000, 6),
    case("6 digits with decimal commas", HAPKE, 100_000, 6, marks=";,"),
    case("6 digits, two threads each", HAPKE, 100_000, 6, threads=2),
    case("6 digits, a tenth of the cells empty", HAPKE, 100_000, 6, gaps=0.1),
    case("Reading CSV: 1,000,000 × 2, 6 digits", curves(2, 1), 1_000_000, 6),
    case("Reading CSV: 2,000 × 2,000, 6 digits", curves(2000, 4), 2000, 6),
    Case("Writing CSV: 100,000 × 13, every digit", "NumPy", 2, partial(writing, 100_000)),
]
