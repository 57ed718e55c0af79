"""Print the battery's table. Arguments keep the models whose name has one of them."""

import argparse
import sys
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import gllim

from .models import PROBLEMS, Array, Problem
from .more_models import MORE_PROBLEMS

# The truth is outside the 99.99% interval if less than this lies beyond it.
FAR_TAIL = 5e-5
# Only a far larger sample can tell, so one is drawn where the truth is beyond every draw.
FAR_TAIL_ESS = 40_000
BEYOND_ALL = 1e-9


@dataclass
class Tally:
    """Counts over rows, and over the parameters of `ok` rows."""

    rows: int = 0
    ok: int = 0
    intervals: int = 0
    covered: int = 0
    far: int = 0
    evaluations: float = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __str__(self) -> str:
        cover = self.covered / max(self.intervals, 1)
        ok, evaluations = self.ok / self.rows, self.evaluations / self.rows
        return f"{ok:.1%} | {cover:.1%} | {self.far} | {evaluations:,.0f}"


def ranks(row: Any, truth: Array, periods: Array) -> Array:
    """The share of one row's posterior that lies below the truth, for each parameter."""
    draws, weights = row.draws(0)
    middle = (draws.min(axis=0) + draws.max(axis=0)) / 2
    turns = np.round((middle - truth) / np.where(periods > 0, periods, np.inf))
    return weights @ (draws < truth + turns * periods)


def errors(y: Array, options: argparse.Namespace, rng: np.random.Generator) -> Array:
    """Errors with a mean variance of 1, and the structure that the options ask for."""
    values, rho = rng.standard_normal(y.shape), options.correlation
    for band in range(1, y.shape[1]):
        values[:, band] = rho * values[:, band - 1] + np.sqrt(1 - rho**2) * values[:, band]
    if options.relative:
        values *= y / np.sqrt(np.mean(y**2, axis=1, keepdims=True))
    return values


def run(problem: Problem, noise_given: bool, options: argparse.Namespace) -> Tally:
    """Simulate rows from the prior, and invert them with the defaults."""
    rows, seed = options.rows, options.seed
    prior = {f"p{index}": one for index, one in enumerate(problem.prior)}
    model = gllim.FunctionModel(problem.function, prior=prior)
    rng = np.random.default_rng([seed, noise_given, *problem.name.encode()])
    x = model.to_physical(rng.random((rows, len(prior))))
    y = problem.function(x)
    y = y + problem.noise * errors(y, options, rng)
    noise = problem.noise if noise_given else None
    result = gllim.invert(model, y, noise=noise, seed=seed)

    periods = np.array(
        [2 * np.pi * isinstance(one, gllim.priors.Periodic) for one in problem.prior]
    )
    ok = np.flatnonzero(result.status == "ok")
    tally = Tally(rows, len(ok), len(ok) * len(prior), evaluations=result.n_evaluations.sum())
    for row in ok:
        tails = 0.5 - np.abs(ranks(result[row : row + 1], x[row], periods) - 0.5)
        tally.covered += int((tails > 0.05).sum())
        if tails.min() < BEYOND_ALL:
            tally.far += is_far(model, y[row], noise, x[row], result[row : row + 1], periods)
    return tally


def is_far(
    model: Any, y: Array, noise: float | None, truth: Array, row: Any, periods: Array
) -> bool:
    """Whether the truth is outside a 99.99% interval, or lies in a part that `row` missed."""
    large = gllim.invert(model, y[None], noise=noise, target_ess=FAR_TAIL_ESS)
    tails = 0.5 - np.abs(ranks(large, truth, periods) - 0.5)
    missed = (0.5 - np.abs(ranks(row, truth, periods) - 0.5) < BEYOND_ALL) & (tails > 0.01)
    return bool((tails < FAR_TAIL).any() or missed.any())


def main() -> int:
    """Return 1 if the whole battery misses a bound under white errors."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rows", type=int, default=400, help="under 100, nothing is trained")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--correlation", type=float, default=0, help="of neighbouring errors")
    parser.add_argument("--relative", action="store_true", help="errors follow the signal")
    parser.add_argument("--second", action="store_true", help="the second set of models")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    columns = "`ok` | Cover | Far | Evaluations"
    print(f"| Model | Kind | L | Noise given: {columns} | Not given: {columns} |")
    print("|---|---|--:|" + "--:|" * 8)
    totals = [Tally(), Tally()]
    for problem in MORE_PROBLEMS if options.second else PROBLEMS:
        if not options.words or any(word in problem.name for word in options.words):
            pair = [run(problem, given, options) for given in (True, False)]
            totals = [total + tally for total, tally in zip(totals, pair, strict=True)]
            cells = (problem.name, problem.kind, len(problem.prior), *pair)
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print(f"| **All** | | | {totals[0]} | {totals[1]} |")
    whole = totals[0] + totals[1]
    if options.correlation or options.relative:
        return 0
    covers = all(0.88 <= total.covered / total.intervals <= 0.92 for total in totals)
    return int(not (covers and whole.ok >= 0.97 * whole.rows and whole.far < whole.ok / 1000))


if __name__ == "__main__":
    sys.exit(main())
