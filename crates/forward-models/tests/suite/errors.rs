//! Errors that are unknown, or not as they were stated.

use std::f64::consts::TAU;

use forward_models::faer::{ColRef, Mat};
use forward_models::likelihoods::{LogNormal, Poisson};
use forward_models::run_control::stream;
use forward_models::{
    ForwardModel, FunctionModel, Likelihood, Noise, Observations, RefineSettings, Refined, Refiner,
    Status,
};

use crate::simulated::{Rows, SEEDS, curve, decay, refine, share, uniform};

#[test]
fn an_unknown_noise_is_integrated_out() {
    for seed in SEEDS {
        for spare in [1, 2, 5] {
            let model = decay(2 + spare);
            let rows = Rows::new(&model, 300, 0.01, seed);
            let results = refine(&model, &rows.y, Noise::None, seed);
            let coverage = rows.coverage(&results);
            assert!((coverage - 0.9).abs() < 0.04, "{spare}: {coverage}");
            assert!(share(&results, Status::Ok) > 0.98);
        }
    }
}

#[test]
fn the_evidence_under_an_unknown_noise_matches_quadrature() {
    let (model, y) = (curve(&[[0.0, 10.0]], 4, |x, _| x[0]), [4.9, 5.4, 5.0, 4.6]);
    let mut evidence = 0.0;
    for level in (0..2000).map(|step| (f64::from(step) + 0.5) / 200.0) {
        let squares: f64 = y.iter().map(|y| (y - level).powi(2)).sum();
        for variance in (-400..400).map(|step| (f64::from(step) / 20.0).exp()) {
            evidence +=
                (-0.5 * squares / variance).exp() / (TAU * variance).powi(2) / 2000.0 / 40.0;
        }
    }
    for seed in SEEDS {
        let result = refine(
            &model,
            &Mat::from_fn(4, 1, |band, _| y[band]),
            Noise::None,
            seed,
        )
        .remove(0);
        assert!((result.log_evidence - evidence.ln()).abs() < 0.1);
    }
}

#[test]
fn correlated_errors_are_noticed_and_covered() {
    let model = decay(50);
    for seed in SEEDS {
        for correlation in [0.0, 0.5, 0.9] {
            let rows = Rows::at(&model, uniform(2, 400, seed), 0.02, correlation, seed);
            for noise in [Noise::Uniform(0.02), Noise::None] {
                let results = refine(&model, &rows.y, noise, seed);
                let (coverage, ok) = (rows.coverage(&results), share(&results, Status::Ok));
                assert!((0.8..0.96).contains(&coverage), "{correlation}: {coverage}");
                match correlation {
                    0.0 => assert!(ok >= 0.99),
                    0.9 => assert!(ok < 0.15),
                    _ => {}
                }
            }
        }
    }
}

#[test]
fn data_in_the_wrong_units_or_order_are_misfits_and_a_weak_signal_is_not() {
    let model = decay(12);
    for seed in SEEDS {
        let y = Rows::new(&model, 20, 0.01, seed).y;
        let changed = |change: &dyn Fn(usize, usize) -> f64| {
            refine(&model, &Mat::from_fn(12, 20, change), Noise::None, seed)
        };
        assert_eq!(
            share(&changed(&|i, j| 100.0 * y[(i, j)]), Status::Misfit),
            1.0
        );
        assert_eq!(share(&changed(&|i, j| -y[(i, j)]), Status::Misfit), 1.0);
        assert_eq!(share(&changed(&|i, j| y[(11 - i, j)]), Status::Misfit), 1.0);
        let weak = refine(
            &model,
            &Rows::new(&model, 200, 1.0, seed).y,
            Noise::None,
            seed,
        );
        assert!(share(&weak, Status::Ok) >= 0.99);
    }
}

#[test]
fn fill_values_and_few_bands_in_the_wrong_units_are_misfits() {
    for (seed, bands) in SEEDS.into_iter().zip([4, 6, 12]) {
        let model = decay(bands);
        let y = Rows::new(&model, 30, 0.02, seed).y;
        let changes: [&dyn Fn(usize, usize) -> f64; 3] = [
            &|i, j| 100.0 * y[(i, j)],
            &|i, j| if i == 2 { -9999.0 } else { y[(i, j)] },
            &|i, j| if i % 6 == 3 { 65535.0 } else { y[(i, j)] },
        ];
        for change in changes {
            let results = refine(&model, &Mat::from_fn(bands, 30, change), Noise::None, seed);
            assert_eq!(share(&results, Status::Misfit), 1.0, "{bands} bands");
        }
        let weak = refine(
            &model,
            &Rows::new(&model, 400, 3.0, seed).y,
            Noise::None,
            seed,
        );
        assert!(share(&weak, Status::Ok) >= 0.99, "{bands} bands");
    }
}

