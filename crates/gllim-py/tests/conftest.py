import os
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import gllim

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[3]


@pytest.fixture(scope="session")
def laboratory_file():
    if not os.environ.get("GLLIM_DATA_DIR"):
        pytest.skip("GLLIM_DATA_DIR does not name the folder of the laboratory data")
    return Path(os.environ["GLLIM_DATA_DIR"]) / "JSC1_BRDF.json"


@pytest.fixture(scope="session")
def pairs():
    """Noisy samples of the test model."""
    x, y = gllim.TestModel().simulate(4000, noise=0.01, seed=1)
    x.flags.writeable = y.flags.writeable = False
    return x, y


@pytest.fixture(scope="session")
def fitted(pairs):
    """A GLLiM of `pairs`, which no test may change."""
    return gllim.GLLiM(12, n_hidden=1, max_iter=15).fit(*pairs)


@pytest.fixture(scope="session")
def hapke():
    angles = [[i, e, a] for i in (10, 40, 60) for e in (0, 30, 65) for a in (0, 90, 180)]
    return gllim.Hapke(np.array(angles), parameters=4)


@pytest.fixture(scope="session")
def command():
    """The words that run the `gllim` command."""
    return [sys.executable, "-m", "gllim"]
