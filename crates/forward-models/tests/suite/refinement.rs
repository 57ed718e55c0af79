use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use forward_models::faer::{Mat, MatRef};
use forward_models::likelihoods::Gaussian;
use forward_models::run_control::{Cancelled, Observer, Progress, Silent, stream};
use forward_models::{
    Design, Error, ForwardModel, FunctionModel, HFunction, Noise, Observations, RefineSettings,
    Refined, Refiner, Simulation, SimulationNoise, SimulationSettings, Status, TestModel,
    relabel_solutions, simulate,
};

use crate::support::{
    at, decode, encode, gaussian, given_error, hapke, identity, mean_and_sd, on_threads,
    refine_copies,
};

fn noisy(model: &dyn ForwardModel, count: usize, sd: f64) -> Simulation {
    let settings = SimulationSettings {
        design: Design::Random,
        noise: SimulationNoise::Absolute(sd),
        seed: 11,
    };
    simulate(model, count, &settings, &Silent).unwrap()
}

fn refine(
    model: &dyn ForwardModel,
    settings: RefineSettings,
    y: MatRef<f64>,
    noise: Noise,
) -> Result<Vec<Refined>, Error> {
    Refiner::new(model, settings)?.refine(y, noise, &|_| Ok(None))
}

/// One level, measured in each of `bands` bands.
fn level(bands: usize) -> FunctionModel {
    FunctionModel::new(vec![[0.0, 10.0]], bands, |x, y| y.fill(x[0])).unwrap()
}

const LEVELS: [f64; 6] = [4.9, 5.3, 5.0, 4.6, 5.1, 5.1];

#[test]
fn data_that_fit_get_no_model_error() {
    let result = &refine_copies(
        &level(6),
        RefineSettings::default(),
        &LEVELS,
        Noise::Uniform(0.2),
        1,
    )[0];
    assert_eq!((result.status, result.model_error), (Status::Ok, 0.0));
    assert!((result.chi2 - 7.0).abs() < 0.02);
    assert!((result.physical.best_fit()[0] - 5.0).abs() < 0.01);
}

#[test]
fn a_misfit_gets_the_error_that_balances_its_chi2() {
    let sample_sd = mean_and_sd(&LEVELS).1;
    let run = |settings, noise| refine_copies(&level(6), settings, &LEVELS, noise, 1).remove(0);
    let automatic = run(RefineSettings::default(), Noise::Uniform(0.05));
    assert_eq!(automatic.status, Status::Misfit);
    assert!((automatic.model_error.hypot(0.05) / sample_sd - 1.0).abs() < 1e-3);
    assert!((automatic.chi2 - 112.0).abs() < 0.02);
    // An estimated error makes the posterior Student's, of 5 degrees.
    let student_sd = sample_sd / 6f64.sqrt() * (5f64 / 3.0).sqrt();
    assert!((automatic.physical.sd()[0] / student_sd - 1.0).abs() < 0.1);

    let trusted = run(given_error(0.0), Noise::Uniform(0.05));
    assert_eq!((trusted.status, trusted.model_error), (Status::Misfit, 0.0));
    assert!((trusted.physical.sd()[0] * 6f64.sqrt() / 0.05 - 1.0).abs() < 0.1);

    let unknown = run(RefineSettings::default(), Noise::Unknown);
    assert_eq!(unknown.status, Status::Ok);
    assert!((unknown.model_error / sample_sd - 1.0).abs() < 1e-3);
}

#[test]
fn exact_data_with_no_noise_level_give_the_exact_answer() {
    let (model, truth) = (hapke(HFunction::Hapke2002), [0.5, 0.6, 0.3, 0.4, 0.7, 0.2]);
    let y = at(&model, &truth);
    for result in refine_copies(&model, RefineSettings::default(), &y, Noise::Unknown, 3) {
        assert_eq!(result.status, Status::Ok);
        assert!((result.cube.mean().iter().zip(truth)).all(|(mean, x)| (mean - x).abs() < 1e-4));
    }
}

#[test]
fn the_units_of_the_data_do_not_matter() {
    for scale in [1e-30, 1e30] {
        let model = FunctionModel::new(vec![[0.0, 10.0]], 6, move |x, y| y.fill(scale * x[0]));
        let y = LEVELS.map(|level| level * scale);
        let results = refine_copies(
            &model.unwrap(),
            RefineSettings::default(),
            &y,
            Noise::Unknown,
            1,
        );
        assert!((results[0].model_error / scale / mean_and_sd(&LEVELS).1 - 1.0).abs() < 1e-3);
        assert!((results[0].physical.mean()[0] - 5.0).abs() < 0.02);
    }
}

