"""A small object of every kind that can be pickled, and what each is asked to show it is whole.

Running this file with release 0.1.0 wrote `data/version-1-every-kind.pickle`, and the compiled
parts that the tests of `gllim-io` read. A released sample never changes.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import gllim
from gllim import _native, inducing, kernels, xllim

X = np.array([[0.2, 0.4, 0.1, 0.6], [0.7, 0.5, 0.8, 0.3]])
Y = gllim.TestModel()(X)
GEOMETRIES = [[10, 30, 0], [40, 20, 90], [50, 60, 180], [20, 70, 30]]
LATER_FIELDS = {"outliers"}


def decay(x):
    return x[:, :1] * np.exp(-np.arange(6) / x[:, 1:])


def of_model(it):
    return [
        it.names,
        it.band_names,
        it.n_components,
        it.n_hidden,
        it.gamma,
        it.sigma,
        it.seed,
        [it.parameters[name] for name in ("Pi", "A", "B", "C", "Gamma", "Sigma")],
        it.history,
        it.report and (it.report.n_samples, it.report.repairs, it.report.starts),
        it.calibration and (it.calibration.rmse, it.calibration.coverage, it.calibration.n_pairs),
        it.forward_model and it.forward_model(X[:, : len(it.names)]),
        [tuple(candidate) for candidate in it.candidates],
    ]


def of_posterior(it):
    return [it.names, it.status, it.mean, it.cov, it.log_evidence, it.weights, it.means]


def of_refined(it):
    return [
        it.names,
        it.physical,
        it.status,
        it.mean,
        it.cov,
        it.best_fit,
        tuple(it.solutions),
        it.chi2,
        it.model_error,
        it.log_evidence,
        it.ess,
        it.pareto_k,
        it.n_evaluations,
        it.draws(0),
        it.to_unit().draws(1),
        it.to_physical().mean,
        it.quantile(0.3),
    ]


def of_state(it):
    return [it.points, it.seen, it.rho, it.approximate, it.kernel and it.kernel(X, X)]


QUESTIONS = {
    "model": of_model,
    "posterior": of_posterior,
    "refined": of_refined,
    "state": of_state,
    "untrained": lambda it: [
        it.gamma,
        it.tol,
        it.fit(*gllim.TestModel().simulate(200)).n_components,
    ],
    "online": lambda it: [it.log_likelihood(X, Y), it.partial_fit(X, Y).n_components],
    "prediction": lambda it: [it.mean, it.sd, it.weights, it.covs],
    "forward": lambda it: [it.names, it.n_bands, it(X[:, :3]), it.to_physical(X[:, :3])],
    "function": lambda it: [it.names, it.bounds, it(X[:, :2]), it.to_physical(X[:, :2])],
    "kernel": lambda it: [it(X, X)],
    "selector": lambda it: [repr(it)],
    "fields": lambda it: [[vars(it)[name] for name in sorted(vars(it).keys() - LATER_FIELDS)]],
    "grid": lambda it: [it.points],
    "chunk": lambda it: [type(it + it).__name__],
    "regressor": lambda it: [it.gllim_.parameters["A"], it.n_iter_, it.predict(Y).shape],
    "xllim": lambda it: [it.getParams().A, it.getDimensions()],
    "xllim forward": lambda it: [it.F(X[0])],
    "xllim result": lambda it: [it.fullGMM.mean, it.mergedGMM.weights],
}


def plain(value):
    """Nested lists of numbers and strings."""
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def samples():
    """By name, which starts with the kind of question."""
    from gllim.sklearn import GLLiMRegressor

    forward = gllim.TestModel()
    x, y = forward.simulate(300, noise=0.01)
    model = gllim.GLLiM(2, n_hidden=1).fit(x, y)
    # Rows that are ok, far out, and empty.
    rows = np.vstack([Y, Y[:1] + np.arange(9) % 2, np.full((1, 9), np.nan)])
    posterior = model.invert(rows, np.full((4, 9), 0.05))
    function = gllim.FunctionModel(decay, [[50, 200], [1, 10]], ["amplitude", "tau"])
    hapke = gllim.Hapke(GEOMETRIES, 3, "1993", 25, 0.5, 0.2)
    shkuratov = gllim.Shkuratov(GEOMETRIES, [1, 2, 0.5], [0, 0.1, 0.2], "xllim")
    small = {"n_components": 2, "n_hidden": 0, "max_iter": 3}
    kernel = kernels.SqExponential([1, 2, 3, 4], 2) * kernels.Matern12() + (
        kernels.RationalQuadratic(alpha=3) + kernels.Matern32(0.5) * kernels.Matern52()
    )
    online = gllim.GLLiM(2, n_hidden=0).partial_fit(x, y).partial_fit(x, y)
    trained = hapke.train(300, **small)
    wrapped = xllim.GLLiM.wrap(model)
    return {
        "model: hidden": model,
        "model: iso, full": gllim.GLLiM(gamma="iso", sigma="full", floor=1e-6, **small).fit(x, y),
        "model: searched": gllim.GLLiM(gamma="diag", sigma="iso").search(x, y, [1, 2], [0]),
        "model: test": forward.train(300, **small),
        "model: hapke": trained,
        "model: shkuratov": shkuratov.train(300, **small),
        "model: function": function.train(300, **small),
        "untrained": gllim.GLLiM(2, "diag", n_hidden=0, tol=0.1),
        "online": online,
        "posterior: own noise": posterior,
        "posterior: shared noise": model.invert(Y, 0.05),
        "posterior: merged": posterior.merge(1),
        "prediction": model.forward(X, 0.01),
        "refined: cube": forward.refine(posterior, rows, 0.05, kept_draws=8),
        "refined: unreliable": forward.refine(None, Y, 1e-4, sampler="plain", kept_draws=8),
        "refined: physical": gllim.invert(
            function, function(X[:, :2]), 1.0, n_samples=300, n_components=2, kept_draws=8
        ),
        "forward: hapke": hapke,
        "forward: shkuratov": shkuratov,
        "function": function,
        "kernel": kernel,
        "state: oips": inducing.Oips(kmax=5).start(x[:10], kernel=kernel),
        "state: grid": inducing.UniGrid(2).start(x[:10]),
        "state: dpp": inducing.SeqDpp().start(x[:10], kernel=kernel),
        "state: stream": inducing.StreamKMeans(3).start(x[:10], kernel=kernel),
        "state: webscale": inducing.Webscale(3).start(x[:10]),
        "selector: offline": inducing.CoverTree(0.5, lloyd=False),
        "selector: online": inducing.Oips(kmax=5),
        "grid": inducing.UniformGrid([0, 1], [2, 3], 2),
        "fields: selection": inducing.RandomSubset(3).select(x),
        "fields: quality": inducing.quality(x, x[:3], kernel=kernel),
        "fields: report": trained.report,
        "fields: calibration": trained.calibration,
        "fields: plain": gllim.Plain(100),
        "fields: imis": gllim.Imis(100),
        "fields: table": gllim.Table(Y, None, list("abcdefghi"), {"depth": X[:, 0]}, None),
        "chunk: summary": _native.Summary.of(x, y, 0),
        "chunk: sums": _native.Sums.of(x, y, model._model),
        "regressor": GLLiMRegressor(**small).fit(y, x),
        "xllim": wrapped,
        "xllim forward": xllim.TestModel(),
        "xllim result": wrapped.inverseDensities(Y.T, np.full((9, 2), 0.05), 1),
    }


def answer(name, it):
    return plain(QUESTIONS[name.partition(":")[0]](it))


def write(pickle_path, parts_folder):
    objects = samples()
    pickles = {name: pickle.dumps(it, protocol=4) for name, it in objects.items()}
    stored = {name: (it, answer(name, pickle.loads(it))) for name, it in pickles.items()}
    with Path(pickle_path).open("xb") as file:
        pickle.dump(stored, file, protocol=4)
    parts = {
        "posterior": objects["posterior: own noise"]._posterior,
        "prediction": objects["prediction"]._prediction,
        "refined": objects["refined: cube"]._rows,
        "online-fit": objects["online"]._online,
        "summary": objects["chunk: summary"],
        "sums": objects["chunk: sums"],
    }
    for name, part in parts.items():
        (Path(parts_folder) / f"{name}.pickled").write_bytes(part.__reduce__()[1][0])


if __name__ == "__main__":
    # So that `decay` is pickled under this module's name.
    import stored_samples

    stored_samples.write(*sys.argv[1:])
