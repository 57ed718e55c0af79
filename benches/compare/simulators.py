"""Prints the accuracy of `gllim.infer` on five tasks of sbibm (Lueckmann et al. 2021).

    python benches/compare/simulators.py [--budget N] [--seeds N] [--sbi] [TASK...]

`GLLIM_DATA_DIR` must hold `sbibm.npz`, with that benchmark's first three observations `TASK_y`
(3, D), their `TASK_reference` draws (3, 10000, L), and `bernoulli_glm_design` (100, 10).
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special, stats
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import gllim

Array = Any
Simulator = Callable[[Array, Generator], Array]


@cache
def data() -> dict[str, Array]:
    return dict(np.load(Path(os.environ["GLLIM_DATA_DIR"]) / "sbibm.npz"))


def c2st(reference: Array, draws: Array) -> float:
    """The benchmark's classifier, on two of its five folds, stopped early above two dimensions."""
    both = (np.vstack([reference, draws]) - reference.mean(0)) / reference.std(0)
    size = both.shape[1]
    settings = {"max_iter": 300, "early_stopping": size > 2, "n_iter_no_change": 15}
    network = MLPClassifier((10 * size, 10 * size), random_state=1, **settings)
    folds = list(KFold(5, shuffle=True, random_state=1).split(both))[:2]
    labels = np.arange(len(both)) >= len(reference)
    return float(cross_val_score(network, both, labels, cv=folds).mean())


def two_moons(x: Array, rng: Generator) -> Array:
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2, len(x)), rng.normal(0.1, 0.01, len(x))
    turned = np.c_[-np.abs(x.sum(1)), x[:, 1] - x[:, 0]] / 2**0.5
    return turned + np.c_[radius * np.cos(angle) + 0.25, radius * np.sin(angle)]


def gaussian_linear(x: Array, rng: Generator) -> Array:
    return x + 0.1**0.5 * rng.standard_normal(x.shape)


def lotka_volterra(x: Array, rng: Generator) -> Array:
    alpha, beta, gamma, delta = x.T

    def slope(logs: Array) -> Array:
        return np.array([alpha - beta * np.exp(logs[1]), delta * np.exp(logs[0]) - gamma])

    path, step = [np.log([[30.0], [1.0]]) * np.ones(len(x))], 0.035
    for _ in range(9 * 60):
        a = slope(path[-1])
        b = slope(path[-1] + step / 2 * a)
        c = slope(path[-1] + step / 2 * b)
        path.append(path[-1] + step / 6 * (a + 2 * b + 2 * c + slope(path[-1] + step * c)))
    logs = np.transpose(path[::60]).reshape(len(x), 20).clip(np.log(1e-10), np.log(1e4))
    return np.exp(logs + 0.1 * rng.standard_normal(logs.shape))


def bernoulli_glm(x: Array, rng: Generator) -> Array:
    design = data()["bernoulli_glm_design"]
    return (rng.random((len(x), 100)) < special.expit(x @ design.T)) @ design


def glm_prior() -> Any:
    difference = np.eye(9) - np.eye(9, k=-1)
    root = difference @ difference + np.diag(np.arange(9) / 9) ** 0.5
    precision = np.zeros((10, 10))
    precision[0, 0], precision[1:, 1:] = 0.5, root.T @ root
    return stats.multivariate_normal(np.zeros(10), np.linalg.inv(precision))


def slcp(x: Array, rng: Generator) -> Array:
    a, b = rng.standard_normal((2, len(x), 4))
    rho = np.tanh(x[:, [4]])
    second = x[:, [1]] + x[:, [3]] ** 2 * (rho * a + np.sqrt(1 - rho**2) * b)
    points = np.stack([x[:, [0]] + x[:, [2]] ** 2 * a, second], 2)
    return points.reshape(len(x), 8) + 1e-3 * rng.standard_normal((len(x), 8))


TASKS: dict[str, tuple[Any, Simulator]] = {
    "two_moons": ([stats.uniform(-1, 2)] * 2, two_moons),
    "gaussian_linear_uniform": ([stats.uniform(-1, 2)] * 10, gaussian_linear),
    "lotka_volterra": (
        [stats.lognorm(0.5, scale=s) for s in np.exp([-0.125, -3] * 2)],
        lotka_volterra,
    ),
    "bernoulli_glm": (glm_prior(), bernoulli_glm),
    "slcp": ([stats.uniform(-3, 6)] * 5, slcp),
}


def with_gllim(prior: Any, simulator: Simulator, y: Array, budget: int, seed: int) -> Array:
    return gllim.infer(simulator, prior, y, budget, seed).sample(10_000)[0]


def with_sbi(prior: Any, simulator: Simulator, y: Array, budget: int, seed: int) -> Array:
    """Its sequential posterior estimation, in five rounds, for a uniform prior."""
    import torch
    from sbi.inference import NPE
    from sbi.utils import BoxUniform

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    proposal = BoxUniform(*torch.tensor([each.support() for each in prior]).float().T)
    inference, rng = NPE(proposal, show_progress_bars=False), np.random.default_rng(seed)
    for _ in range(5):
        x = proposal.sample((budget // 5,))
        outputs = torch.tensor(simulator(x.numpy(), rng)).float()
        network = inference.append_simulations(x, outputs, proposal).train()
        proposal = inference.build_posterior(network).set_default_x(torch.tensor(y).float())
    return proposal.sample((10_000,)).numpy()


def measure(task: str, row: int, method: Any, budget: int, seed: int) -> tuple[float, float]:
    """The C2ST, and the CPU time outside the simulator."""
    prior, simulator = TASKS[task]
    spent = [time.process_time()]

    def timed(x: Array, rng: Generator) -> Array:
        began = time.process_time()
        outputs = simulator(x, rng)
        spent.append(time.process_time() - began)
        return outputs

    draws = method(prior, timed, data()[f"{task}_y"][row], budget, seed)
    seconds = time.process_time() - sum(spent)
    return c2st(data()[f"{task}_reference"][row], draws), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--budget", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--observations", type=int, default=3)
    parser.add_argument("--sbi", action="store_true", help="run the sbi package instead")
    options = parser.parse_args()
    gllim.set_threads(1)
    method = with_sbi if options.sbi else with_gllim
    for task in options.tasks:
        runs = [(row, seed) for row in range(options.observations) for seed in range(options.seeds)]
        found = [measure(task, row, method, options.budget, seed) for row, seed in runs]
        scores, seconds = np.transpose(found)
        print(
            f"{task}: C2ST {scores.mean():.3f} {scores.round(3)}, {seconds.mean():.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
