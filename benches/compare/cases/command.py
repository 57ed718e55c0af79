"""Subcommands from file to file, beside scripts whose start-up and imports are not timed.

The command's time includes its start, its summary and a flush of its output to the disk.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import xllim
from numpy.testing import assert_allclose

import gllim

from .. import baselines
from ..command import enter_scratch_folder, read, run, write
from ..data import HAPKE, TEST_MODEL, Array, Dataset, curves
from ..harness import Case, Sides
from ..inducing_baselines import gaussian, pivoted_cholesky

TITLE = "The command, from file to file"
ITERATIONS = 10


def from_files(command: str, script: Callable[[], Array], kind: str, tolerance: float) -> Sides:
    """Both sides write a table. Ours may have further columns, such as the status."""

    def check(*_: object) -> None:
        ours, peer = read(f"ours.{kind}"), read(f"peer.{kind}")
        assert_allclose(ours[:, : peer.shape[1]], peer, atol=tolerance)

    return Sides(
        lambda: run(f"{command} -o ours.{kind}"), lambda: write(f"peer.{kind}", script()), check
    )


def save_model(data: Dataset, k: int) -> None:
    model = data.fit(5000, k)
    model.save("model.gllim")
    np.savez("model.npz", allow_pickle=False, **model.parameters)


def invert(data: Dataset, count: int, k: int, kind: str) -> Sides:
    save_model(data, k)
    write(f"y.{kind}", data.make(count, seed=1)[1], digits=6)

    def script() -> Array:
        p, y = dict(np.load("model.npz")), read(f"y.{kind}")
        return baselines.summarise_shared(p, y, np.full(y.shape[1], data.noise))

    return from_files(
        f"invert y.{kind} --trained model.gllim --noise {data.noise}", script, kind, 1e-4
    )


def predict(data: Dataset, count: int, k: int, kind: str) -> Sides:
    save_model(data, k)
    write(f"x.{kind}", data.make(count, seed=1)[0], "x", digits=6)
    return from_files(
        f"predict x.{kind} --trained model.gllim",
        lambda: baselines.forward(dict(np.load("model.npz")), read(f"x.{kind}")),
        kind,
        1e-8,
    )


def select(data: Dataset, count: int, m: int, kind: str) -> Sides:
    y = data.make(count)[1]
    lengthscale = np.sqrt(y.shape[1]) / 4
    write(f"y.{kind}", y, digits=6)

    def script() -> Array:
        y = read(f"y.{kind}")
        return y[pivoted_cholesky(y, m, lengthscale, gaussian)]

    command = f"select y.{kind} -a greedy-var-selection -m {m} --lengthscale {lengthscale}"
    return from_files(command, script, kind, 1e-12)


def train(data: Dataset, count: int, k: int, kind: str) -> Sides:
    """The script is given our result, and takes only E steps. The command also finds a start."""
    for letter, values in zip("xy", data.make(count), strict=True):
        write(f"{letter}.{kind}", values, letter, digits=6)
    settings = f"-k {k} --hidden 0 --max-iter {ITERATIONS} --tol 0 --no-calibration"
    ours = partial(run, f"train x.{kind} y.{kind} {settings} -o model.gllim")
    ours()
    p = gllim.load("model.gllim").parameters

    def script() -> float:
        x, y = read(f"x.{kind}"), read(f"y.{kind}")
        likelihoods = [baselines.em_pass(p, x, y)[0] for _ in range(ITERATIONS)]
        np.savez("model.npz", allow_pickle=False, **p)
        return likelihoods[-1]

    def check(_: str, likelihood: float) -> None:
        assert_allclose(gllim.load("model.gllim").history[-1], likelihood, rtol=1e-6)

    return Sides(ours, script, check)


def simulate(data: Dataset, count: int, _: int, kind: str) -> Sides:
    def script() -> None:
        x, y = xllim.TestModel().genData(count, "sobol", np.full(9, data.noise), 1)
        np.savez(f"peer.{kind}", X=x, Y=y)

    def check(*_: object) -> None:
        for name in ("ours", "peer"):
            pairs = np.load(f"{name}.{kind}")
            errors = pairs["Y"].T - gllim.TestModel()(pairs["X"].T)
            assert len(errors) == count
            assert_allclose(errors.std(0), data.noise, rtol=0.02)

    command = f"simulate --model test -n {count} --noise {data.noise} -o ours.{kind}"
    return Sides(lambda: run(command), script, check)


def case(
    job: Callable[[Dataset, int, int, str], Sides], data: Dataset, count: int, size: int, kind: str
) -> Case:
    def prepare() -> Sides:
        enter_scratch_folder()
        return job(data, count, size, kind)

    detail = "" if job is simulate else f", {'m' if job is select else 'K'} = {size}"
    form = "ENVI" if kind == "hdr" else kind.upper()
    peer = "xllim" if job is simulate else "pandas and NumPy" if kind == "csv" else "NumPy"
    return Case(f"{job.__name__}, {form}: {data.name}, n = {count:,}{detail}", peer, 2, prepare)


CASES = [
    case(invert, HAPKE, 10_000, 50, "csv"),
    case(invert, curves(2, 1), 200_000, 10, "npy"),
    case(invert, curves(133, 8), 10_000, 20, "hdr"),
    case(invert, curves(23, 3), 1, 20, "csv"),
    case(predict, curves(23, 3), 20_000, 20, "csv"),
    case(predict, curves(2000, 4), 2000, 5, "npy"),
    case(train, curves(23, 3), 50_000, 20, "csv"),
    case(select, curves(23, 3), 50_000, 100, "csv"),
    case(simulate, TEST_MODEL, 300_000, 0, "npz"),
]
