"""Writes xllim_answers.npz with the real xllim 2.0.11, which the tests then do not need."""

from pathlib import Path

import numpy as np
import xllim

K, D, L, N = 20, 9, 4, 2000
NAMES = ("Pi", "A", "B", "C", "Gamma", "Sigma")
answers = {}
rng = np.random.default_rng(0)


def keep(prefix, result, names):
    answers.update({f"{prefix}/{name}": np.array(getattr(result, name)) for name in names})


def forward_models():
    geometries = rng.uniform([0, 0, 0], [70, 70, 180], (12, 3))
    scale, offset = np.array([1.0, 1.5, 0.8, 1.5, 1.5]), np.array([0, 0, 0.2, 0, 0])
    answers.update(geometries=geometries, scale=scale, offset=offset)
    models = {"test": xllim.TestModel()}
    for variant in ("1993", "2002"):
        for adapter in ("three", "four", "six"):
            model = xllim.HapkeModel(geometries.copy(), variant, adapter, 25.0, 0.3, 0.2)
            models[f"hapke-{variant}-{adapter}"] = model
    for count in (3, 5):
        arguments = scale[:count].copy(), offset[:count].copy()
        variant = f"{count}p"
        models[f"shkuratov-{variant}"] = xllim.ShkuratovModel(
            geometries.copy(), variant, *arguments
        )
    for name, model in models.items():
        x = answers[f"{name}/x"] = rng.uniform(0.05, 0.95, (3, model.getDimensionX()))
        for call in ("F", "toPhysic", "fromPhysic"):
            answers[f"{name}/{call}"] = [getattr(model, call)(point.copy()) for point in x]


def gllims():
    x, y = xllim.TestModel().genData(N, "random", np.full(D, 0.02), 1)
    # Single precision halves the file, and these are the values that xllim then sees.
    answers.update(x=x.astype(np.float32), y=y.astype(np.float32))
    x, y = (answers[name].astype(float) for name in "xy")
    own_noise = answers["own_noise"] = rng.uniform(0.01, 0.05, (D, 3))
    moments = ("mean", "variance", "weights", "means", "covs")
    for gamma, sigma in (("full", "diag"), ("diag", "full")):
        pair = f"{gamma}-{sigma}"
        model = xllim.GLLiM(K, D, L, gamma, sigma)
        model.initialize(x, y, 2, 1e-6, 5, 5, 1e-6, 1, 1, 0)
        keep(f"{pair}/start", model.getParams(), NAMES)
        model.train(x, y, 3, 1e-5, 1e-6, 0)
        keep(f"{pair}/trained", model.getParams(), NAMES)
        answers[f"{pair}/log_likelihood"] = model.getInsights().log_likelihood
        keep(f"{pair}/inverse", model.getInverse(), NAMES)
        keep(f"{pair}/plain", model.inverseDensities(y[:, :3].copy()).fullGMM, moments)
        shared = model.inverseDensities(y[:, :3].copy(), own_noise[:, 0].copy(), 2)
        keep(f"{pair}/shared", shared.fullGMM, moments)
        keep(f"{pair}/merged", shared.mergedGMM, moments)
        keep(f"{pair}/own", model.inverseDensities(y[:, :3].copy(), own_noise).fullGMM, moments)
        # It works only with as many points as bands.
        keep(f"{pair}/direct", model.directDensities(x[:, :D].copy()).fullGMM, moments)
        noisy = model.directDensities(x[:, :D].copy(), np.full(L, 0.05))
        keep(f"{pair}/direct-noisy", noisy.fullGMM, ["weights"])
        model.train(x, y, 100, 10.0, 1e-6, 0)
        keep(f"{pair}/converged", model.getParams(), ["Pi", "C"])

    model = xllim.GLLiM(K, D, L, "full", "full")
    model.initialize(x, y, 2, 1e-6, 5, 5, 1e-6, 1, 1, 0)
    keep("full-full/start", model.getParams(), NAMES)
    model.trainJGMM(x, y, 0, 3, 1e-14, 0)
    keep("full-full/joint", model.getParams(), ["Pi", "A", "C"])

    model = xllim.GLLiM(K, D, L + 1, "full", "diag", 1)
    model.initialize(x, y, 2, 1e-4, 5, 5, 1e-6, 1, 1, 0)
    keep("hidden", model.getParams(), NAMES)
    points = answers["hidden/points"] = rng.random((L + 1, D))
    keep("hidden", model.directDensities(points.copy()).fullGMM, ["mean"])


forward_models()
gllims()
answers["series"] = rng.random((2, 8, 3))
answers["permutations"] = xllim.regularize(answers["series"].copy())
np.savez_compressed(Path(__file__).with_name("xllim_answers.npz"), **answers)
