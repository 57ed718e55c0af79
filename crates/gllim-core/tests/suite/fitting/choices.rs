//! The automatic choices, and the search.

use forward_models::{Hapke, HapkeSettings, SimulationNoise, SimulationSettings, simulate};
use gllim_core::{Checkpoint, Criterion, InMemory, Noise, Stop};

use super::*;
use crate::reference_data::numbers;

/// A linear map of two parameters, with `factors` hidden factors and white noise. The first
/// `constant` bands do not vary.
fn factor_model(
    samples: usize,
    bands: usize,
    constant: usize,
    factors: usize,
    noise: f64,
    seed: u64,
) -> Data {
    let mut rng = stream(seed, 0);
    let mut normal = |_, _| rng.sample::<f64, _>(StandardNormal);
    let latent = Mat::from_fn(2 + factors, samples, &mut normal);
    let y = Mat::from_fn(bands, samples, |band, n| {
        let wave =
            |l: usize| latent[(l, n)] * (band as f64 / bands as f64 * (5 + 7 * l) as f64).sin();
        match band < constant {
            true => 1.5,
            false => (0..2 + factors).map(wave).sum::<f64>() + noise * normal(0, 0),
        }
    });
    Data {
        x: latent.subrows(0, 2).to_owned(),
        y,
    }
}

/// The root-mean-square error of the posterior mean, and the coverage of 90% intervals.
fn accuracy(model: &Gllim, fresh: &Data) -> (f64, f64) {
    let posterior = model
        .invert(fresh.y.as_ref(), Noise::None, &Silent)
        .unwrap();
    let bounds = posterior.quantiles(&[0.05, 0.95], &Silent).unwrap();
    let ((observed, samples), mut totals) = (fresh.x.shape(), [0.0; 2]);
    for (l, n) in (0..observed * samples).map(|at| (at % observed, at / observed)) {
        let (truth, low) = (fresh.x[(l, n)], 2 * n * observed + l);
        totals[0] += (posterior.mean()[(l, n)] - truth).powi(2);
        totals[1] += f64::from((bounds[low]..bounds[low + observed]).contains(&truth));
    }
    let [squares, covered] = totals.map(|total| total / (observed * samples) as f64);
    (squares.sqrt(), covered)
}

fn one_model() -> FitSettings {
    FitSettings {
        choose_models: false,
        ..FitSettings::default()
    }
}

#[test]
fn a_linear_map_gets_one_component_and_its_own_factors() {
    for factors in [0, 1, 4] {
        let model = factor_model(2000, 40, 3, factors, 0.5, 1)
            .fit(&FitSettings::default())
            .model;
        assert_eq!((model.n_components(), model.n_hidden()), (1, factors));
    }
}

#[test]
fn curves_get_enough_components_to_be_inverted() {
    let [data, fresh] = [(4000, 2), (1000, 3)].map(|(n, seed)| Data::curves(n, 2, 15, 0.01, seed));
    let model = data.fit(&one_model()).model;
    let (error, coverage) = accuracy(&model, &fresh);
    // The members' disagreement widens an ensemble's posteriors.
    let averaged = accuracy(&data.fit(&FitSettings::default()).model, &fresh);
    assert!(averaged.0 < error && (0.85..0.97).contains(&averaged.1));
    assert!(
        model.n_components() >= 8 && error < 0.01 && (0.85..0.95).contains(&coverage),
        "{error} {coverage}"
    );
}

#[test]
fn few_samples_of_many_bands_are_not_overfitted() {
    for (factors, noise) in [(0, 8.0), (3, 3.0), (5, 0.1)] {
        let [data, fresh] =
            [(150, 4), (1000, 5)].map(|(n, seed)| factor_model(n, 700, 50, factors, noise, seed));
        let Fit { model, report } = data.fit(&FitSettings::default());
        assert_eq!(report.repairs.last().unwrap().kind, RepairKind::Calibrated);
        assert_close(
            "likelihood",
            &[report.log_likelihood()],
            &[data.mean_log_likelihood(&model)],
            1e-12,
        );
        let (error, coverage) = accuracy(&model, &fresh);
        let likeliest = accuracy(&data.fit(&settings(1, factors, 30)).model, &fresh).0;
        assert!(
            error < 1.05 * likeliest && (0.85..0.96).contains(&coverage),
            "{error} {likeliest} {coverage}"
        );
    }
}