#[test]
fn a_spike_among_many_bands_is_a_misfit() {
    let model = decay(200);
    for seed in SEEDS {
        let mut y = Rows::new(&model, 5, 0.02, seed).y;
        y.row_mut(77).fill(8.0);
        assert_eq!(
            share(&refine(&model, &y, Noise::None, seed), Status::Misfit),
            1.0
        );
    }
}

#[test]
fn correlated_errors_among_few_bands_widen_the_intervals() {
    let model = decay(20);
    for seed in SEEDS {
        let rows = Rows::at(&model, uniform(2, 400, seed), 0.02, 0.9, seed);
        let coverage = rows.coverage(&refine(&model, &rows.y, Noise::None, seed));
        assert!(coverage > 0.78, "{coverage}");
    }
}

/// Neighbouring bands of this model are unlike, so a correlation would narrow its intervals.
#[test]
fn a_correlation_found_by_chance_narrows_nothing() {
    let model = curve(&[[0.5, 2.0], [0.5, 2.0]], 12, |x, band| {
        x[0] * (2.6 * band as f64).cos() + x[1] * (2.6 * band as f64).sin()
    });
    for seed in SEEDS {
        let rows = Rows::new(&model, 400, 0.02, seed);
        let results = refine(&model, &rows.y, Noise::None, seed);
        assert!(count(&results, |row| row.error_correlation > 0.0) <= 8);
        let coverage = rows.coverage(&results);
        assert!((coverage - 0.9).abs() < 0.04, "{coverage}");
    }
}

#[test]
fn overstated_errors_are_reported() {
    for seed in SEEDS {
        let rows = Rows::new(&decay(400), 3, 0.01, seed);
        for (stated, overstated) in [(0.01, false), (0.013, true)] {
            for result in refine(&decay(400), &rows.y, Noise::Uniform(stated), seed) {
                assert_eq!(
                    (result.status, result.errors_overstated),
                    (Status::Ok, overstated)
                );
            }
        }
    }
}

#[test]
fn a_stated_noise_helps_to_notice_correlation_among_few_bands() {
    let model = decay(12);
    for seed in SEEDS {
        let rows = Rows::at(&model, uniform(2, 400, seed), 0.02, 0.9, seed);
        let coverage = rows.coverage(&refine(&model, &rows.y, Noise::Uniform(0.02), seed));
        assert!(coverage > 0.78, "{coverage}");
        // Errors that are only overstated are taken at their word.
        let white = Rows::new(&model, 400, 0.01, seed);
        let results = refine(&model, &white.y, Noise::Uniform(0.02), seed);
        assert!(count(&results, |row| row.error_correlation > 0.0) < 50);
    }
}

fn count(results: &[Refined], is: impl Fn(&Refined) -> bool) -> usize {
    results.iter().filter(|row| is(row)).count()
}

/// Rows whose errors are 5% of the signal.
fn relative(model: &dyn ForwardModel, count: usize, correlation: f64, seed: u64) -> Rows {
    let at = |sd| Rows::at(model, uniform(2, count, seed), sd, correlation, seed);
    let (exact, noisy) = (at(0.0), at(0.05));
    let value = |i, j| exact.y[(i, j)] * (1.0 + noisy.y[(i, j)] - exact.y[(i, j)]);
    Rows {
        y: Mat::from_fn(model.n_bands(), count, value),
        x: noisy.x,
    }
}

#[test]
fn errors_that_follow_the_signal_are_noticed_and_covered() {
    let steep = curve(&[[0.5, 2.0], [2.0, 4.0]], 30, |x, band| {
        x[0] * (-(band as f64) / x[1]).exp()
    });
    for seed in SEEDS {
        for (model, correlation, least) in [
            (&decay(12), 0.0, 0.82),
            (&steep, 0.0, 0.85),
            (&steep, 0.5, 0.82),
        ] {
            let rows = relative(model, 300, correlation, seed);
            let results = refine(model, &rows.y, Noise::None, seed);
            let coverage = rows.coverage(&results);
            assert!((least..0.95).contains(&coverage), "{coverage}");
            assert!(count(&results, |row| row.errors_follow_signal) > 160);
            assert!(share(&results, Status::Ok) > 0.97);
        }
        let rows = Rows::new(&decay(12), 800, 0.02, seed);
        let results = refine(&decay(12), &rows.y, Noise::None, seed);
        assert!(count(&results, |row| row.errors_follow_signal) < 120);
        let coverage = rows.coverage(&results);
        assert!((coverage - 0.9).abs() < 0.04, "{coverage}");
    }
}

