//! Rows that were rounded or clipped, whose residuals understate their errors.

use forward_models::faer::Mat;
use forward_models::{FunctionModel, Noise, Status};

use crate::simulated::{Rows, SEEDS, curve, refine, share};

#[test]
fn tails_that_are_rounded_to_zero_say_nothing_of_the_noise() {
    let line = curve(&[[100.0, 600.0], [2.0, 4.0]], 60, |x, band| {
        x[0] * (-0.5 * ((band as f64 - 30.3) / x[1]).powi(2)).exp()
    });
    for seed in SEEDS {
        let mut rows = Rows::new(&line, 200, 0.1, seed);
        rows.y = Mat::from_fn(60, 200, |i, j| rows.y[(i, j)].round());
        for noise in [Noise::None, Noise::Uniform(0.305)] {
            let results = refine(&line, &rows.y, noise, seed);
            let (ok, coverage) = (share(&results, Status::Ok), rows.coverage(&results));
            assert!(ok > 0.98 && coverage > 0.85, "{noise:?}: {ok} {coverage}");
        }
    }
}

#[test]
fn whole_numbers_that_fit_exactly_keep_their_rounding_error() {
    let level = curve(&[[0.0, 100.0], [-10.0, 10.0]], 4, |x, band| {
        x[0] + x[1] * (band as f64 - 1.5)
    });
    let y = Mat::from_fn(4, 1, |band, _| 40.0 + 2.0 * band as f64);
    for seed in SEEDS {
        let result = refine(&level, &y, Noise::None, seed).remove(0);
        let ends = result.physical.quantiles(&[0.05, 0.95]).unwrap();
        // The mean of four values, each with the sd 1/√12, and Student's quantile for 2 spare bands.
        let expected = 2.0 * 2.92 / (12f64 * 4.0).sqrt();
        let width = ends[1][0] - ends[0][0];
        assert_eq!(result.status, Status::Ok);
        assert!((0.7..2.0).contains(&(width / expected)), "{width}");
    }
}

#[test]
fn rounded_rows_with_few_bands_are_not_far_from_the_truth() {
    let decay = curve(&[[20.0, 100.0], [0.5, 5.0]], 4, |x, band| {
        x[0] * (-(band as f64) / x[1]).exp()
    });
    for seed in SEEDS {
        let mut rows = Rows::new(&decay, 300, 0.0, seed);
        rows.y = Mat::from_fn(4, 300, |i, j| rows.y[(i, j)].round());
        let results = refine(&decay, &rows.y, Noise::None, seed);
        assert!(share(&results, Status::Ok) > 0.98 && rows.coverage(&results) > 0.88);
        for (result, truth) in results.iter().zip(rows.x.col_iter()) {
            let error = (result.cube.mean()[0] - truth[0]).abs();
            assert!(error < 4.0 * result.cube.sd()[0]);
        }
    }
}

#[test]
fn an_empty_or_saturated_row_is_a_misfit_when_no_noise_is_given() {
    let model = curve(&[[0.0, 300.0], [0.0, 2.0]], 12, |x, band| {
        x[0] * (-x[1] * band as f64).exp()
    });
    let y = Mat::from_fn(12, 3, |_, row| [0.0, 255.0, 0.37][row]);
    for seed in SEEDS {
        let results = refine(&model, &y, Noise::None, seed);
        assert_eq!(share(&results, Status::Misfit), 1.0);
    }
}

#[test]
fn a_line_that_was_clipped_at_zero_is_a_misfit() {
    let line = curve(&[[-5.0, 5.0], [-5.0, 5.0]], 40, |x, band| {
        x[0] + x[1] * band as f64 / 39.0
    });
    for seed in SEEDS {
        let x = Mat::from_fn(2, 10, |j, _| [0.15, 0.95][j]);
        let y = Rows::at(&line, x, 0.02, 0.0, seed).y;
        let clipped = Mat::from_fn(40, 10, |i, j| y[(i, j)].max(0.0));
        let results = refine(&line, &clipped, Noise::None, seed);
        assert_eq!(share(&results, Status::Misfit), 1.0);
    }
}

/// A peak of a given width on a flat background.
fn peak(bands: usize) -> FunctionModel {
    let bounds = [[30.0, 150.0], [0.3, 0.7], [5.0, 30.0]];
    curve(&bounds, bands, move |x, band| {
        let offset = (band as f64 / (bands - 1) as f64 - x[1]) / 0.06;
        x[0] * (-0.5 * offset * offset).exp() + x[2]
    })
}