#[test]
fn wide_data_are_calibrated_from_very_few_samples_to_several_for_each_band() {
    for count in [20, 1000] {
        let [data, fresh] =
            [(count, 4), (500, 5)].map(|(n, seed)| factor_model(n, 300, 20, 3, 3.0, seed));
        let coverage = accuracy(&data.fit(&FitSettings::default()).model, &fresh).1;
        assert!((0.8..0.98).contains(&coverage), "{count}: {coverage}");
    }
}

#[test]
fn repeated_samples_do_not_inflate_the_components() {
    let [once, fresh] = [(80, 7), (1000, 8)].map(|(n, seed)| Data::curves(n, 2, 9, 0.05, seed));
    let repeat = |values: &Mat<f64>| Mat::from_fn(values.nrows(), 1600, |i, n| values[(i, n % 80)]);
    let repeated = Data {
        x: repeat(&once.x),
        y: repeat(&once.y),
    };
    let [plain, (error, coverage)] =
        [once, repeated].map(|data| accuracy(&data.fit(&FitSettings::default()).model, &fresh));
    assert!(
        error < 1.25 * plain.0 && coverage > plain.1 - 0.1,
        "{error} {coverage} {plain:?}"
    );
}

/// Each of `observed` parameters is a signed sum of 30 unrelated bands, with noise 0.2.
fn sums_of_bands(samples: usize, observed: usize, seed: u64) -> Data {
    let mut rng = stream(seed, 0);
    let mut normal = |_, _| rng.sample::<f64, _>(StandardNormal);
    let y = Mat::from_fn(30, samples, &mut normal);
    let term = |l: usize, band: usize, n| y[(band, n)] * [1.0, -1.0][band >> l & 1];
    let sum = |l, n| (0..30).map(|band| term(l, band, n)).sum::<f64>();
    let x = Mat::from_fn(observed, samples, |l, n| sum(l, n) + 0.2 * normal(0, 0));
    Data { x, y }
}

#[test]
fn sums_of_unrelated_bands_get_the_errors_of_least_squares_and_intervals_to_match() {
    for (samples, observed) in [(72, 1), (72, 3), (300, 1), (300, 3)] {
        let fresh = sums_of_bands(500, observed, 99);
        let (mut error, mut coverage) = (0.0, 0.0);
        for seed in 0..6 {
            let fit = sums_of_bands(samples, observed, seed).fit(&FitSettings::default());
            let found = accuracy(&fit.model, &fresh);
            (error, coverage) = (error + found.0 / 6.0, coverage + found.1 / 6.0);
        }
        let expected = 0.2 * ((samples - 2) as f64 / (samples - 32) as f64).sqrt();
        assert!(
            error < 1.1 * expected && (0.865..0.94).contains(&coverage),
            "{samples} {observed}: {error} {coverage}"
        );
    }
}

#[test]
fn small_components_are_calibrated_unless_plain_em_is_asked_for() {
    let [data, fresh] = [(600, 2), (1000, 3)].map(|(n, seed)| Data::curves(n, 2, 60, 0.01, seed));
    let Fit { model, report } = data.fit(&one_model());
    let last = report.repairs.last().unwrap();
    assert!(last.kind == RepairKind::Calibrated && last.component > 0);
    let given = data.fit(&settings(model.n_components(), model.n_hidden() - 2, 10));
    assert_never_falls(&given.report);
    let [automatic, given] = [model, given.model].map(|model| accuracy(&model, &fresh).1);
    assert!(
        (0.86..0.94).contains(&automatic) && given < 0.85,
        "{automatic} {given}"
    );
}

