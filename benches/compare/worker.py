"""What runs in each case's own process."""

import importlib
import os

from .harness import measure


def run_case(table: str, index: int) -> tuple[float, float]:
    """Our seconds and the peer's for one case of a table."""
    # Some peers print from native code, which would break up the table.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return measure(importlib.import_module(table).CASES[index].prepare())
