//! The likelihood and single steps, against the reference values and the textbook.

use gllim_core::faer::MatRef;
use gllim_core::{CovarianceKind, FitSettings, Gllim, VarianceFloor};

use super::*;
use crate::reference_data::{cases, model, numbers};

/// The loadings are only defined up to a rotation, which the joint mixture does not see.
#[track_caller]
fn assert_same_density(found: &Gllim, expected: &Gllim, tolerance: f64) {
    let whole = |model: &Gllim| Gllim::from_joint(&model.to_joint().unwrap(), model.n_observed());
    assert_same_model(&whole(found).unwrap(), &whole(expected).unwrap(), tolerance);
    let sigma = |model: &Gllim| model.parameters().sigma;
    assert_close("Sigma", &sigma(found), &sigma(expected), tolerance);
}

#[test]
fn the_reference_likelihoods_and_steps_match() {
    for case in cases() {
        let (start, after) = (
            model(&case, "parameters"),
            model(&case, "after_one_em_step"),
        );
        let [x, y] = [("x", start.n_observed()), ("y", start.n_bands())].map(|(name, width)| {
            let values = numbers(&case[name]);
            MatRef::from_column_major_slice(&values, width, values.len() / width).to_owned()
        });
        let (data, expected) = (Data { x, y }, numbers(&case["mean_log_likelihood"]));
        assert_close(
            "likelihood",
            &[data.mean_log_likelihood(&start)],
            &expected,
            1e-10,
        );

        let floor = VarianceFloor::Absolute(case["floor"].as_f64().unwrap());
        let (em, (x, y)) = (
            EmSettings {
                floor,
                ..iterations(1)
            },
            data.views(),
        );
        let stepped = start.resume(x, y, &em, &Silent).unwrap();
        assert_close(
            "start",
            &[stepped.report.initial_log_likelihood],
            &expected,
            1e-10,
        );
        if start.n_hidden() == 0 {
            assert_same_model(&stepped.model, &after, 1e-9);
        } else {
            let (found, plain) = (
                stepped.report.log_likelihood(),
                data.mean_log_likelihood(&after),
            );
            assert!(found >= plain, "{found} is below {plain}");
        }
    }
}

#[track_caller]
fn assert_matches_the_textbook(data: &Data, settings: &FitSettings) {
    let (start, (x, y)) = (data.fit(settings).model, data.views());
    let each = start.log_likelihood(x, y).unwrap();
    assert_close("likelihood", &each, &oracle::expect(&start, data).0, 1e-10);
    let stepped = data.resume(&start, 1);
    assert_eq!(stepped.report.repairs, []);
    assert_same_density(&stepped.model, &oracle::step(&start, data), 1e-8);
}

#[test]
fn every_covariance_pair_steps_as_the_textbook_does() {
    let data = Data::curves(900, 2, 7, 0.02, 1);
    for (gamma, sigma) in all_pairs() {
        for hidden in [0, 2, 7] {
            assert_matches_the_textbook(
                &data,
                &FitSettings {
                    gamma,
                    sigma,
                    ..settings(5, hidden, 2)
                },
            );
        }
    }
}

/// Little noise selects the pruned kernel, and K ≤ 2 the plain list. Much noise selects the blocked
/// one.
#[test]
fn every_kernel_steps_as_the_textbook_does_on_ragged_shapes() {
    let shapes = [
        (1, 1, 0, 3),
        (1, 2, 1, 17),
        (3, 12, 0, 20),
        (4, 37, 0, 6),
        (2, 29, 3, 16),
        (4, 23, 5, 7),
        (5, 40, 11, 4),
        (9, 15, 1, 2),
        (17, 9, 4, 1),
    ];
    for (observed, bands, hidden, components) in shapes {
        for noise in [2e-3, 3.0] {
            let data = Data::curves(2501, observed, bands, noise, 2);
            assert_matches_the_textbook(&data, &settings(components, hidden, 1));
        }
    }
}

#[test]
fn skipping_is_exact_for_samples_far_from_the_model() {
    let model = Data::curves(3000, 2, 20, 1e-4, 3)
        .fit(&settings(25, 2, 5))
        .model;
    let mut data = Data::curves(700, 2, 20, 1e-4, 4);
    for (n, power) in (0..700).step_by(23).zip(-6..) {
        data.y[(n % 20, n)] += 5f64.powi(power);
        data.x[(1, n + 1)] -= 30f64.powi(power);
    }
    let found = model
        .log_likelihood(data.x.as_ref(), data.y.as_ref())
        .unwrap();
    for (found, expected) in found.iter().zip(oracle::expect(&model, &data).0) {
        assert!(
            (found - expected).abs() < 1e-7 * expected.abs().max(100.0),
            "{found} {expected}"
        );
    }
}

#[test]
fn the_likelihood_never_falls() {
    for (samples, noise) in [(1500, 1e-2), (120, 1e-2), (600, 1.0)] {
        let data = Data::curves(samples, 2, 6, noise, 5);
        for (gamma, sigma) in all_pairs() {
            for hidden in [0, 1, 6] {
                let report = data
                    .fit(&FitSettings {
                        gamma,
                        sigma,
                        ..settings(12, hidden, 15)
                    })
                    .report;
                assert_never_falls(&report);
                assert!(report.log_likelihood() > report.initial_log_likelihood);
            }
        }
    }
}

#[test]
fn the_joint_mixture_has_the_same_density_and_converts_back() {
    let data = Data::curves(500, 2, 5, 0.05, 6);
    let (x, y) = data.views();
    let model = data.fit(&settings(3, 2, 5)).model;
    let (joint, expected) = (model.to_joint().unwrap(), oracle::expect(&model, &data).0);
    assert_close(
        "joint",
        &joint.density().log_density(&[x, y]).unwrap(),
        &expected,
        1e-11,
    );
    let back = Gllim::from_joint(&joint, 2).unwrap();
    assert_eq!(
        (back.sigma_structure(), back.n_hidden()),
        (CovarianceKind::Full, 0)
    );
    assert_close("back", &oracle::expect(&back, &data).0, &expected, 1e-11);
    assert!(Gllim::from_joint(&joint, 7).is_err());
}