/// The residuals of six parameters' quadratic terms span 21 directions, and there is nothing else.
#[test]
fn noise_free_data_get_a_factor_for_each_direction_of_their_residuals() {
    let mut rng = stream(0, 0);
    let mixing = Mat::from_fn(40, 27, |_, _| rng.sample::<f64, _>(StandardNormal));
    let x = Mat::from_fn(6, 3200, |_, _| rng.random::<f64>());
    let y = Mat::from_fn(40, 3200, |band, n| {
        let products = (0..6).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let products = products.map(|(i, j)| x[(i, n)] * x[(j, n)]);
        let terms = x.col_as_slice(n).iter().copied().chain(products);
        terms
            .enumerate()
            .map(|(term, value)| mixing[(band, term)] * value)
            .sum()
    });
    let sixteen = FitSettings {
        n_hidden: None,
        ..settings(16, 0, 0)
    };
    let hidden = Data { x, y }.fit(&sixteen).model.n_hidden();
    assert!((21..=22).contains(&hidden), "{hidden}");
}

#[test]
fn both_criteria_find_the_true_sizes() {
    let data = factor_model(600, 12, 0, 2, 0.3, 6);
    let ((x, y), settings) = (data.views(), FitSettings::default());
    for name in ["bic", "held_out"] {
        let criterion: Criterion = name.parse().unwrap();
        let found = settings
            .search(x, y, &[6, 1], &[0, 2, 1], criterion, &Silent)
            .unwrap();
        let (model, best) = (&found.best.model, found.candidates[4].score);
        assert_eq!(
            (
                model.n_components(),
                model.n_hidden(),
                found.candidates.len()
            ),
            (1, 2, 6),
            "{name}"
        );
        if criterion == Criterion::Bic {
            // x has 2 + 3 parameters, and y has 36 + 12, with 24 loadings less one rotation.
            let expected = 76.0 * 600f64.ln() - 1200.0 * data.mean_log_likelihood(model);
            assert_close(
                "BIC",
                &[best, model.bic(x, y).unwrap()],
                &[expected; 2],
                1e-12,
            );
        }
    }
    assert!(
        settings
            .search(x, y, &[], &[0], Criterion::Bic, &Silent)
            .is_err()
    );
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn the_default_factors_calibrate_hapke_at_jsc1_geometries() {
    let folder = std::env::var("GLLIM_DATA_DIR").expect("GLLIM_DATA_DIR is set");
    let text = std::fs::read_to_string(format!("{folder}/JSC1_BRDF.json")).unwrap();
    let file: serde_json::Value = serde_json::from_str(&text).unwrap();
    let mut entries = file.as_object().unwrap().values();
    let angles = numbers(entries.find_map(|entry| entry.get("geometries")).unwrap());
    let geometries = angles
        .as_chunks::<3>()
        .0
        .iter()
        .map(|&angles| angles.into());
    let older = HapkeSettings {
        h_function: "1981".parse().unwrap(),
        ..HapkeSettings::default()
    };
    let hapke = Hapke::new(geometries.collect(), older).unwrap();
    for (noise, most_error, least_coverage) in [(1e-3, 0.16, 0.84), (0.0, 0.135, 0.88)] {
        let [data, fresh] =
            [(32_768, "sobol", 0), (2000, "random", 1)].map(|(samples, design, seed)| {
                let settings = SimulationSettings {
                    design: design.parse().unwrap(),
                    noise: SimulationNoise::Absolute(noise),
                    seed,
                };
                let pairs = simulate(&hapke, samples, &settings, &Silent).unwrap();
                Data {
                    x: pairs.x().to_owned(),
                    y: pairs.y().to_owned(),
                }
            });
        let Fit { model, report } = data.fit(&FitSettings {
            n_components: Some(50),
            ..FitSettings::default()
        });
        let (error, coverage) = accuracy(&model, &fresh);
        let posterior = model
            .invert(fresh.y.as_ref(), Noise::None, &Silent)
            .unwrap();
        let log_densities = posterior.log_density(fresh.x.as_ref(), &Silent).unwrap();
        let log_density = log_densities.iter().sum::<f64>() / 2000.0;
        println!("{noise}: {error} {coverage} {log_density}; {report}");
        assert!(error <= most_error && coverage >= least_coverage && log_density >= 7.0);
        assert_eq!(report.stop, Stop::Converged);
    }
}

/// 200 samples of 400 bands that bend, with little noise, and 500 more to test on.
fn bent_wide_data() -> [Data; 2] {
    let mut rng = stream(3, 0);
    let directions = Mat::from_fn(400, 3, |_, _| 2.5 * rng.sample::<f64, _>(StandardNormal));
    [200, 500].map(|samples| {
        let x = Mat::from_fn(3, samples, |_, _| rng.random::<f64>());
        let angles = vecmath::dense::product(directions.as_ref(), x.as_ref());
        let y = Mat::from_fn(400, samples, |band, n| {
            angles[(band, n)].sin() + 0.003 * rng.sample::<f64, _>(StandardNormal)
        });
        Data { x, y }
    })
}

#[test]
fn a_checkpoint_of_other_sizes_than_the_fit_would_choose_is_still_calibrated() {
    let ([data, fresh], automatic) = (bent_wide_data(), <FitSettings>::default());
    let chosen = data.fit(&automatic).model;
    assert!(accuracy(&chosen, &fresh).1 > 0.85);

    let (x, y) = data.views();
    let (mut source, mut saved) = (InMemory::new(x, y).unwrap(), None);
    let other = FitSettings {
        n_components: Some(chosen.n_components() + 2),
        ..automatic.clone()
    };
    let mut save = |checkpoint: &Checkpoint| {
        saved.get_or_insert_with(|| checkpoint.clone());
        Ok(())
    };
    other
        .fit_with_checkpoints(&mut source, None, &mut save, &Silent)
        .unwrap();
    assert!(saved.is_some());
    let resumed = automatic.fit_with_checkpoints(&mut source, saved, &mut |_| Ok(()), &Silent);
    let resumed = resumed.unwrap().model;
    assert_eq!(resumed.n_components(), chosen.n_components() + 2);
    assert!(accuracy(&resumed, &fresh).1 > 0.85);
}

#[test]
fn a_chosen_ensemble_goes_on_from_any_checkpoint_to_the_same_model() {
    let (data, settings) = (Data::curves(300, 2, 15, 0.01, 2), <FitSettings>::default());
    let (x, y) = data.views();
    let (mut source, mut saved) = (InMemory::new(x, y).unwrap(), Vec::new());
    let mut save = |checkpoint: &Checkpoint| {
        saved.push(checkpoint.clone());
        Ok(())
    };
    let whole = settings.fit_with_checkpoints(&mut source, None, &mut save, &Silent);
    let whole = whole.unwrap();
    assert!(whole.model.is_chosen_ensemble());
    for from in [&saved[0], &saved[saved.len() - 1]] {
        let mut resume = |with: &FitSettings| {
            with.fit_with_checkpoints(&mut source, Some(from.clone()), &mut |_| Ok(()), &Silent)
        };
        assert!(resume(&settings).unwrap() == whole);
        assert!(resume(&one_model()).is_err());
    }
}

#[test]
fn a_stored_bar_on_noise_widens_the_observations_that_it_flagged() {
    let model = Data::curves(4000, 2, 12, 0.02, 1)
        .fit(&settings(6, 2, 20))
        .model;
    let mut stored = serde_json::to_value(&model).unwrap();
    stored["attributes"]["scatter_allowance"] = serde_json::json!(0.8);
    let loaded: Gllim = serde_json::from_value(stored).unwrap();
    let share_widened = |noise: f64| {
        let data = Data::curves(200, 2, 12, noise, 1);
        let [plain, widened] = [&model, &loaded].map(|it| {
            let posterior = it.invert(data.y.as_ref(), Noise::None, &Silent);
            posterior.unwrap().sd()
        });
        (0..200)
            .filter(|&n| widened[(0, n)] > plain[(0, n)])
            .count() as f64
            / 200.0
    };
    assert!(share_widened(0.02) < 0.05 && share_widened(0.08) > 0.8);
}
