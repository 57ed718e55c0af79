"""Images, masks, indexing, exports, files, and results that keep no draws."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gllim
from gllim import noise

TIMES = np.linspace(0, 4, 8)
MASK = np.array([[True, False, True], [True, True, False]])


def decay(x):
    return x[:, :1] * np.exp(-TIMES / x[:, 1:])


MODEL = gllim.FunctionModel(decay, [[50, 200], [1, 5]], ["amplitude", "tau"])
TRUTH = np.column_stack([np.linspace(80, 160, 6), np.linspace(2, 4, 6)])
Y = decay(TRUTH) + np.random.default_rng(0).normal(0, 1, (6, 8))
IMAGE = Y.reshape(2, 3, 8)


@pytest.fixture(scope="module")
def trained():
    return MODEL.train(2000, n_components=8, n_hidden=0)


@pytest.fixture(scope="module", params=["refined", "lean", "mixtures", "physical"])
def inverting(request, trained):
    """A way to invert, for each kind of result."""
    return {
        "refined": lambda y, sd, **more: gllim.invert(MODEL, y, sd, **more),
        "lean": lambda y, sd, **more: gllim.invert(MODEL, y, sd, kept_draws=0, **more),
        "mixtures": trained.invert,
        "physical": lambda y, sd, **more: trained.invert(y, sd, **more).to_physical(),
    }[request.param]


def members(result):
    quantiles = np.moveaxis(result.quantile([0.05, 0.3]), 0, -1)
    return result.mean, result.sd, result.cov, result.status, result.log_evidence, quantiles


def test_a_masked_image_has_the_results_of_its_rows(inverting):
    sds = np.linspace(1, 2, 6).reshape(2, 3)
    image = inverting(np.where(MASK[..., None], IMAGE, -1e9), sds, mask=MASK)
    rows = inverting(IMAGE[MASK], sds[MASK][:, None])
    assert image.shape == (2, 3) and "2 masked" in repr(image)
    for found, expected in zip(members(image), members(rows), strict=True):
        assert_array_equal(found[MASK], expected)
    assert np.isnan(image.mean[~MASK]).all() and set(image.status[~MASK]) == {"no_data"}
    assert_array_equal(image.sample(3)[MASK], rows.sample(3))
    assert_array_equal(image.draws((1, 0))[0], rows.draws(2)[0])
    with pytest.raises(ValueError, match="outside the mask"):
        image.draws((0, 1))


@pytest.mark.parametrize("key", [1, (1, 0), (0, 1), np.s_[:, ::-1], MASK, ([1, 0], [1, 1]), []])
def test_indexing_is_numpys(inverting, key):
    result = inverting(IMAGE, 1.0, mask=MASK)
    for found, whole in zip(members(result[key]), members(result), strict=True):
        assert found.shape == whole[key].shape
        assert_array_equal(found, whole[key])


def test_tables_are_physical_however_the_result_was_made(inverting):
    result = inverting(IMAGE, 1.0)
    table, maps = result.to_pandas(), result.to_xarray(["line", "sample"])
    assert np.all(abs(table["amplitude_mean"] - TRUTH[:, 0]) < 4 * table["amplitude_sd"])
    assert maps["tau_sd"].dims == ("line", "sample")
    assert maps["tau_sd"][1, 2] == table.loc[(1, 2), "tau_sd"]
    assert_array_equal(maps["log_evidence"], result.log_evidence)
    assert_allclose(maps["tau_q95"], result.to_physical().quantile(0.95)[..., 1])


def test_a_file_and_a_pickle_give_the_result_back(inverting, tmp_path):
    result = inverting(IMAGE, 1.0, mask=MASK)
    result.save(tmp_path / "result.gllim")
    for back in gllim.load(tmp_path / "result.gllim"), pickle.loads(pickle.dumps(result)):
        assert type(back) is type(result) and repr(back) == repr(result)
        assert_array_equal(back.cov, result.cov)
        assert back.to_pandas().equals(result.to_pandas())
    with pytest.raises(ValueError, match="to_pandas"):
        result.save(tmp_path / "result.csv")


def test_the_labels_of_a_data_array_are_kept():
    import xarray

    cube = xarray.DataArray(IMAGE, {"north": [10, 20]}, ("north", "east", "time"))
    turned = xarray.DataArray(MASK.T, dims=("east", "north"))
    maps = gllim.invert(MODEL, cube, 1.0, mask=turned).to_xarray()
    assert maps["status"].sel(north=20).values.tolist() == ["ok", "ok", "no_data"]


def test_the_index_of_a_frame_is_kept(inverting):
    import pandas

    result = inverting(pandas.DataFrame(Y).iloc[[4, 1, 2]], 1.0)
    assert result.to_pandas().index.tolist() == [4, 1, 2]
    assert result[[True, False, True]].to_pandas().index.tolist() == [4, 2]


def test_arviz_finds_no_more_effective_draws_than_there_are():
    import arviz

    result = gllim.invert(MODEL, Y, 1.0).to_unit()
    data = result.to_arviz()
    assert 100 < data.posterior.sizes["draw"] <= result.ess.min()
    found = data.posterior["amplitude"].mean(["chain", "draw"])
    assert_allclose(found, result.to_physical().mean[:, 0], atol=0.2)
    assert np.all(arviz.ess(data)["tau"] < 1.4 * result.ess)
    assert result[:1].to_arviz().posterior["tau"].ndim == 2
    with pytest.warns(gllim.GllimWarning, match="overstate"):
        result.to_arviz(100_000)


def test_draws_that_were_not_kept_are_found_again(tmp_path):
    y = Y.copy()
    model = gllim.FunctionModel(lambda x: decay(x), MODEL.bounds)
    kept, lean = (gllim.invert(model, y, 1.0, kept_draws=count) for count in (None, 0))
    assert_array_equal(lean.mean, kept.mean)
    for same in lean, pickle.loads(pickle.dumps(lean)):
        assert_array_equal(same[[4, 5, 1]].sample(5), kept[[4, 5, 1]].sample(5))
        assert_array_equal(same.to_unit().quantile(0.05), kept.to_unit().quantile(0.05))
    lean.save(tmp_path / "lean.gllim")
    with pytest.raises(ValueError, match="kept_draws"):
        gllim.load(tmp_path / "lean.gllim").sample(1)
    y *= 1.1
    with pytest.raises(ValueError, match="have changed"):
        lean.draws(0)


@pytest.mark.filterwarnings("ignore::gllim.GllimWarning")
def test_many_rows_take_under_a_kilobyte_each_and_dask_gives_the_same():
    import dask.array as da

    import gllim.dask

    _, y = MODEL.simulate(2100, noise=1.0)
    result = gllim.invert(MODEL, y, 1.0, target_ess=30)
    assert len(pickle.dumps(result._rows)) < 1000 * len(y)
    lazy = gllim.dask.invert(MODEL, da.from_array(y, (900, -1)), 1.0, target_ess=30)
    found = da.compute(lazy.mean, lazy.quantile(0.05), scheduler="synchronous")
    assert_array_equal(found, [result.mean, result.quantile(0.05)])


def test_given_inputs_and_noise_models_follow_their_pixels():
    import dask.array as da

    import gllim.dask

    model = gllim.FunctionModel(lambda x, gain: gain * decay(x), MODEL.bounds, given=["gain"])
    gain = np.arange(1.0, 7).reshape(2, 3)
    y = IMAGE * gain[..., None]
    image = gllim.invert(model, y, noise.Rician(gain), given=gain, mask=MASK)
    assert np.all((abs(image.mean - TRUTH.reshape(2, 3, 2)) < 4 * image.sd)[MASK])
    y, gain = (da.from_array(it[MASK], (3, -1)) for it in (y, gain[..., None]))
    lazy = gllim.dask.invert(model, y, noise.Rician(gain), given=gain)
    assert_array_equal(lazy.mean.compute(scheduler="synchronous"), image.mean[MASK])


def test_the_summary_tells_of_bounds_and_narrowing():
    beyond = decay(np.array([[120, 5.3]])) + np.random.default_rng(1).normal(0, 2, 8)
    result = gllim.invert(MODEL.with_prior({"tau": (1, 4.8)}), beyond, 3.0)
    assert result.against_bound.tolist() == [[False, True]]
    assert_allclose(result.narrowing, result.sd / ([150, 3.8] / np.sqrt(12)), rtol=0.01)
    assert "Against a bound: tau" in result.summary()


def test_a_model_file_keeps_the_prior_of_a_function(trained, tmp_path):
    trained.save(tmp_path / "model.gllim")
    posterior = gllim.load(tmp_path / "model.gllim").invert(Y, 1.0)
    physical = posterior.to_physical()
    assert posterior.mean.max() < 1 and np.all(abs(physical.mean - TRUTH) < 4 * physical.sd)
    assert_allclose(physical.sample(4000).std(axis=1), physical.sd, rtol=0.1)
    by_hand = gllim.GLLiM(4, n_hidden=0).fit(*MODEL.simulate(500, noise=1.0))
    with pytest.raises(ValueError, match="knows no prior"):
        by_hand.invert(Y).to_physical()
    by_hand.forward_model = MODEL
    assert by_hand.invert(Y).to_physical().mean[:, 0].min() > 50


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": IMAGE.T}, "8 bands last"),
        ({"mask": MASK.T}, r"mask must have shape \(2, 3\)"),
        ({"noise": np.ones((3, 2))}, "noise must fit"),
        ({"given": 1}, "no given inputs"),
    ],
)
def test_a_wrong_shape_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gllim.invert(MODEL, **({"y": IMAGE, "noise": 1.0} | arguments))


def test_maps_show_a_slice_of_a_volume():
    from gllim import plot

    result = gllim.invert(MODEL, IMAGE[None], 1.0, mask=MASK[None])
    images = [ax.images[0] for ax in plot.maps(result, axis=0).axes if ax.images]
    assert len(images) == 5
    assert_array_equal(images[1].get_array().filled(np.nan), result.mean[0, ..., 1])
    assert plot.corner(result, (0, 1, 1)) and plot.fit(result, MODEL, IMAGE[None], (0, 1, 1))
