"""What the default fit makes of awkward training data, and how far GLLiM alone can be trusted."""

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
    for copy in loaded, gllim.GLLiM.from_parameters(**g.parameters, n_hidden=g.n_hidden):
        assert_allclose(copy.invert(y[:9]).cov, g.invert(y[:9]).cov, atol=1e-12)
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
    assert accuracy(gllim.GLLiM(components).fit(*pairs).resume(*pairs))[1].mean() >= 0.85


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


@SEEDS
@pytest.mark.parametrize("count", [300, 2000, 8000])
def test_noisier_observations_are_outside_or_covered(seed, count):
    rng = np.random.default_rng(seed)
    g = gllim.GLLiM(seed=seed).fit(*waves(rng.random((count, 3)), rng))
    assert np.mean(g.invert(waves(rng.random((2000, 3)), rng)[1]).status != "ok") <= 0.01
    x, y = waves(rng.random((1000, 3)), rng, noise=0.06)
    assert np.mean(g.invert(y).status == "outside") > 0.5 or accuracy(g, x, y)[1].mean() >= 0.85
    assert np.mean(g.invert(y, noise=np.sqrt(0.06**2 - 0.02**2)).status != "ok") <= 0.01


@pytest.mark.filterwarnings("error")
def test_rows_that_look_noisy_by_chance_get_no_warning_but_a_far_one_does():
    rng = np.random.default_rng(2)
    g = gllim.GLLiM(5).fit(*waves(rng.random((300, 3)), rng))
    y, noisy = (waves(0.3 + 0.4 * rng.random((300, 3)), rng, noise)[1] for noise in (0.02, 0.05))
    only_noisy = (g._invert(noisy, None).status != "ok") & (g._invert(noisy, 1e-9).status == "ok")
    assert g.invert(np.r_[y, noisy[only_noisy][:1]]).status[-1] == "outside"
    for rows in np.r_[y, 5 * y[:1]], np.r_[y, noisy[only_noisy][:20]]:
        with pytest.warns(UserWarning, match="outside"):
            g.invert(rows)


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
