"""NIST's Statistical Reference Datasets for nonlinear regression, through the default `invert`."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy import cos, exp, pi, sin

import gllim


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def bump(height, centre, width, x):
    return height * exp(-(((x - centre) / width) ** 2))


def wave(period, a, b, x):
    return a * cos(2 * pi * x / period) + b * sin(2 * pi * x / period)


MODELS = {
    "BoxBOD": saturation,
    "ENSO": lambda b, x: b[0] + wave(12, *b[1:3], x) + wave(*b[3:6], x) + wave(*b[6:], x),
    "Eckerle4": lambda b, x: bump(b[0] / b[1], b[2], np.sqrt(2) * b[1], x),
    "Gauss1": lambda b, x: b[0] * exp(-b[1] * x) + bump(*b[2:5], x) + bump(*b[5:], x),
    "Hahn1": lambda b, x: (
        sum(b[k] * x**k for k in range(4)) / (1 + sum(b[3 + k] * x**k for k in (1, 2, 3)))
    ),
    "Lanczos2": lambda b, x: sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4)),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
}


def certified(label, text):
    return float(re.search(rf"{label}:\s*(\S+)", text)[1])


@pytest.mark.parametrize("name", MODELS)
def test_the_certified_fit_is_reached(name):
    file = Path(os.environ.get("GLLIM_DATA_DIR", "")) / "nist" / f"{name}.dat"
    if not file.exists():
        pytest.skip("GLLIM_DATA_DIR does not name a folder with NIST's files in nist/")
    text = file.read_text()
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    y, x = np.log(y) if name == "Nelson" else y, np.squeeze(x)
    # The bounds reach past both official starts and the certified value.
    known = np.array(re.findall(r"b\d+ =\s*(\S+)\s+(\S+)\s+(\S+E\S+)", text), float)
    reach = np.hstack([known / 3, known * 3])

    def function(b):
        with np.errstate(all="ignore"):
            return MODELS[name](b.T[:, :, None], x)

    model = gllim.FunctionModel(function, np.c_[reach.min(1), reach.max(1)])
    sd = certified("Residual Standard Deviation", text)
    for seed in range(3):
        result = gllim.invert(model, y[None], noise=sd, seed=seed)
        assert result.status[0] == "ok"
        assert abs(result.chi2[0] - certified("Residual Sum of Squares", text) / sd**2) < 0.2