#[test]
fn a_noise_level_is_needed_when_none_can_be_estimated() {
    let (y, zeros) = (Mat::full(2, 3, 0.5), Mat::zeros(2, 3));
    for (model, settings, noise) in [
        (level(2), given_error(0.0), Noise::Uniform(0.0)),
        (level(2), given_error(0.0), Noise::Unknown),
        (
            level(2),
            given_error(0.0),
            Noise::PerObservation(zeros.as_ref()),
        ),
        (identity(2), RefineSettings::default(), Noise::Unknown),
    ] {
        let error = refine(&model, settings, y.as_ref(), noise).unwrap_err();
        assert!(error.to_string().contains("a noise level is needed"));
    }
}

#[test]
fn bad_observations_change_no_other() {
    let good = noisy(&TestModel, 6, 0.01).y().to_owned();
    let (mut y, mut sds) = (good.clone(), Mat::full(9, 6, 0.01));
    y.col_mut(1).fill(f64::NAN);
    y.col_mut(2).fill(1e300);
    y.col_mut(3).fill(50.0);
    sds.col_mut(4).fill(0.0);
    let run =
        |y: &Mat<f64>, noise| refine(&TestModel, given_error(0.0), y.as_ref(), noise).unwrap();
    let mixed = run(&y, Noise::PerObservation(sds.as_ref()));
    let clean = run(&good, Noise::Uniform(0.01));
    assert_eq!((&mixed[0], &mixed[5]), (&clean[0], &clean[5]));
    let statuses: Vec<_> = mixed.iter().map(|result| result.status.as_str()).collect();
    assert_eq!(
        statuses,
        ["ok", "no_data", "unreliable", "misfit", "no_data", "ok"]
    );
    assert!(mixed[1].physical.quantile(0.5).unwrap()[0].is_nan());
    assert!(run(&Mat::zeros(9, 0), Noise::Unknown).is_empty());
}

#[test]
fn missing_bands_are_left_out() {
    let run = |model: &FunctionModel, y: &[f64], noise| {
        refine_copies(model, RefineSettings::default(), y, noise, 1)
    };
    let broken_band = |x: &[f64], y: &mut [f64]| y.copy_from_slice(&[x[0], f64::NAN, x[0], x[0]]);
    let model = FunctionModel::new(vec![[0.0, 10.0]], 4, broken_band).unwrap();
    let sds = [0.1, 0.1, f64::NAN, 0.2];
    assert_eq!(
        run(&model, &[4.9, f64::NAN, 9.0, 5.1], Noise::PerBand(&sds)),
        run(&level(2), &[4.9, 5.1], Noise::PerBand(&[0.1, 0.2]))
    );
}

#[test]
fn results_follow_the_row_and_not_the_batch_or_the_thread() {
    let data = noisy(&TestModel, 6, 0.01);
    let refiner = Refiner::new(&TestModel, RefineSettings::default()).unwrap();
    let from = |first: usize| {
        let (refiner, y) = (
            refiner.first_row(first as u64),
            data.y().subcols(first, 6 - first),
        );
        refiner
            .refine(y, Noise::Uniform(0.01), &|_| Ok(None))
            .unwrap()
    };
    let whole = on_threads(1, || from(0));
    assert_eq!(whole, on_threads(2, || from(0)));
    assert_eq!(whole[4..], from(4));
}

#[test]
fn solutions_are_weighed_and_followed_along_a_series() {
    let series: Vec<f64> = (0..12)
        .flat_map(|i| [0.3, 0.6, 0.1 + 0.02 * f64::from(i), 0.5])
        .collect();
    let y = at(&TestModel, &series);
    let y = MatRef::from_column_major_slice(&y, 9, 12);
    let results = refine(&TestModel, given_error(0.002), y, Noise::Unknown).unwrap();
    let labels = relabel_solutions(&results).unwrap();
    let low_label = labels[0][usize::from(results[0].cube.solutions()[0].mean[2] > 0.5)];
    for ((result, labels), x) in results.iter().zip(labels).zip(series.chunks(4)) {
        assert_eq!(labels.len(), 2);
        for (solution, label) in result.physical.solutions().iter().zip(labels) {
            let expected = if label == low_label { x[2] } else { 1.0 - x[2] };
            assert!((solution.mean[2] - 2.0 * expected).abs() < 0.002 && solution.sd[2] < 0.005);
            assert!((solution.weight - 0.5).abs() < 0.06);
        }
    }
}

