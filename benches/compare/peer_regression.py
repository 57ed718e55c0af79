"""One peer's sparse Gaussian process, in a process of its own that needs no gllim.

Arguments: the peer, an NPZ file with `x`, `y` and a `test` mask, the number of points, and the
most seconds. As it fits, it prints its CPU seconds so far and its test RMSE in target sds. Imports,
scaling and scoring are not timed.

Every peer gets standardised columns, a squared exponential kernel with a lengthscale of √d for each
column, a noise variance of 0.1, and the same random rows as its first points.
"""

import itertools
import signal
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

NOISE_VARIANCE = 0.1


@dataclass
class Trial:
    """The data of one fit, and its clock."""

    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray
    points: np.ndarray
    seconds: float
    began: float = 0.0

    def begin(self) -> None:
        """Start the clock."""
        self.began = time.process_time()

    def report(self, predict: Callable[[], Any]) -> None:
        """Print the score, with the clock stopped, and exit once the time is up."""
        now = time.process_time()
        errors = np.ravel(predict()) - self.test_y
        print(now - self.began, np.sqrt(np.mean(errors**2)), file=sys.__stdout__, flush=True)
        if now - self.began > self.seconds:
            sys.exit()
        self.began += time.process_time() - now


def gpy(trial: Trial) -> None:
    """SGPR by L-BFGS, as `optimize` does it."""
    import GPy

    trial.begin()
    d = trial.x.shape[1]
    kernel = GPy.kern.RBF(d, ARD=True, lengthscale=d**0.5)
    likelihood = GPy.likelihoods.Gaussian(variance=NOISE_VARIANCE)
    model = GPy.core.SparseGP(trial.x, trial.y[:, None], trial.points, kernel, likelihood)

    def objective(parameters: np.ndarray) -> Any:
        found = model._objective_grads(parameters)
        trial.report(lambda: model.predict(trial.test_x)[0])
        return found

    minimize(objective, model.optimizer_array, jac=True, method="L-BFGS-B")


def egobox(trial: Trial) -> None:
    """SGPR from one start. It holds its points, and gives nothing until it ends."""
    import egobox

    trial.begin()
    signal.setitimer(signal.ITIMER_PROF, trial.seconds)  # ends the process
    # It fails on columns that seldom vary, or that all but repeat an earlier one.
    repeats = np.triu(abs(np.corrcoef(trial.x.T)) > 0.98, 1).any(axis=0)
    kept = (np.ptp(trial.points, axis=0) > 0) & ~repeats
    d = int(kept.sum())
    model = egobox.SparseGpMix(
        inducing=trial.points[:, kept],
        theta_init=[d**-0.5] * d,
        theta_n_start=0,
        method=egobox.SparseMethod.VFE,
        seed=0,
    ).fit(trial.x[:, kept], trial.y)
    signal.setitimer(signal.ITIMER_PROF, 0)
    trial.report(lambda: model.predict(trial.test_x[:, kept]))


def gpytorch(trial: Trial, method: str) -> None:
    """In single precision: SGPR by L-BFGS or Adam, or SVGP with natural gradients on batches."""
    import gpytorch as gp
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, y, test_x, points = (
        torch.tensor(values, dtype=torch.float32)
        for values in (trial.x, trial.y, trial.test_x, trial.points)
    )
    # The first optimiser imports much of torch.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
    trial.begin()
    likelihood = gp.likelihoods.GaussianLikelihood()
    kernel = gp.kernels.ScaleKernel(gp.kernels.RBFKernel(ard_num_dims=x.shape[1]))
    likelihood.noise, kernel.outputscale = NOISE_VARIANCE, 1.0
    kernel.base_kernel.lengthscale = x.shape[1] ** 0.5

    def prior(self: Any, x: Any) -> Any:
        return gp.distributions.MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    if method == "svgp":
        model = type("Model", (gp.models.ApproximateGP,), {"forward": prior})(None)
        natural = gp.variational.NaturalVariationalDistribution(len(points))
        model.variational_strategy = gp.variational.VariationalStrategy(model, points, natural)
        model.kernel = kernel
        bound = gp.mlls.VariationalELBO(likelihood, model, len(x))
        optimisers = [
            gp.optim.NGD(model.variational_parameters(), len(x), lr=0.1),
            torch.optim.Adam([*model.hyperparameters(), *likelihood.parameters()], lr=0.05),
        ]
    else:
        model = type("Model", (gp.models.ExactGP,), {"forward": prior})(x, y, likelihood)
        model.kernel = gp.kernels.InducingPointKernel(kernel, points, likelihood)
        bound = gp.mlls.ExactMarginalLogLikelihood(likelihood, model)
        optimisers = [
            torch.optim.LBFGS(model.parameters(), max_iter=10_000, line_search_fn="strong_wolfe")
            if method == "lbfgs"
            else torch.optim.Adam(model.parameters(), lr=0.1)
        ]

    def predict() -> Any:
        with torch.no_grad(), gp.settings.skip_posterior_variances():
            mean = model.eval()(test_x).mean
        model.train()
        return mean.numpy()

    def loss(rows: Any = slice(None)) -> Any:
        bound.zero_grad()
        value = -bound(model(x[rows]), y[rows])
        value.backward()
        return value

    def reported_loss() -> Any:
        value = loss()
        trial.report(predict)
        return value

    if method == "lbfgs":
        optimisers[0].step(reported_loss)
        return
    for step in itertools.count(1):
        loss(torch.randint(len(x), (1024,)) if method == "svgp" else slice(None))
        for optimiser in optimisers:
            optimiser.step()
        if method != "svgp" or step % 10 == 0:
            trial.report(predict)


PEERS: dict[str, Callable[[Trial], None]] = {
    "GPyTorch SGPR, L-BFGS": partial(gpytorch, method="lbfgs"),
    "GPyTorch SGPR, Adam": partial(gpytorch, method="adam"),
    "GPyTorch SVGP": partial(gpytorch, method="svgp"),
    "GPy": gpy,
    "egobox": egobox,
}


def main(peer: str, path: str, size: str, seconds: str) -> None:
    """Fit one peer to one file."""
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr  # for what the peers print
    data = np.load(path)
    x, y, test = data["x"].astype(float), data["y"].astype(float).ravel(), data["test"]
    x, y = ((v - v[~test].mean(0)) / v[~test].std(0) for v in (x, y))
    points = np.random.default_rng(0).choice(x[~test], int(size), replace=False)
    PEERS[peer](Trial(x[~test], y[~test], x[test], y[test], points, float(seconds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
