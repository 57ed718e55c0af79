"""On a real cluster of two worker processes."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from test_model import assert_same_model

import gllim
import gllim.dask

UNEVEN = (0, 1500, 1, 0, 299, 700, 300, 300, 300, 300, 300, 0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def new_model(**settings):
    return gllim.GLLiM(5, n_hidden=1, max_iter=4, tol=0, **settings)


@pytest.mark.parametrize(("sigma", "rows"), [("diag", UNEVEN), ("full", 1000)])
def test_a_fit_equals_the_one_in_memory(client, pairs, sigma, rows):
    x, y = da.from_array(pairs[0], (900, 2)), da.from_array(pairs[1], (rows, 5))
    found, expected = (
        gllim.dask.fit(new_model(sigma=sigma), x, y),
        new_model(sigma=sigma).fit(*pairs),
    )
    assert_same_model(found, expected, 1e-8)
    assert_allclose(found.history, expected.history, rtol=1e-10)


def test_resuming_equals_resuming_in_memory_on_any_scheduler(client, pairs, fitted):
    def start():
        return gllim.GLLiM.from_parameters(**fitted.parameters, n_hidden=1)

    x, y = (da.from_array(values, (UNEVEN, -1)) for values in pairs)
    found = gllim.dask.resume(start(), x, y, max_iter=3, tol=0, persist=False)
    assert_same_model(found, start().resume(*pairs, max_iter=3, tol=0), 1e-8)
    with dask.config.set(scheduler="threads"):
        assert_same_model(gllim.dask.resume(start(), x, y, max_iter=3, tol=0), found)


def test_filtered_float32_chunks_and_errors_number_the_rows(client, pairs):
    x, y = (values.astype(np.float32) for values in pairs)
    y[2500, 3] = np.nan
    lazy_x, lazy_y = da.from_array(x, (1000, -1)), da.from_array(y, (1000, -1))
    with pytest.raises(ValueError, match="row 2500, column 3"):
        gllim.dask.fit(new_model(), lazy_x, lazy_y)
    good = ~da.isnan(lazy_y).any(axis=1)
    expected = new_model().fit(np.delete(x, 2500, 0), np.delete(y, 2500, 0))
    assert_same_model(gllim.dask.fit(new_model(), lazy_x[good], lazy_y[good]), expected, 1e-8)


def test_inversion_does_not_depend_on_the_chunks(client, pairs, fitted):
    y, noise = pairs[1][:12].copy(), np.linspace(0.02, 0.05, 108).reshape(12, 9)
    y[3, 4] = np.nan
    model = gllim.TestModel()
    for sd in (noise, 0.03):
        posterior = fitted.invert(y, sd)
        refined = model.refine(posterior, y, sd, seed=4).to_physical()
        for rows in (12, (5, 0, 1, 6)):
            lazy_y = da.from_array(y, (rows, 4))
            plain = gllim.dask.invert(fitted, lazy_y, sd)
            sampled = gllim.dask.invert(fitted, lazy_y, sd, model=model, seed=4).to_physical()
            for lazy, expected in ((plain, posterior), (sampled.persist(), refined)):
                found = dask.compute(lazy.cov, lazy.quantile([0.1, 0.9]), lazy.sample(3, 7))
                wanted = expected.cov, expected.quantile([0.1, 0.9]), expected.sample(3, 7)
                for pair in zip(found, wanted, strict=True):
                    assert_array_equal(*pair)
            assert_array_equal(sampled.status, refined.status)
            assert_array_equal(sampled.n_evaluations, refined.n_evaluations)


def test_inversion_is_lazy(fitted):
    def fail(block):
        raise LookupError

    y = da.ones((10, 9), chunks=(5, 9)).map_blocks(fail, meta=np.empty((0, 0)))
    mean = gllim.dask.invert(fitted, y).mean
    assert mean.shape == (10, 4)
    with pytest.raises(LookupError):
        mean.compute(scheduler="synchronous")


def test_a_task_uses_one_thread(client):
    assert gllim.dask._task(gllim.get_threads).compute() == 1


@pytest.mark.parametrize(("sigma", "noise_values"), [("diag", 9), ("full", 81)])
def test_the_documented_traffic_is_what_is_sent(pairs, sigma, noise_values):
    model = new_model(sigma=sigma).fit(*pairs)._model
    K, D, L = 5, 9, 5
    sent = len(
        pickle.dumps(
            gllim._native.Model.from_parameters(model.parameters(), model.sizes, *model.kinds)
        )
    )
    returned = len(pickle.dumps(gllim._native.Sums.of(*pairs, model)))
    headers = 1000
    assert 0 <= sent - 9 * K * (1 + 4 + 16 + D * (L + 1) + noise_values) < headers
    assert 0 <= returned - 9 * K * ((L + 1 + D) * (L + 1) + noise_values) < headers


def test_losing_a_worker_in_mid_fit_changes_nothing(client, pairs, monkeypatch):
    x, y = (da.from_array(values, (500, -1)) for values in pairs)
    expected = gllim.dask.fit(new_model(), x, y)
    sums, passes = gllim.dask._sums, []

    def die_once(*arguments):
        import os

        from distributed import get_worker

        if get_worker().address == doomed:
            os._exit(1)
        return sums(*arguments)

    def sums_of_all(self, model, original=gllim.dask._Chunks.sums):
        passes.append(model)
        monkeypatch.setattr(gllim.dask, "_sums", die_once if len(passes) == 3 else sums)
        return original(self, model)

    x, y = client.persist([x.map_blocks(np.copy), y.map_blocks(np.copy)])
    dask.compute(x.sum(), y.sum())
    doomed = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
    monkeypatch.setattr(gllim.dask._Chunks, "sums", sums_of_all)
    found = gllim.dask.fit(new_model(), x, y)
    assert doomed not in client.nthreads()
    assert_same_model(found, expected)