#[test]
fn intervals_cover_simulated_truths() {
    let model = hapke(HFunction::Hapke2002);
    let data = noisy(&model, 150, 2e-3);
    let results = refine(
        &model,
        RefineSettings::default(),
        data.y(),
        Noise::Uniform(2e-3),
    )
    .unwrap();
    let mut covered = 0;
    for (result, truth) in results.iter().zip(data.x().col_iter()) {
        let bounds = result.cube.quantiles(&[0.05, 0.95]).unwrap();
        covered += (0..6)
            .filter(|&j| (bounds[0][j]..bounds[1][j]).contains(&truth[j]))
            .count();
    }
    assert!((covered as f64 / 900.0 - 0.9).abs() < 0.035, "{covered}");
    assert!(results.iter().filter(|r| r.status == Status::Ok).count() >= 148);
}

#[test]
fn a_jacobian_saves_evaluations() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let with_jacobian = level(6).with_jacobian(move |_, slopes| {
        counter.fetch_add(1, Ordering::Relaxed);
        slopes.fill(1.0);
        Ok(())
    });
    let [with, without] = [with_jacobian, level(6)].map(|model| {
        refine_copies(
            &model,
            RefineSettings::default(),
            &LEVELS,
            Noise::Unknown,
            1,
        )
        .remove(0)
    });
    assert!(calls.load(Ordering::Relaxed) > 1 && with.n_evaluations < without.n_evaluations);
    assert!((with.model_error / without.model_error - 1.0).abs() < 1e-3);
    assert!((with.cube.sd()[0] / without.cube.sd()[0] - 1.0).abs() < 0.1);
}

#[test]
fn a_result_keeps_bounded_draws_and_survives_serialisation() {
    let settings = RefineSettings {
        kept_draws: Some(300),
        ..given_error(1e-7)
    };
    let result = refine_copies(&identity(2), settings, &[0.25, 0.75], Noise::Unknown, 1).remove(0);
    assert_eq!(decode::<Refined>(&encode(&result)), result);
    assert!((280..=300).contains(&result.cube.weights().len()));
    assert_eq!(result.cube.draws().len(), 2 * result.cube.weights().len());
    let draws = result.cube.sample(2000, &mut stream(0, 0)).unwrap();
    let (mean, sd) = mean_and_sd(&draws[1..].iter().step_by(2).copied().collect::<Vec<_>>());
    assert!((mean - 0.75).abs() < 3e-8 && (sd / 1e-7 - 1.0).abs() < 0.15);
    assert!(result.cube.quantile(1.5).is_err());

    let text = serde_json::to_string(&result).unwrap();
    let broken = text.replacen("\"weights\":[", "\"weights\":[0.5,", 1);
    assert!(serde_json::from_str::<Refined>(&broken).is_err());
}

#[test]
fn bad_input_is_named() {
    let (model, y, defaults) = (identity(2), Mat::full(2, 3, 0.5), RefineSettings::default());
    let refusal = |settings, y: MatRef<f64>, noise| {
        refine(&model, settings, y, noise).unwrap_err().to_string()
    };
    let mut sds = Mat::full(2, 3, 0.1);
    sds[(1, 2)] = -0.1;
    let negative = refusal(defaults, y.as_ref(), Noise::PerObservation(sds.as_ref()));
    assert!(negative.contains("band 1 in observation 2"));
    assert!(refusal(defaults, y.transpose(), Noise::Uniform(0.1)).contains("2 bands"));
    assert!(refusal(defaults, y.as_ref(), Noise::PerBand(&[0.1])).contains("noise levels"));
    assert!(refusal(given_error(f64::NAN), y.as_ref(), Noise::Unknown).contains("model_error"));
    let target_ess = f64::NAN;
    assert!(
        refusal(
            RefineSettings {
                target_ess,
                ..defaults
            },
            y.as_ref(),
            Noise::Unknown
        )
        .contains("target_ess")
    );

    let refiner = Refiner::new(&model, defaults).unwrap();
    let wrong_size = refiner.refine(y.as_ref(), Noise::Uniform(0.1), &|_| {
        Ok(Some(gaussian(&[0.5], 0.1)))
    });
    assert!(matches!(wrong_size, Err(Error::Shape { found: 1, .. })));
}

