//! Inputs that break similar libraries.

use gllim_core::CovarianceKind::{self, Diag, Full};
use gllim_core::covariance::{Floor, Scatter};
use gllim_core::faer::Mat;
use gllim_core::run_control::{Silent, stream};
use gllim_core::{AnyCovariance, Covariance, FitSettings, Gllim, Noise, Status};
use rand::RngExt;

use super::oracle::{random_model, simulate};
use super::{assert_close, columns, flat};

fn example(sigma: CovarianceKind, rows: usize) -> (Gllim, Vec<f64>) {
    let model = random_model([6, 2, 0, 40], [Full, sigma], 0.1);
    let y = simulate(&model, rows).1;
    (model, y)
}

fn rescaled(covariance: &AnyCovariance, scales: &[f64]) -> AnyCovariance {
    let matrix = Mat::from_fn(scales.len(), scales.len(), |i, j| {
        covariance.entry(i, j) * scales[i] * scales[j]
    });
    AnyCovariance::estimate(
        &covariance.structure(),
        Scatter::Dense(matrix.as_ref()),
        Floor::None,
    )
    .unwrap()
}

#[test]
fn far_and_empty_observations_are_marked_alone() {
    for sigma in [Diag, Full] {
        let (model, mut y) = example(sigma, 5);
        let clean = model.invert(columns(&y, 40), Noise::None, &Silent).unwrap();
        y[40..80].fill(f64::NAN);
        y[80..120].iter_mut().for_each(|value| *value *= 10.0);
        y[120] = -1e300;
        for noise in [Noise::None, Noise::PerObservation(columns(&[0.0; 200], 40))] {
            let posterior = model.invert(columns(&y, 40), noise, &Silent).unwrap();
            let statuses = [
                Status::Ok,
                Status::NoData,
                Status::Outside,
                Status::Outside,
                Status::Ok,
            ];
            assert_eq!(posterior.status(), statuses);
            assert_close(
                &flat(posterior.mean())[8..],
                &flat(clean.mean())[8..],
                1e-10,
            );
            let merged = posterior.merge(2, 1e-10, &Silent).unwrap();
            for values in [
                posterior.covariances(),
                merged.covariances(),
                &posterior.quantiles(&[0.5], &Silent).unwrap(),
            ] {
                assert_eq!(vecmath::first_non_finite(values), None);
            }
            assert_eq!(
                vecmath::first_non_finite(&posterior.component_means(&Silent).unwrap()),
                None
            );
            let prior = |i: usize| {
                model
                    .components()
                    .iter()
                    .map(|part| part.weight * part.c[i])
                    .sum::<f64>()
            };
            assert_close(&flat(posterior.mean())[2..4], &[prior(0), prior(1)], 1e-12);
            assert!(posterior.log_evidence()[1].abs() < 1e-12);
        }
    }
}

#[test]
fn no_observations_give_empty_results() {
    let (model, _) = example(Diag, 1);
    let posterior = model
        .invert(columns(&[], 40), Noise::None, &Silent)
        .unwrap();
    assert_eq!(posterior.mean().shape(), (2, 0));
    assert!(posterior.merge(2, 0.0, &Silent).unwrap().is_empty());
    assert!(posterior.sample(10, 0, 0, &Silent).unwrap().is_empty());
    assert!(posterior.mixture(0).is_err());
    let prediction = model.forward(columns(&[], 2), Noise::Uniform(1.0)).unwrap();
    assert!(prediction.is_empty() && prediction.sd(&Silent).unwrap().is_empty());
}

#[test]
fn merging_keeps_what_exists() {
    let (model, y) = example(Diag, 4);
    let posterior = model
        .invert(columns(&y, 40), Noise::Uniform(30.0), &Silent)
        .unwrap();
    let mut weights = posterior.component_weights(&Silent).unwrap();
    weights
        .chunks_mut(6)
        .for_each(|row| row.sort_by(|a, b| b.total_cmp(a)));
    let all = posterior.merge(usize::MAX, 0.0, &Silent).unwrap();
    assert_close(&all.component_weights(&Silent).unwrap(), &weights, 1e-14);
    let heaviest = posterior.merge(3, 2.0, &Silent).unwrap();
    assert_eq!(
        heaviest.component_weights(&Silent).unwrap(),
        [1.0, 0.0, 0.0].repeat(4)
    );
    assert_eq!(
        heaviest.mixture(2).unwrap().component_mean(0),
        all.mixture(2).unwrap().component_mean(0)
    );
}

