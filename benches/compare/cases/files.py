"""The command line, from start to exit, on files in the page cache."""

import os
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from ..data import HAPKE
from ..harness import Case, Sides

TITLE = "Files"
ROWS = 100_000


def reading(digits: int, separator: str = ",", decimal: str = ".") -> Sides:
    folder = tempfile.TemporaryDirectory()

    def path() -> Path:
        return Path(folder.name, "y.csv")

    table = pd.DataFrame(HAPKE.make(ROWS)[1]).add_prefix("band")
    table.to_csv(path(), index=False, float_format=f"%.{digits}g", sep=separator, decimal=decimal)

    def ours() -> str:
        command = [os.environ["GLLIM_COMMAND"], "inspect", "--threads", "1", str(path())]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def check(description: str, frame: pd.DataFrame) -> None:
        assert frame.shape == table.shape and re.search(r"\b100,?000\b", description), description

    return Sides(ours, lambda: pd.read_csv(path(), sep=separator, decimal=decimal), check)


CASES = [
    Case("Reading CSV: 100,000 × 71, 17 digits", "pandas", 1, partial(reading, 17)),
    Case("The same with 6 digits", "pandas", 1, partial(reading, 6)),
    Case("6 digits with decimal commas", "pandas", 1, partial(reading, 6, ";", ",")),
]
