"""Hold `budget=` to the ordinary sampler, for one observation of each model with rival optima."""

import argparse
import warnings
from collections import Counter
from typing import Any

import numpy as np

import gllim

from .models import PROBLEMS, TURN, Array, Problem

KINDS = ("Periodic", "modes", "optima", "fold")
# A result is right within this share of an sd, for each mean and each sd.
TOLERANCE = 0.25
OUTCOMES = ("Right", "`unreliable`", "`ok` and wrong")


def moments(result: Any, problem: Problem) -> Array:
    """The means and the sds. An angle's depend on where its circle is cut, so they are those of its
    sine and cosine."""
    draws, weights = result.draws(0)
    is_angle = np.array([one is TURN for one in problem.prior])
    draws = np.hstack([draws[:, ~is_angle], np.sin(draws[:, is_angle]), np.cos(draws[:, is_angle])])
    mean = weights @ draws
    return np.array([mean, np.sqrt(weights @ (draws - mean) ** 2)])


def outcome(problem: Problem, calls_per_parameter: int, seed: int) -> str:
    """One of `OUTCOMES`, for an observation that is simulated from the prior."""
    prior = {f"p{index}": one for index, one in enumerate(problem.prior)}
    model = gllim.FunctionModel(problem.function, prior=prior)
    rng = np.random.default_rng([seed, *problem.name.encode()])
    y = rng.normal(problem.function(model.to_physical(rng.random((1, len(prior))))), problem.noise)
    exact = gllim.invert(model, y, noise=problem.noise, target_ess=4000)
    budget = calls_per_parameter * len(prior)
    found = gllim.invert(model, y, noise=problem.noise, budget=budget, seed=seed)
    if found.status[0] == "unreliable":
        return OUTCOMES[1]
    reference = moments(exact, problem)
    errors = np.abs(moments(found, problem) - reference) / reference[1]
    return OUTCOMES[0 if errors.max() <= TOLERANCE else 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=100, help="calls for each parameter")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 20], metavar=("FROM", "TO"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Model | " + " | ".join(OUTCOMES) + " |\n|---|--:|--:|--:|")
    total: Counter[str] = Counter()
    for problem in PROBLEMS:
        if any(kind in problem.kind for kind in KINDS):
            own = Counter(outcome(problem, options.budget, seed) for seed in range(*options.seeds))
            total += own
            print(line(problem.name, own), flush=True)
    print(line("**All**", total))


def line(name: str, counts: Counter[str]) -> str:
    return f"| {name} | " + " | ".join(str(counts[each]) for each in OUTCOMES) + " |"


if __name__ == "__main__":
    main()
