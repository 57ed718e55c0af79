"""`SparseGP(512)` against GPyTorch, GPy and egobox, by CPU time on one thread.

    cargo xtask compare-regression [--times 6] [--python PATH] [--peer WORD] FILE.npz ...

Each file holds `x`, `y` and a `test` mask. The peers take minutes to converge, so each is stopped
at a multiple of our time. The table gives the least test error that it had by then, and by half
that time, to show whether it was still gaining.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import gllim

from .__main__ import HANDICAPS, THREAD_SETTINGS
from .peer_regression import PEERS

POINTS = 512
SEEDS = 3


def ours(path: Path) -> tuple[float, float]:
    """The mean seconds and test RMSE, in target sds, of default fits to the raw columns."""
    data = np.load(path)
    x, y, test = data["x"].astype(float), data["y"].astype(float).ravel(), data["test"]
    began = time.process_time()
    fits = [gllim.gp.SparseGP(POINTS, seed=seed).fit(x[~test], y[~test]) for seed in range(SEEDS)]
    seconds = (time.process_time() - began) / SEEDS
    errors = [np.sqrt(np.mean((fit.predict(x[test]) - y[test]) ** 2)) for fit in fits]
    return seconds, float(np.mean(errors) / y[~test].std())


def progress(python: str, peer: str, path: Path, seconds: float) -> np.ndarray | None:
    """A peer's seconds and test RMSE after each of its steps; None if it failed."""
    settings = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    settings |= dict.fromkeys((*THREAD_SETTINGS, "MKL_NUM_THREADS"), "1")
    script = Path(__file__).with_name("peer_regression.py")
    command = [python, "-P", str(script), peer, str(path), str(POINTS), str(seconds)]
    done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True, check=False)
    return None if done.returncode > 0 else np.array(done.stdout.split(), float).reshape(-1, 2)


def least_error(steps: np.ndarray, seconds: float) -> str:
    """Of the steps that had begun by this time, which favours the peer."""
    begun = steps[: np.searchsorted(steps[:, 0], seconds) + 1, 1]
    return f"{begun.min():.3f}" if len(begun) else "no result"


def main() -> int:
    """Print the table, and return 1 if a peer failed."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--times", type=float, default=6, help="a peer's time, over ours")
    parser.add_argument("--python", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--peer", default="", help="only the peers with this in their name")
    options = parser.parse_args()
    gllim.set_threads(1)
    failed = False
    print("| Data | Method | Time | RMSE at half that | RMSE |\n|---|---|--:|--:|--:|")
    for path in options.files:
        seconds, error = ours(path)
        print(f"| {path.stem} | gllim | {seconds:.1f} s | | {error:.3f} |", flush=True)
        limit = options.times * seconds
        for peer in (name for name in PEERS if options.peer in name):
            if (steps := progress(options.python, peer, path, limit)) is None:
                failed = True
                continue
            errors = " | ".join(least_error(steps, share * limit) for share in (0.5, 1))
            spent = steps[-1, 0] if len(steps) else limit
            print(f"| {path.stem} | {peer} | {spent:.0f} s | {errors} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