/// A peak of about this height, on a background of a tenth of it.
fn narrow_peak(bands: usize, height: f64) -> impl ForwardModel {
    let bounds = vec![[0.5, 1.5], [0.3, 0.7], [0.05, 0.15]];
    let values = move |x: &[f64], y: &mut [f64]| {
        for (band, y) in y.iter_mut().enumerate() {
            let offset = (band as f64 / (bands - 1) as f64 - x[1]) / 0.08;
            *y = height * (x[0] * (-0.5 * offset * offset).exp() + x[2]);
        }
    };
    FunctionModel::new(bounds, bands, values).unwrap()
}

#[test]
fn counts_with_no_noise_given_are_covered() {
    // The bands, the counts at the peak, and what one count is worth.
    for (bands, peak, unit) in [
        (7, 1000.0, 1.0),
        (12, 100.0, 3.0),
        (150, 5.0, 1.0),
        (150, 5.0, 0.0137),
    ] {
        let model = narrow_peak(bands, unit * peak);
        for seed in SEEDS {
            let (mut rows, rng) = (Rows::new(&model, 150, 0.0, seed), &mut stream(seed, 2));
            for row in 0..150 {
                let values = rows.y.col_as_slice_mut(row);
                values.iter_mut().for_each(|value| *value /= unit);
                Poisson.simulate(values, &vec![0.0; bands], rng).unwrap();
                values.iter_mut().for_each(|value| *value *= unit);
            }
            let results = refine(&model, &rows.y, Noise::None, seed);
            let (ok, coverage) = (share(&results, Status::Ok), rows.coverage(&results));
            assert!(
                ok > 0.97 && (0.85..0.98).contains(&coverage),
                "{bands}: {ok} {coverage}"
            );
            assert!(!share_a_misfit(&model, &rows.y));
        }
    }
}

#[test]
fn a_law_with_no_model_error_is_widened_when_it_does_not_fit() {
    let model = curve(&[[200.0, 900.0], [4.0, 10.0]], 16, |x, band| {
        x[0] * (-(band as f64) / x[1]).exp()
    });
    for seed in SEEDS {
        let laws: [(&dyn Likelihood, Noise, f64); 2] = [
            (&Poisson, Noise::None, 16.0),
            (&LogNormal, Noise::Uniform(0.02), 1.0),
        ];
        for (law, stated, clump) in laws {
            // Counts that come in clumps, and logarithms with five times the stated noise.
            let mut rows = Rows::new(&model, 150, 0.0, seed);
            let rng = &mut stream(seed, 2);
            for row in 0..150 {
                let values = rows.y.col_as_slice_mut(row);
                values.iter_mut().for_each(|value| *value /= clump);
                law.simulate(values, &[0.1; 16], rng).unwrap();
                values.iter_mut().for_each(|value| *value *= clump);
            }
            let observations = Observations::new(rows.y.as_ref(), stated, law, None, 0).unwrap();
            let refiner = Refiner::new(&model, RefineSettings::default()).unwrap();
            let results = (refiner.refine_observations(&observations, &|_| Ok(None))).unwrap();
            let coverage = rows.coverage(&results);
            assert!((0.84..0.96).contains(&coverage), "{coverage}");
            assert!(share(&results, Status::Misfit) > 0.98);
        }
    }
}

fn share_a_misfit(model: &dyn ForwardModel, y: &Mat<f64>) -> bool {
    share_a_misfit_under(model, y, Noise::None)
}

fn share_a_misfit_under(model: &dyn ForwardModel, y: &Mat<f64>, noise: Noise) -> bool {
    let observations = Observations::gaussian(y.as_ref(), noise).unwrap();
    let refiner = Refiner::new(model, RefineSettings::default()).unwrap();
    refiner.share_a_misfit(&observations).unwrap()
}

#[test]
fn many_rows_show_together_what_one_cannot() {
    for seed in SEEDS {
        for bands in [6, 12] {
            let model = decay(bands);
            let correlated = Rows::at(&model, uniform(2, 200, seed), 0.02, 0.9, seed);
            assert!(share_a_misfit(&model, &correlated.y));
            let mut miscalibrated = Rows::new(&model, 60, 0.005, seed).y;
            (miscalibrated.row_mut(2).iter_mut()).for_each(|value| *value += 0.03);
            assert!(share_a_misfit(&model, &miscalibrated));
        }
        for model in [decay(6), decay(12)] {
            assert!(share_a_misfit(&model, &relative(&model, 250, 0.0, seed).y));
        }
        let y = Rows::new(&decay(4), 40, 0.02, seed).y;
        assert!(share_a_misfit(&decay(4), &y.reverse_rows().to_owned()));
    }
}