/// Two components share one noise-free map, so y fixes x and the weights follow from the priors.
#[test]
fn a_tiny_sigma_costs_the_weights_no_digits() {
    for sigma in [Diag, Full] {
        let mut parts = random_model([2, 2, 0, 40], [Full, sigma], 1e-7)
            .components()
            .to_vec();
        (parts[1].a, parts[1].b, parts[1].sigma) = (
            parts[0].a.clone(),
            parts[0].b.clone(),
            parts[0].sigma.clone(),
        );
        let x = [0, 1].map(|i| parts[0].c[i].midpoint(parts[1].c[i]));
        parts[1].gamma = parts[0].gamma.clone();
        let y: Vec<f64> = (0..40)
            .map(|i| parts[0].b[i] + parts[0].a[i] * x[0] + parts[0].a[40 + i] * x[1])
            .collect();
        let model = Gllim::new(parts).unwrap();
        for noise in [Noise::None, Noise::PerObservation(columns(&[1e-7; 40], 40))] {
            let posterior = model.invert(columns(&y, 40), noise, &Silent).unwrap();
            assert_close(
                &posterior.component_weights(&Silent).unwrap(),
                &[0.25, 0.75],
                1e-9,
            );
            assert_close(&flat(posterior.mean()), &x, 1e-10);
        }
    }
}

#[test]
fn units_and_offsets_do_not_matter() {
    for (sigma, x_scales, y_scale, offset) in [
        (Diag, [1e8, 1.0], 1e-8, 0.0),
        (Full, [1e-60, 1e60], 1e100, 0.0),
        (Diag, [1.0; 2], 1.0, 1e6),
    ] {
        let (model, y) = example(sigma, 500);
        let mut parts = model.components().to_vec();
        for part in &mut parts {
            (part.gamma, part.sigma) = (
                rescaled(&part.gamma, &x_scales),
                rescaled(&part.sigma, &[y_scale; 40]),
            );
            part.c = vec![
                part.c[0] * x_scales[0] + offset,
                part.c[1] * x_scales[1] + offset,
            ];
            part.a = (0..80)
                .map(|at| part.a[at] * y_scale / x_scales[at / 40])
                .collect();
            part.b = (0..40)
                .map(|i| part.b[i] * y_scale + offset * (1.0 - part.a[i] - part.a[40 + i]))
                .collect();
        }
        let (moved, moved_y) = (
            Gllim::new(parts).unwrap(),
            y.iter().map(|y| y * y_scale + offset).collect::<Vec<_>>(),
        );
        let expected = model
            .invert(columns(&y, 40), Noise::Uniform(2.0), &Silent)
            .unwrap();
        let sds = vec![2.0 * y_scale; y.len()];
        for noise in [
            Noise::Uniform(sds[0]),
            Noise::PerObservation(columns(&sds, 40)),
        ] {
            let found = moved.invert(columns(&moved_y, 40), noise, &Silent).unwrap();
            let back = Mat::from_fn(2, 500, |i, row| {
                (found.mean()[(i, row)] - offset) / x_scales[i]
            });
            assert_close(&flat(back.as_ref()), &flat(expected.mean()), 1e-7);
            let [found, expected] =
                [&found, &expected].map(|posterior| posterior.merge(2, 1e-6, &Silent).unwrap());
            assert_close(
                &found.component_weights(&Silent).unwrap(),
                &expected.component_weights(&Silent).unwrap(),
                1e-7,
            );
        }
    }
}

#[test]
fn any_strides_give_the_same_bits() {
    let (model, y) = example(Diag, 30);
    let transposed = columns(&y, 40).transpose().to_owned();
    let [packed, strided] = [columns(&y, 40), transposed.transpose()]
        .map(|y| model.invert(y, Noise::None, &Silent).unwrap());
    assert_eq!(packed.mean(), strided.mean());
    assert_eq!(
        packed.quantiles(&[0.2], &Silent),
        strided.quantiles(&[0.2], &Silent)
    );
}

