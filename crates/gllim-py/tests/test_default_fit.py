"""What the default fit makes of awkward training data, and how far GLLiM alone can be trusted."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gllim

pytestmark = pytest.mark.filterwarnings("ignore:.*outside")
SEEDS = pytest.mark.parametrize("seed", range(3))


def waves(x, rng, noise=0.02):
    fixed = np.random.default_rng(0)
    clean = np.sin(1.5 * x @ fixed.normal(size=(3, 20)) + fixed.uniform(0, 6, 20))
    return x, clean + noise * rng.standard_normal(clean.shape)


def pictures(n, rng):
    """The angle and place of an ellipse, and its noisy 32 x 32 images."""
    x = rng.random((n, 3))
    u, v = (a.ravel() for a in np.meshgrid(*[np.linspace(-1, 1, 32)] * 2))
    angle, du, dv = 2.5 * x[:, :1], u - 0.8 * (x[:, 1:2] - 0.5), v - 0.8 * (x[:, 2:] - 0.5)
    along, across = du * np.cos(angle) + dv * np.sin(angle), dv * np.cos(angle) - du * np.sin(angle)
    clean = 1 / (1 + np.exp(12 * (np.hypot(along / 0.55, across / 0.25) - 1)))
    return x, clean + 0.02 * rng.standard_normal(clean.shape)


def accuracy(g, x=None, y=None):
    """The RMSE of each parameter, and the coverage of its 90% intervals."""
    if x is None:
        rng = np.random.default_rng(99)
        x, y = waves(rng.random((1000, 3)), rng)
    found = g.invert(y)
    inside = (found.quantile(0.05) <= x) & (x <= found.quantile(0.95))
    return np.sqrt(((found.mean - x) ** 2).mean(0)), inside.mean(0)


@SEEDS
def test_images_get_many_components(seed):
    rng = np.random.default_rng(seed)
    error, coverage = accuracy(gllim.GLLiM(seed=seed).fit(*pictures(560, rng)), *pictures(300, rng))
    assert np.sqrt((error**2).mean()) <= 0.025 and coverage.mean() >= 0.85


def test_an_ensemble_beats_its_members():
    rng = np.random.default_rng(0)
    g, fresh = (
        gllim.GLLiM(20, "full", "iso", 10, n_models=6).fit(*pictures(560, rng)),
        pictures(300, rng),
    )
    assert accuracy(g, *fresh)[0].mean() < 0.8 * np.mean(
        [accuracy(m, *fresh)[0] for m in g.members]
    )


@SEEDS
@pytest.mark.parametrize(("specimens", "copies", "jitter"), [(100, 20, 1e-4), (60, 4, 3e-3)])
def test_jittered_replicates_are_held_out_together(seed, specimens, copies, jitter):
    rng = np.random.default_rng(seed)
    x, y = waves(np.repeat(rng.random((specimens, 3)), copies, 0), rng)
    x = x + jitter * rng.standard_normal(x.shape)
    g = gllim.GLLiM(seed=seed).fit(x, y)
    assert accuracy(g)[1].mean() >= 0.85
    if seed == 0:
        assert abs(g.cross_validate(x, y).coverage[:, 8].mean() - accuracy(g)[1].mean()) < 0.1


@SEEDS
@pytest.mark.parametrize(("count", "levels"), [(3000, 5), (600, 4)])
def test_a_parameter_at_a_few_levels_is_interpolated(seed, count, levels):
    rng = np.random.default_rng(seed)
    x = rng.random((count, 3))
    x[:, 0] = rng.integers(0, levels, count) / (levels - 1)
    error, coverage = accuracy(gllim.GLLiM(seed=seed).fit(*waves(x, rng)))
    assert error[0] < 0.02 and coverage[0] > 0.8 and coverage.mean() >= 0.85


def spoil(kind, x, y, rng):
    """Spoils some rows in place, and returns them."""
    rows = np.sort(
        rng.choice(
            len(x),
            {"huge": 1, "fill": 1, "fills": len(x) // 10}.get(kind, len(x) // 100),
            replace=False,
        )
    )
    if kind == "huge":
        y[rows] = 1e20
    elif kind in ("fill", "fills"):
        x[rows, 1] = -9999
    elif kind == "spikes":
        y[rows, rng.integers(0, 20, len(rows))] += 3
    elif kind == "labels":
        x[rows] = (x[rows] + 0.5) % 1
    else:
        y[rows] += rng.normal(0, 5, (len(rows), 20))
    return rows


@pytest.mark.parametrize(("seed", "count"), [(0, 3000), (1, 400), (2, 6000)])
def test_gross_errors_are_left_out_and_named(seed, count):
    rng = np.random.default_rng(seed)
    clean = waves(rng.random((count, 3)), rng)
    g = gllim.GLLiM(seed=seed).fit(*clean)
    assert len(g.report.outliers) == 0
    for kind in "huge", "fill", "fills", "spikes", "labels", "noise":
        x, y = (values.copy() for values in clean)
        rows = spoil(kind, x, y, rng)
        with pytest.warns(UserWarning, match=f"left out {len(rows)} training row"):
            found = gllim.GLLiM(seed=seed).fit(x, y)
        assert_array_equal(found.report.outliers, rows)
        assert str(rows[0]) in found.summary().split("left out")[1]
        assert accuracy(found)[0].mean() < 1.2 * accuracy(g)[0].mean(), kind


def test_outliers_stay_out_of_later_training_unless_they_are_wanted():
    rng = np.random.default_rng(0)
    x, y = waves(rng.random((2000, 3)), rng)
    y[7, 3] = -9999
    with pytest.warns(UserWarning, match="value: 7 "):
        g = gllim.GLLiM(10).fit(x, y).resume(x, y, 2, tol=0).partial_fit(x[:500], y[:500])
    assert accuracy(g)[0].max() < 0.015
    assert len(gllim.GLLiM(10, keep_outliers=True).fit(x, y).report.outliers) == 0


@SEEDS
@pytest.mark.filterwarnings("ignore:left out")
def test_clean_data_with_hard_regions_lose_next_to_no_rows(seed):
    rng = np.random.default_rng(seed)
    x, t = rng.random((6000, 2)), np.linspace(0, 1, 30)
    rare = np.where(x.min(1, keepdims=True) > 0.94, 5.0, 0.0)
    for y in (
        np.exp(8 * x[:, :1] - 5 * t * x[:, 1:]),
        np.sin(4 * x[:, :1] + 6 * t * x[:, 1:])
        + 10 ** (-3 * x[:, :1]) * rng.normal(size=(6000, 30)),
        np.exp(-0.5 * ((t - x[:, :1]) / (0.01 + 0.02 * x[:, 1:])) ** 2).round(12),
        np.sin(4 * x[:, :1] + 6 * t * x[:, 1:]) + rare + 0.01 * rng.normal(size=(6000, 30)),
    ):
        assert len(gllim.GLLiM(4, n_hidden=1, max_iter=1).fit(x, y).report.outliers) <= 6


@SEEDS
@pytest.mark.parametrize("count", [3000, 9000])
def test_a_thin_region_keeps_its_rows_while_errors_lose_theirs(seed, count):
    rng = np.random.default_rng(seed)
    x, t = rng.random((count, 2)), np.linspace(0, 1, 30)
    for across in x[:, 0], abs(x[:, 1] - 0.4), abs(x[:, 0] - x[:, 1]):
        y = np.sin(4 * x[:, :1] + 6 * t * x[:, 1:]) + 0.01 * rng.normal(size=(count, 30))
        order = np.argsort(across)
        y[order[:12]] += 5
        spikes, fills = rng.choice(order[12:], (2, 8), replace=False)
        y[spikes, 3] += 20
        labels = x.copy()
        labels[fills, 0] = -9999
        with pytest.warns(UserWarning, match="left out"):
            g = gllim.GLLiM(4, n_hidden=1, max_iter=1).fit(labels, y)
        assert_array_equal(g.report.outliers, np.sort(np.r_[spikes, fills]))


@SEEDS
@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(("width", "count"), [(2, 30), (2, 90), (4, 40)])
def test_a_curved_region_keeps_its_rows_and_scattered_ones_do_not(seed, width, count):
    rng = np.random.default_rng(seed)
    x, t = rng.random((3000, width)), np.linspace(0, 1, 30)
    clean = np.sin(4 * x[:, :1] + 6 * t * x[:, 1:2]) + t * x[:, 2:].sum(1, keepdims=True)
    a, b = x[:, 0], x[:, -1]
    curves = np.hypot(a - 0.5, b - 0.5) - 0.3, a * b - 0.2, b - 0.5 - 0.3 * np.sin(6 * a), b - a * a
    for across in *curves, np.linalg.norm(x, axis=1) - 1, None:
        rows = np.arange(count) if across is None else np.argsort(abs(across))[:count]
        y = clean + 0.01 * rng.normal(size=clean.shape)
        y[rows] += 5
        lost = gllim.GLLiM(4, n_hidden=1, max_iter=1).fit(x, y).report.outliers
        assert set(lost) <= set(rows)
        assert len(lost) >= 0.9 * count if across is None else len(lost) == 0


@SEEDS
def test_smoothing_tames_bands_that_hardly_vary(seed):
    """Counts that are mostly zero, against the best ridge regression."""
    rng = np.random.default_rng(seed)
    x = rng.random((1400, 1))
    y = rng.poisson(3 * np.exp(-0.5 * ((x - np.linspace(0, 1, 40)) / 0.06) ** 2)).astype(float)
    a, b = y[:400] - y[:400].mean(0), x[:400] - x[:400].mean()
    slopes = [np.linalg.solve(a.T @ a + ridge * np.eye(40), a.T @ b) for ridge in (1, 10, 100)]
    g = gllim.GLLiM(seed=seed, keep_outliers=True).fit(x[:400], y[:400])
    linear = min(np.std(y[400:] @ each - x[400:]) for each in slopes)
    error, coverage = accuracy(g, x[400:], y[400:])
    assert error[0] < 0.5 * linear and coverage[0] >= 0.85


def test_a_chosen_ensemble_serves_as_one_model_does(tmp_path):
    rng = np.random.default_rng(0)
    pairs, (x, y) = waves(rng.random((400, 3)), rng), waves(rng.random((1000, 3)), rng)
    g, single = gllim.GLLiM().fit(*pairs), gllim.GLLiM(n_models=1).fit(*pairs)
    assert len(single.members) == 1 < len(g.members)
    assert accuracy(g)[0].mean() < 0.95 * accuracy(single)[0].mean()

    # So many rows are inverted with the bound, and a few without.
    for noise in None, np.full_like(y, 0.01):
        found = g.invert(y, noise)
        few = [m.invert(y[:9], None if noise is None else noise[:9]).mean for m in g.members]
        assert_allclose(found.mean[:9], np.mean(few, axis=0), atol=1e-10)
    assert found.weights.shape == (1000, g.n_components) == (1000, len(g.parameters["Pi"]))
    g.save(tmp_path / "model.gllim")
    loaded = gllim.load(tmp_path / "model.gllim")
    bare = gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden)
    for copy, noise in (loaded, None), (bare, 0.01):
        assert_allclose(copy.invert(y[:9], noise).cov, g.invert(y[:9], noise).cov, atol=1e-12)
    assert loaded.cross_validate(*pairs).rmse.mean() < 1.3 * accuracy(g)[0].mean()
    assert loaded.resume(*pairs, 1).partial_fit(x, y).n_components == g.n_components


def test_a_linear_map_of_many_parameters_gets_one_component():
    rng = np.random.default_rng(0)
    x = rng.random((4000, 32))
    assert gllim.GLLiM().fit(x, x + 0.05 * rng.standard_normal(x.shape)).n_components == 1


@pytest.mark.parametrize(
    ("count", "components"), [(10, "auto"), (20, "auto"), (20, 1), (300, 20), (1000, 50)]
)
def test_few_samples_are_calibrated(count, components):
    coverages = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        g = gllim.GLLiM(components, seed=seed).fit(*waves(rng.random((count, 3)), rng))
        coverages.append(accuracy(g)[1].mean())
    assert 0.86 <= np.mean(coverages) <= 0.96 and np.quantile(coverages, 0.2) >= 0.8


@SEEDS
@pytest.mark.parametrize(
    ("count", "components", "hidden"), [(300, 20, 0), (200, 1, 2), (4000, 8, 0)]
)
def test_a_given_number_of_factors_is_obeyed_and_calibrated(
    seed, count, components, hidden, tmp_path
):
    rng = np.random.default_rng(seed)
    g = gllim.GLLiM(components, n_hidden=hidden, seed=seed).fit(*waves(rng.random((count, 3)), rng))
    assert g.n_hidden == hidden and np.diff(g.history).min(initial=0) > -1e-9
    g.save(tmp_path / "model.gllim")
    assert 0.85 <= accuracy(gllim.load(tmp_path / "model.gllim"))[1].mean() <= 0.96


@SEEDS
@pytest.mark.parametrize("components", [15, "auto"])
def test_a_resumed_fit_is_calibrated_again(seed, components):
    rng = np.random.default_rng(seed)
    pairs = waves(rng.random((300, 3)), rng)
    g = gllim.GLLiM(components).fit(*pairs)
    bare = gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden)
    assert min(accuracy(each.resume(*pairs))[1].mean() for each in (g, bare)) >= 0.85


def test_calibration_costs_no_accuracy_in_either_direction():
    rng = np.random.default_rng(0)
    pairs, (x, y) = pictures(300, rng), pictures(200, rng)
    g = gllim.GLLiM(15, sigma="iso", max_iter=1).fit(*pairs)
    given = gllim.GLLiM(15, sigma="iso", n_hidden=g.n_hidden - 3, max_iter=1).fit(*pairs)
    likeliest = gllim.GLLiM.from_parameters(**given.parameters, n_hidden=given.n_hidden)
    assert_allclose(given.invert(y).sd, g.invert(y).sd, rtol=1e-6)
    assert_allclose(g.invert(y).mean, likeliest.invert(y).mean, atol=1e-6)
    assert_allclose(g.forward(x).mean, likeliest.forward(x).mean, atol=1e-6)
    assert accuracy(likeliest, x, y)[1].mean() < 0.7 < 0.85 < accuracy(g, x, y)[1].mean()


def decay(x, rng, noise=0.02):
    clean = (0.5 + 1.5 * x[:, :1]) * np.exp(-np.linspace(0, 4, 10) / (0.5 + 4.5 * x[:, 1:]))
    return x, clean + noise * rng.standard_normal(clean.shape)


def trust(g, x, y, noise=None):
    """The share of rows that are `ok`, and the coverage of their 90% intervals."""
    found = g.invert(y, noise)
    ok, inside = found.status == "ok", (found.quantile(0.05) <= x) & (x <= found.quantile(0.95))
    return ok.mean(), inside[ok].sum() / max(inside[ok].size, 1)


def assert_trustworthy(fits, model, width):
    """On clean observations, and on ones with three times the training noise."""
    rng = np.random.default_rng(99)
    clean, noisy = (model(rng.random((500, width)), rng, noise) for noise in (0.02, 0.06))
    ok, covered = np.mean([trust(g, *clean) for g in fits], axis=0)
    assert ok >= 0.99 and 0.85 <= covered <= 0.98
    ok, covered = np.mean([trust(g, *noisy) for g in fits], axis=0)
    assert ok < 0.5 or covered >= 0.85
    ok, covered = np.mean([trust(g, *noisy, np.sqrt(0.06**2 - 0.02**2)) for g in fits], axis=0)
    assert ok >= 0.99 and covered >= 0.85


@pytest.mark.parametrize(("model", "width"), [(waves, 3), (decay, 2)])
@pytest.mark.parametrize(
    ("count", "components"),
    [(30, "auto"), (100, "auto"), (300, 20), (300, "auto"), (2000, "auto"), (8000, 4)],
)
def test_noisier_observations_are_outside_or_covered(model, width, count, components):
    fits = []
    for seed in range(4 if count < 1000 else 2):
        rng = np.random.default_rng(seed)
        fits.append(gllim.GLLiM(components, seed=seed).fit(*model(rng.random((count, width)), rng)))
    assert_trustworthy(fits, model, width)


def line(x, rng, noise=0.02):
    return x, rng.normal(x[:, :1] + x[:, 1:] * np.linspace(0, 1, 8), noise)


def dip(x, rng, noise=0.02):
    shape = np.exp(-0.5 * ((np.linspace(-3, 3, 11) + 2 - 4 * x[:, 1:2]) / 0.7) ** 2)
    return x, rng.normal((0.5 + x[:, 2:]) * (1 - 0.5 * x[:, :1] * shape), noise)


@pytest.mark.parametrize(("model", "width"), [(line, 2), (dip, 3), (decay, 2)])
@pytest.mark.parametrize("count", [10, 20])
def test_a_handful_of_samples_cover_clean_and_noisier_observations(model, width, count):
    rngs = map(np.random.default_rng, range(20))
    fits = [gllim.GLLiM().fit(*model(rng.random((count, width)), rng)) for rng in rngs]
    assert_trustworthy(fits, model, width)


@SEEDS
@pytest.mark.parametrize("count", [300, 2000])
def test_an_ample_linear_map_stays_exact_and_flags_noisier_observations(seed, count):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=(2, 5))

    def pairs(rows, noise):
        x = rng.normal(size=(rows, 2))
        return x, rng.normal(x @ slopes, noise)

    g, (x, y) = gllim.GLLiM(1).fit(*pairs(count, 0.02)), pairs(4000, 0.02)
    exact = np.linalg.inv(np.eye(2) + slopes @ slopes.T / 0.02**2)
    sds = g.invert(y).sd
    assert np.ptp(sds, axis=0).max() < 1e-12
    assert_allclose(sds[0], np.sqrt(np.diag(exact)), rtol=0.2)
    assert trust(g, x, y)[0] >= 0.99 and trust(g, *pairs(4000, 0.06))[0] < 0.5
    assert trust(g, *pairs(4000, 1.0), 1.0)[0] >= 0.99


@SEEDS
def test_one_spare_band_shows_much_of_the_noise(seed):
    rng = np.random.default_rng(seed)
    train, clean, noisy = (
        (x, y[:, ::4])
        for x, y in (decay(rng.random((2000, 2)), rng, noise) for noise in (0.02, 0.02, 0.06))
    )
    g = gllim.GLLiM(10, seed=seed).fit(*train)
    assert 0.88 <= trust(g, *clean)[1] <= 0.945
    assert trust(g, *noisy, 1e-12)[1] < 0.55 and trust(g, *noisy)[1] > 0.7


@pytest.mark.parametrize("tails", ["gaussian", "student"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_widened_posterior_is_one_law_however_it_is_asked(tails, has_gaps):
    rng = np.random.default_rng(0)
    g = gllim.GLLiM(8, tails=tails).fit(*waves(rng.random((200, 3)), rng))
    x, y = waves(rng.random((21, 3)), rng, rng.choice([0.02, 0.08], (21, 1)))
    y[::2, :3] = np.nan if has_gaps else y[::2, :3]
    found, plain = g.invert(y), g.invert(y, noise=1e-12)
    assert_allclose(found.mean, plain.mean, atol=1e-8)
    ratios = (found.sd / plain.sd).max(1)
    assert ratios.min() == pytest.approx(1) and ratios.max() > 1.1
    assert_allclose(g.invert(y, noise=np.zeros_like(y)).cov, found.cov, atol=1e-10)
    assert_array_equal(g.invert(y[5]).cov[0], found.cov[5])

    weights, means, covs = found.weights, found.means, found.covs
    gaps = means - found.mean[:, None]
    seconds = covs + gaps[..., None] * gaps[..., None, :]
    assert_allclose(np.einsum("nk,nkij->nij", weights, seconds), found.cov, atol=1e-9)
    if tails == "gaussian":
        errors = x[:, None] - means
        squares = np.einsum("nki,nkij,nkj->nk", errors, np.linalg.inv(covs), errors)
        each = np.exp(-0.5 * squares) / np.sqrt(np.linalg.det(2 * np.pi * covs))
        assert_allclose(found.log_prob(x), np.log((weights * each).sum(1)), atol=1e-7)


@SEEDS
def test_mirror_solutions_keep_their_weight_and_stay_sharp(seed, tmp_path):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 40)
    x = rng.random((13_000, 2))
    y = np.exp(-0.5 * ((t - x[:, :, None]) / 0.04) ** 2).sum(1)
    y += 0.02 * rng.standard_normal(y.shape)
    gllim.GLLiM(16, seed=seed).fit(x[1000:], y[1000:]).save(tmp_path / "model.gllim")
    g, x, y = gllim.load(tmp_path / "model.gllim"), x[:1000], y[:1000]
    likeliest = gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden)
    assert accuracy(likeliest, x, y)[1].mean() < 0.85 < accuracy(g, x, y)[1].mean()
    found, plain = g.invert(y), likeliest.invert(y)
    assert np.median(found.log_prob(x)) > np.median(plain.log_prob(x))
    assert_allclose(found.log_evidence, plain.log_evidence)
    # So many rows are inverted with the bound, and a few without.
    assert_allclose(found.mean[:9], g.invert(y[:9]).mean, atol=1e-10)
    assert_allclose(np.einsum("nk,nkl->nl", found.weights, found.means), found.mean, atol=1e-10)


@pytest.mark.parametrize(("model", "width"), [(waves, 3), (decay, 2)])
@pytest.mark.parametrize(
    ("first", "batch", "batches", "settings"),
    [
        (100, 10, 30, {}),
        (300, 1, 200, {"n_components": 20}),
        (300, 5, 4, {"n_components": 20, "n_hidden": 0}),
        (300, 50, 12, {"n_components": 20, "n_hidden": 0}),
        (2000, 3000, 3, {"n_components": 10}),
    ],
)
def test_online_em_is_calibrated(model, width, first, batch, batches, settings):
    fits = []
    for seed in range(3):
        rng, g = np.random.default_rng(seed), gllim.GLLiM(seed=seed, **settings)
        for step, count in enumerate([first] + [batch] * batches):
            pairs = model(rng.random((count, width)), rng)
            g.partial_fit(*pairs)
            if step == batches // 2:
                copy = pickle.loads(pickle.dumps(g))
            elif step > batches // 2:
                copy.partial_fit(*pairs)
        assert_array_equal(copy.invert(pairs[1]).cov, g.invert(pairs[1]).cov)
        fits.append(g)
    assert_trustworthy(fits, model, width)


def test_a_model_with_no_record_of_its_samples_survives_short_batches():
    rng = np.random.default_rng(0)
    g = gllim.GLLiM(10).fit(*waves(rng.random((3000, 3)), rng))
    bare = gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden)
    for _ in range(20):
        bare.partial_fit(*waves(rng.random((3, 3)), rng))
    error, coverage = accuracy(bare)
    assert error.mean() < 1.1 * accuracy(g)[0].mean() and coverage.mean() >= 0.85


def test_summaries_and_draws_stay_inside_the_prior(tmp_path):
    t = np.linspace(0, 4, 8)
    model = gllim.FunctionModel(lambda p: p[:, :1] * np.exp(-t / p[:, 1:]), [[0.5, 2], [0.5, 5]])
    model.train(3000, noise=0.1, n_components=6).save(tmp_path / "model.gllim")
    g, (x, y) = (
        gllim.load(tmp_path / "model.gllim"),
        model.simulate(600, noise=0.1, design="random", seed=3),
    )
    assert 0.86 <= accuracy(g, x, y)[1].mean() <= 0.95

    found = g.invert(np.r_[y[:20], 3 * y[:5], -1e4 * y[:2]])
    draws = found.sample(4000)
    for values in (
        draws,
        found.mean,
        found.quantile(1e-6),
        found.merge(2).sample(50),
        found.merge(2).means,
    ):
        assert values.min() >= 0 and values.max() <= 1
    assert_allclose(found.mean[:25], draws.mean(1)[:25], atol=0.015)

    # The uncut mixture on a grid over the cube.
    grid = np.stack(np.meshgrid(*[np.linspace(0.002, 0.998, 250)] * 2), -1).reshape(-1, 2)
    uncut = gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden)
    for i in range(20):
        logs = uncut.log_likelihood(grid, np.tile(y[i], (len(grid), 1)))
        mass = np.exp(logs) / np.exp(logs).sum()
        mean = mass @ grid
        sd = np.sqrt(mass @ (grid - mean) ** 2)
        assert np.all(abs(found.mean[i] - mean) < 0.02 * sd)
        assert_allclose(found.sd[i], sd, rtol=0.03)
        shares = np.clip((found.quantile(0.2)[i] - grid) * 250 + 0.5, 0, 1)
        below = mass @ shares
        assert_allclose(below, 0.2, atol=0.02)
        best = mass.argmax()
        density = g.invert(y[i]).log_prob(grid[best : best + 1])[0]
        assert density == pytest.approx(np.log(mass[best] * 250**2), abs=0.03)
    assert g.invert(y[0]).log_prob([[0.5, 1.1]])[0] == -np.inf


@pytest.mark.parametrize("shares", [(0.33, 0), (0.7, 0), (0.15, 0.15)])
def test_fill_values_in_many_labels_are_refused(shares):
    rng = np.random.default_rng(0)
    x = rng.random((1500, 2))
    y = np.sin(x @ rng.normal(size=(2, 10))) + 0.01 * rng.normal(size=(1500, 10))
    filled = np.where(rng.random(x.shape) < shares, -9999, x)
    with pytest.raises(ValueError, match=r"column 0 of x .* often -9999"):
        gllim.GLLiM(4).fit(filled, y)
    assert not len(gllim.GLLiM(4, keep_outliers=True).fit(filled, y).report.outliers)
    # Zeros beside values that vary widely are no fill.
    gllim.GLLiM(4).fit(np.where(filled < 0, 0, x + 1), y)
