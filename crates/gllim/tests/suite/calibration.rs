//! A linear Gaussian problem, whose error and coverage are known.

use gllim::faer::Mat;
use gllim::gllim_core::InMemory;
use gllim::run_control::{Silent, stream};
use gllim::{Calibration, FitSettings, Noise, Trained};
use rand::RngExt;
use rand_distr::StandardNormal;

/// x ~ N(0, 1), seen three times with unit noise: the posterior's standard deviation is ½.
fn pairs(count: usize, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let mut rng = stream(seed, 0);
    let x = Mat::from_fn(1, count, |_, _| rng.sample::<f64, _>(StandardNormal));
    let y = Mat::from_fn(3, count, |_, n| {
        x[(0, n)] + rng.sample::<f64, _>(StandardNormal)
    });
    (x, y)
}

fn one_component() -> FitSettings {
    FitSettings {
        n_components: Some(1),
        ..FitSettings::default()
    }
}

fn assert_calibrated(calibration: &Calibration) {
    let figures = &calibration.parameters[0];
    assert!(
        (figures.rmse - 0.5).abs() < 0.03 && (figures.spread - 1.0).abs() < 0.06,
        "{figures:?}"
    );
    for (level, coverage) in Calibration::LEVELS.iter().zip(figures.coverage) {
        assert!((coverage - level).abs() < 0.04, "{coverage} at {level}");
    }
    let entropy = 0.5 * (std::f64::consts::TAU * std::f64::consts::E * 0.25).ln();
    assert!((calibration.mean_log_posterior + entropy).abs() < 0.06);
}

#[test]
fn a_right_model_is_calibrated_on_fresh_and_on_held_out_pairs() {
    let ((x, y), (fresh_x, fresh_y)) = (pairs(20_000, 1), pairs(3000, 2));
    let fit = one_component()
        .fit(x.as_ref(), y.as_ref(), &Silent)
        .unwrap();
    let measure = |noise| {
        Calibration::measure(
            &fit.model,
            None,
            fresh_x.as_ref(),
            fresh_y.as_ref(),
            noise,
            &Silent,
        )
        .unwrap()
    };
    assert_calibrated(&measure(Noise::None));
    assert!(measure(Noise::Uniform(3.0)).parameters[0].coverage_90() > 0.93);

    let data = &mut InMemory::new(x.as_ref(), y.as_ref()).unwrap();
    let held_out =
        Calibration::cross_validate(&fit, &one_component(), None, data, &Silent).unwrap();
    assert_calibrated(held_out.as_ref().unwrap());
    let summary = Trained::from(fit)
        .with_calibration(held_out)
        .unwrap()
        .to_string();
    assert!(summary.contains("4000 held-out pairs"), "{summary}");
}

#[test]
fn small_data_are_tested_fold_by_fold_or_not_at_all() {
    for (count, tested) in [(100, Some(100)), (4, None)] {
        let (x, y) = pairs(count, 3);
        let fit = one_component()
            .fit(x.as_ref(), y.as_ref(), &Silent)
            .unwrap();
        let data = &mut InMemory::new(x.as_ref(), y.as_ref()).unwrap();
        let found =
            Calibration::cross_validate(&fit, &one_component(), None, data, &Silent).unwrap();
        assert_eq!(found.map(|calibration| calibration.n_pairs), tested);
    }
}
