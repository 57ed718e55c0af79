"""Print the tables of ratios. Arguments keep the cases whose table or name has one of them."""

import importlib
import multiprocessing
import os
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

from . import cases
from .worker import run_case

THREAD_SETTINGS = ("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# These hold OpenBLAS to an older processor's kernels, which would slow the peers.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def duration(seconds: float) -> str:
    """A time to three digits, in a fitting unit."""
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def main(words: list[str]) -> int:
    """Run the chosen cases, and return 1 if one failed or gave another answer than its peer."""
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    for name in HANDICAPS:
        os.environ.pop(name, None)
    failed = False
    for module in pkgutil.iter_modules(cases.__path__):
        table = importlib.import_module(f"{cases.__name__}.{module.name}")
        chosen = [
            (index, case)
            for index, case in enumerate(table.CASES)
            if not words or any(word in f"{module.name} {case.name}" for word in words)
        ]
        if chosen:
            print(f"\n### {table.TITLE}\n")
            print("| Case | gllim | Peer | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
        for index, case in chosen:
            # A fresh process for each case: one peer's crash or leftovers cannot touch the next.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                try:
                    ours, peer = process.submit(run_case, table.__name__, index).result()
                except Exception as error:
                    print(f"{case.name} failed: {error!r}", file=sys.stderr)
                    failed = True
                    continue
            ratio = peer / ours
            target = f"{case.at_least:g}×" + (" (missed)" if ratio < case.at_least else "")
            row = (case.name, duration(ours), case.peer, duration(peer), f"{ratio:.1f}×", target)
            print("| " + " | ".join(row) + " |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