#[test]
fn a_background_that_is_rounded_more_coarsely_than_its_noise_is_covered() {
    for (seed, (bands, sd, step)) in
        SEEDS
            .into_iter()
            .zip([(16, 0.0, 1.0), (100, 0.1, 1.0), (60, 0.01, 0.1)])
    {
        let mut rows = Rows::new(&peak(bands), 200, sd, seed);
        rows.y = Mat::from_fn(bands, 200, |i, j| (rows.y[(i, j)] / step).round() * step);
        // A noise that covers the worst rounding is generous for most rows.
        for (noise, most) in [(Noise::None, 0.96), (Noise::Uniform(0.4 * step), 0.99)] {
            let results = refine(&peak(bands), &rows.y, noise, seed);
            let (ok, coverage) = (share(&results, Status::Ok), rows.coverage(&results));
            assert!(
                ok > 0.98 && (0.84..most).contains(&coverage),
                "{bands}: {ok} {coverage}"
            );
        }
    }
}

/// The share of `ok` rows and their coverage, with a noise of `sd` steps and then whole numbers.
fn rounded(model: &FunctionModel, sd: f64, noise: Noise, seed: u64) -> (f64, f64) {
    let mut rows = Rows::new(model, 150, sd, seed);
    rows.y = Mat::from_fn(rows.y.nrows(), 150, |i, j| rows.y[(i, j)].round());
    let results = refine(model, &rows.y, noise, seed);
    (share(&results, Status::Ok), rows.coverage(&results))
}

#[test]
fn a_long_tail_is_covered_whether_or_not_noise_dithers_its_rounding() {
    let bounds = [[10.0, 40.0], [0.05, 0.2], [5.0, 30.0]];
    let model = curve(&bounds, 300, |x, band| {
        x[0] * (-(band as f64) / 300.0 / x[1]).exp() + x[2]
    });
    for (seed, (sd, most)) in SEEDS
        .into_iter()
        .zip([(0.02, 1.0), (0.35, 0.96), (0.5, 0.95)])
    {
        for noise in [Noise::None, Noise::Uniform(f64::hypot(sd, 0.29))] {
            let (ok, coverage) = rounded(&model, sd, noise, seed);
            assert!(
                ok > 0.95 && (0.85..=most).contains(&coverage),
                "{sd}: {ok} {coverage}"
            );
        }
    }
}

#[test]
fn two_plateaus_are_known_only_to_their_rounding() {
    let model = curve(&[[10.0, 30.0], [50.0, 90.0]], 40, |x, band| x[band / 20]);
    for seed in SEEDS {
        let (ok, coverage) = rounded(&model, 0.02, Noise::Uniform(0.3), seed);
        assert!(ok > 0.95 && coverage > 0.85, "{ok} {coverage}");
    }
}

#[test]
fn values_that_noise_moved_by_a_step_are_no_outliers() {
    let model = curve(&[[1.0, 4.0], [5.0, 30.0]], 200, |x, band| {
        x[0] * (-0.5 * ((band as f64 - 90.0) / 12.0).powi(2)).exp() + x[1]
    });
    for (seed, sd) in SEEDS.into_iter().zip([0.3, 0.4, 0.5]) {
        let (ok, coverage) = rounded(&model, sd, Noise::None, seed);
        assert!(
            ok > 0.98 && (0.85..0.97).contains(&coverage),
            "{sd}: {ok} {coverage}"
        );
    }
}

#[test]
fn equal_values_hide_neither_a_clipped_peak_nor_a_wrong_shape() {
    for seed in SEEDS {
        let y = Rows::new(&peak(100), 10, 0.0, seed).y;
        let changes: [&dyn Fn(usize, usize) -> f64; 2] = [
            &|i, j| (y[(i, j)] + 0.4 * (2.4 * i as f64).sin()).min(y[(0, j)] + 15.0),
            &|i, j| (y[(i, j)] + (y[(i, j)] - y[(0, j)]).abs().sqrt() * 2.0).round(),
        ];
        for change in changes {
            let results = refine(
                &peak(100),
                &Mat::from_fn(100, 10, change),
                Noise::None,
                seed,
            );
            assert_eq!(share(&results, Status::Misfit), 1.0);
        }
    }
}

#[test]
fn a_flat_stretch_that_was_simulated_without_noise_keeps_the_noise_that_is_given() {
    let model = curve(&[[0.0, 3.0]], 32, |x, band| {
        x[0] + (band.saturating_sub(24) as f64).sqrt()
    });
    for seed in SEEDS {
        let y = Rows::at(&model, Mat::from_fn(1, 1, |_, _| 0.5), 0.0, 0.0, seed).y;
        let result = refine(&model, &y, Noise::Uniform(0.05), seed).remove(0);
        assert!((result.physical.sd()[0] * 32f64.sqrt() / 0.05 - 1.0).abs() < 0.1);
    }
}