#[test]
fn errors_and_cancellation_reach_the_caller() {
    struct Impatient;
    impl Observer for Impatient {
        fn observe(&self, _: Progress) -> Result<(), Cancelled> {
            Ok(())
        }
        fn check(&self) -> Result<(), Cancelled> {
            Err(Cancelled)
        }
    }
    let (y, settings) = (Mat::full(1, 1, 0.5), given_error(0.1));
    let failing = FunctionModel::batched(vec![[0.0, 1.0]], 1, |_, _| Err(std::fmt::Error.into()));
    let outcome = refine(&failing.unwrap(), settings, y.as_ref(), Noise::Unknown);
    assert!(matches!(outcome, Err(Error::Model(source)) if source.is::<std::fmt::Error>()));
    let model = identity(1);
    let refiner = Refiner::new(&model, settings).unwrap().observer(&Impatient);
    let outcome = refiner.refine(y.as_ref(), Noise::Unknown, &|_| Ok(None));
    assert!(matches!(outcome, Err(Error::Cancelled(_))));
}

/// Over draws from the prior, an exact posterior ranks the truth uniformly. That needs no second
/// sampler to compare with, and χ² tests the thickness of the ridges, which no marginal shows.
#[test]
fn the_truth_has_a_uniform_rank_on_thin_ridges() {
    const ROWS: usize = 100;
    let (model, noise) = (hapke(HFunction::Hapke2002), 1e-3);
    let pairs = noisy(&model, ROWS, noise);
    let results = refine(&model, given_error(0.0), pairs.y(), Noise::Uniform(noise)).unwrap();
    let mut ranks = vec![Vec::new(); 7];
    for (row, result) in results.iter().enumerate() {
        let y: Vec<f64> = pairs.y().col(row).iter().copied().collect();
        let mut points: Vec<f64> = pairs.x().col(row).iter().copied().collect();
        points.extend(result.cube.draws());
        let (values, weights) = (at(&model, &points), result.cube.weights());
        let misfit = |values: &[f64]| values.iter().zip(&y).map(|(a, b)| (a - b).powi(2)).sum();
        let misfits: Vec<f64> = values.chunks(y.len()).map(misfit).collect();
        for (quantity, ranks) in ranks.iter_mut().enumerate() {
            let of = |i: usize| {
                if quantity < 6 {
                    points[6 * i + quantity]
                } else {
                    misfits[i]
                }
            };
            let below = (0..weights.len()).filter(|&draw| of(draw + 1) < of(0));
            ranks.push(below.map(|draw| weights[draw]).sum::<f64>());
        }
    }
    for (quantity, ranks) in ranks.iter_mut().enumerate() {
        ranks.sort_by(f64::total_cmp);
        let gap = |(i, rank): (usize, &f64)| (rank - (i as f64 + 0.5) / ROWS as f64).abs();
        let distance = ranks.iter().enumerate().map(gap).fold(0.0, f64::max);
        // Kolmogorov's bound, which chance passes once in a thousand times.
        assert!(
            distance < 1.95 / (ROWS as f64).sqrt(),
            "{quantity}: {distance}"
        );
    }
    let central = ranks[..6]
        .concat()
        .into_iter()
        .filter(|rank| (0.25..0.75).contains(rank));
    let share = central.count() as f64 / (6 * ROWS) as f64;
    assert!((share - 0.5).abs() < 0.08, "50% intervals cover {share}");
}

#[test]
fn local_fits_list_each_optimum_once_and_the_best_first() {
    // χ² = ((x² − 1)² + (x − 1)² / 16) / 0.01, whose slope is 0 at 1 and at (−1 − √(7/8)) / 2.
    let model = FunctionModel::new(vec![[-2.0, 2.0]], 2, |x, y| {
        y.copy_from_slice(&[x[0] * x[0], x[0] / 4.0]);
    })
    .unwrap();
    let y = MatRef::from_column_major_slice(&[1.0, 0.25], 2, 1);
    let refiner = Refiner::new(&model, RefineSettings::default()).unwrap();
    let starts = Mat::from_fn(1, 200, |_, j| (j as f64 + 0.5) / 200.0);
    let fits = |noise| {
        let observations = Observations::new(y, noise, &Gaussian, None, 0).unwrap();
        refiner.local_fits(&observations, starts.as_ref())
    };

    let found = &fits(Noise::Uniform(0.1)).unwrap()[0];
    let expected = [1.0, (-1.0 - 0.875f64.sqrt()) / 2.0];
    assert_eq!(found.len(), 2, "{found:?}");
    for (fit, x) in found.iter().zip(expected) {
        let chi2 = ((x * x - 1.0).powi(2) + (x - 1.0).powi(2) / 16.0) / 0.01;
        assert!(
            (fit.x[0] - x).abs() < 0.02 && (fit.chi2 - chi2).abs() < 0.2,
            "{fit:?}"
        );
    }
    assert!(matches!(fits(Noise::None), Err(Error::NoiseNeeded)));
}