#[test]
fn errors_name_their_cause() {
    let (model, mut y) = example(Diag, 300);
    let refusal = |y: &[f64], bands, noise| {
        model
            .invert(columns(y, bands), noise, &Silent)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        refusal(&y, 20, Noise::None),
        "expected 40 values in each observation, found 20"
    );
    assert!(refusal(&y, 40, Noise::Uniform(-1.0)).ends_with("but is -1.0"));
    assert!(refusal(&y, 40, Noise::PerBand(&[-1.0; 40])).contains("-1.0 in column 0"));
    assert!(refusal(&y, 40, Noise::PerBand(&[1.0; 3])).contains("found 3"));
    let mut sds = vec![0.1; y.len()];
    assert!(
        refusal(&y, 40, Noise::PerObservation(columns(&[0.1; 80], 40)))
            .contains("300 rows of noise")
    );
    sds[290 * 40 + 3] = -0.1;
    let noise = Noise::PerObservation(columns(&sds, 40));
    assert!(refusal(&y, 40, noise).contains("-0.1 in row 290, column 3"));
    y[290 * 40 + 3] = f64::NAN;
    let posterior = model
        .invert(columns(&y, 40), noise, &Silent)
        .expect("noise at a missing band is ignored");

    assert!(posterior.quantiles(&[1.5], &Silent).is_err());
    assert!(
        posterior.merge(0, 0.0, &Silent).is_err() && posterior.merge(2, f64::NAN, &Silent).is_err()
    );
    assert!(
        posterior
            .sample(1 << 50, 0, 0, &Silent)
            .unwrap_err()
            .to_string()
            .contains("memory")
    );
    let forward = |x: [f64; 2]| {
        model
            .forward(columns(&x, 2), Noise::None)
            .and_then(|prediction| prediction.mean(&Silent))
            .unwrap_err()
            .to_string()
    };
    assert!(forward([0.0, f64::NAN]).contains("row 0, column 1"));
    assert!(forward([1e300, 0.0]).contains("too far"));
}

/// Without noise, all that Σ holds is curvature, whose tails are far heavier than Gaussian.
#[test]
fn fresh_points_of_a_curved_model_are_seldom_outside() {
    let mut rng = stream(8, 0);
    let x = Mat::from_fn(3, 16_000, |_, _| rng.random::<f64>());
    let mut y = Mat::from_fn(30, 16_000, |band, n| {
        let angle = band as f64 / 10.0;
        x[(0, n)].sqrt() * (angle + 2.0 * x[(1, n)]).cos() + 1.0 / (0.3 + angle * x[(2, n)])
    });
    let settings = FitSettings {
        n_components: Some(15),
        ..FitSettings::default()
    };
    let model = settings
        .fit(x.subcols(0, 6000), y.subcols(0, 6000), &Silent)
        .unwrap()
        .model;
    y.col_as_slice_mut(6000)
        .iter_mut()
        .for_each(|value| *value *= 10.0);
    let posterior = model
        .invert(y.subcols(6000, 10_000), Noise::None, &Silent)
        .unwrap();
    assert_eq!(posterior.status()[0], Status::Outside);
    let marked = posterior.status()[1..]
        .iter()
        .filter(|status| **status != Status::Ok)
        .count();
    assert!(marked < 10, "{marked} of 9,999 are marked");
}

#[test]
fn one_component_from_twenty_rows_can_be_drawn_from() {
    let (x, y) = simulate(&random_model([1, 2, 0, 5], [Full, Diag], 0.1), 20);
    let settings = FitSettings {
        n_components: Some(1),
        ..FitSettings::default()
    };
    let model = settings
        .fit(columns(&x, 2), columns(&y, 5), &Silent)
        .unwrap()
        .model;
    let posterior = model
        .invert(columns(&y[..5], 5), Noise::None, &Silent)
        .unwrap();
    let draws = posterior.sample(2000, 0, 0, &Silent).unwrap();
    let mean = draws.iter().step_by(2).sum::<f64>() / 2000.0;
    assert!((mean - posterior.mean()[(0, 0)]).abs() < 0.1 * posterior.sd()[(0, 0)]);
    assert_ne!(draws[0], draws[2]);
}