#[test]
fn many_rows_show_the_shot_noise_of_a_narrow_peak() {
    for (bands, height) in [(12, 1000.0), (16, 1000.0), (16, 30.0)] {
        let model = narrow_peak(bands, height);
        for seed in SEEDS {
            let at = |sd| Rows::new(&model, 256, sd, seed).y;
            let (exact, white) = (at(0.0), at(1.0));
            let value =
                |i, j| exact[(i, j)] + exact[(i, j)].sqrt() * (white[(i, j)] - exact[(i, j)]);
            assert!(share_a_misfit(&model, &Mat::from_fn(bands, 256, value)));
            assert!(!share_a_misfit(&model, &at((0.3 * height).sqrt())));
        }
    }
}

#[test]
fn many_rows_contradict_a_stated_noise_unless_it_is_generous() {
    let model = decay(20);
    for seed in SEEDS {
        let y = relative(&model, 100, 0.0, seed).y;
        assert!(share_a_misfit_under(&model, &y, Noise::Uniform(0.035)));
        assert!(!share_a_misfit_under(&model, &y, Noise::Uniform(0.15)));
        for (correlation, stated, shared) in
            [(0.5, 0.02, true), (0.5, 0.06, false), (0.0, 0.02, false)]
        {
            let y = Rows::at(&model, uniform(2, 100, seed), 0.02, correlation, seed).y;
            assert_eq!(
                share_a_misfit_under(&model, &y, Noise::Uniform(stated)),
                shared
            );
        }
    }
}

#[test]
fn many_rows_show_an_understated_noise_and_a_correlation_that_hides_the_errors() {
    let line = curve(&[[0.0, 1.0]; 2], 8, |x, band| x[0] + x[1] * band as f64);
    for seed in SEEDS {
        for (bands, sd, shared) in [(4, 0.04, true), (12, 0.06, true), (6, 0.021, false)] {
            let y = Rows::new(&decay(bands), 250, sd, seed).y;
            assert_eq!(
                share_a_misfit_under(&decay(bands), &y, Noise::Uniform(0.02)),
                shared
            );
        }
        let y = Rows::at(&line, uniform(2, 200, seed), 0.02, 0.95, seed).y;
        assert!(share_a_misfit_under(&line, &y, Noise::Uniform(0.02)));
    }
}

#[test]
fn exact_data_with_few_bands_and_no_noise_are_ok() {
    for (seed, bands) in SEEDS.into_iter().zip([3, 4, 6]) {
        let rows = Rows::new(&decay(bands), 20, 0.0, seed);
        let results = refine(&decay(bands), &rows.y, Noise::None, seed);
        assert_eq!(
            (share(&results, Status::Ok), rows.coverage(&results)),
            (1.0, 1.0)
        );
    }
}

#[test]
fn a_structure_found_by_chance_leaves_the_evidence_that_of_white_noise() {
    let model = curve(&[[0.0, 10.0]], 12, |x, _| x[0]);
    for seed in SEEDS {
        let rows = Rows::at(&model, Mat::full(1, 200, 0.5), 0.1, 0.0, seed);
        let results = refine(&model, &rows.y, Noise::None, seed);
        let is_off = |(result, y): &(&Refined, ColRef<f64>)| {
            let squares = y.squared_norm_l2() - y.sum().powi(2) / 12.0;
            // Γ(11/2) / (2 √12 (π RSS)^(11/2)), over the prior's width.
            let exact =
                (52.3428 / 2.0 / 12f64.sqrt() / 10.0).ln() - 5.5 * (TAU / 2.0 * squares).ln();
            (result.log_evidence - exact).abs() > 0.3
        };
        assert!(count(&results, |row| row.error_correlation > 0.0) > 10);
        assert!(results.iter().zip(rows.y.col_iter()).filter(is_off).count() <= 4);
    }
}

#[test]
fn good_rows_share_no_misfit_even_beside_bad_ones() {
    for seed in SEEDS {
        for bands in [3, 4, 6, 12] {
            let model = decay(bands);
            for sd in [0.0, 0.02, 0.5, 3.0] {
                assert!(!share_a_misfit(&model, &Rows::new(&model, 200, sd, seed).y));
            }
            let y = Rows::new(&model, 200, 0.02, seed).y;
            let copies = Mat::from_fn(bands, 200, |i, j| y[(i, j % 2)]);
            let partly_percent = |i, j| y[(i, j)] * if j < 90 { 100.0 } else { 1.0 };
            assert!(!share_a_misfit(&model, &copies));
            assert!(!share_a_misfit(
                &model,
                &Mat::from_fn(bands, 200, partly_percent)
            ));
        }
    }
}
