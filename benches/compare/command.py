"""Running the `gllim` command, and the files that it and its peers read and write."""

import os
import subprocess
import tempfile
from multiprocessing.util import Finalize
from pathlib import Path

import numpy as np
import pandas as pd

from .data import Array


def enter_scratch_folder(threads: int = 1) -> None:
    """Move this case's process to a folder of its own, and give pandas as many threads as us."""
    folder = tempfile.TemporaryDirectory()
    # A case's process ends without running `atexit`.
    Finalize(None, folder.cleanup, exitpriority=1)
    os.chdir(folder.name)
    pd.set_option("mode.max_threads", threads)


def run(arguments: str, threads: int = 1) -> str:
    """The standard output of the program that `GLLIM_COMMAND` names."""
    command = [os.environ["GLLIM_COMMAND"], *arguments.split(), f"--threads={threads}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def read(name: str) -> Array:
    """The numbers of a CSV or NPY file, or of a BSQ cube that `write` made, one sample per row."""
    if name.endswith(".csv"):
        return np.ascontiguousarray(pd.read_csv(name).select_dtypes("number"))
    if name.endswith(".npy"):
        return np.load(name)
    bands = int(Path(name).read_text().split("bands = ")[1].split()[0])
    return np.ascontiguousarray(np.fromfile(Path(name).with_suffix(".img")).reshape(bands, -1).T)


def write(name: str, rows: Array, letter: str = "y", digits: int = 17) -> None:
    """Write CSV, NPY, or a cube of one line. NumPy writes CSV sooner than pandas does."""
    count, width = rows.shape
    if name.endswith(".csv"):
        header = ",".join(f"{letter}{number + 1}" for number in range(width))
        np.savetxt(name, rows, f"%.{digits}g", ",", header=header, comments="")
    elif name.endswith(".npy"):
        np.save(name, rows)
    else:
        np.ascontiguousarray(rows.T).tofile(Path(name).with_suffix(".img"))
        sizes = f"samples = {count}\nlines = 1\nbands = {width}\n"
        Path(name).write_text(f"ENVI\n{sizes}data type = 5\ninterleave = bsq\nbyte order = 0\n")
