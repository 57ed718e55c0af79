//! Inputs that break similar libraries.

use gllim_core::faer::mat;
use gllim_core::run_control::{Cancelled, Progress};
use gllim_core::{Covariance, Error, Noise, Posterior, VarianceFloor};

use super::*;

fn invert(model: &Gllim, data: &Data) -> Posterior {
    model.invert(data.y.as_ref(), Noise::None, &Silent).unwrap()
}

fn message(data: &Data, settings: &FitSettings) -> String {
    let (x, y) = data.views();
    settings.fit(x, y, &Silent).unwrap_err().to_string()
}

#[test]
fn two_distant_points_get_the_absolute_floor() {
    let data = Data {
        x: mat![[9999.0, 0.0]],
        y: mat![[9999.0, 0.0]],
    };
    let mut settings = settings(2, 0, 10);
    (settings.gamma, settings.sigma) = (CovarianceKind::Iso, CovarianceKind::Iso);
    settings.em.floor = VarianceFloor::Absolute(0.1);
    let found = data.fit(&settings).model.parameters();
    assert_eq!((found.gamma, found.sigma), (vec![0.1; 2], vec![0.1; 2]));
}

#[test]
fn ten_copies_of_one_point_take_their_share() {
    let mut rng = stream(0, 0);
    let mut draw = |_, n| {
        if n < 100 {
            rng.sample(StandardNormal)
        } else {
            10.0
        }
    };
    let data = Data {
        x: Mat::from_fn(1, 110, &mut draw),
        y: Mat::from_fn(2, 110, &mut draw),
    };
    for (gamma, sigma) in all_pairs() {
        let fit = data.fit(&FitSettings {
            gamma,
            sigma,
            ..settings(2, 0, 20)
        });
        let mut weights = fit.model.parameters().pi;
        weights.sort_by(f64::total_cmp);
        assert_close("Pi", &weights, &[1.0 / 11.0, 10.0 / 11.0], 1e-6);
    }
}

#[test]
fn one_component_is_least_squares() {
    let data = Data::curves(20, 1, 3, 0.1, 1);
    let model = data
        .fit(&FitSettings {
            n_components: Some(1),
            ..FitSettings::default()
        })
        .model;
    let mean = |of: &dyn Fn(usize) -> f64| (0..20).map(of).sum::<f64>() / 20.0;
    let centre = mean(&|n| data.x[(0, n)]);
    for band in 0..3 {
        let slope = mean(&|n| (data.x[(0, n)] - centre) * data.y[(band, n)])
            / mean(&|n| (data.x[(0, n)] - centre).powi(2));
        let (found, level) = (&model.components()[0], mean(&|n| data.y[(band, n)]));
        assert_close(
            "line",
            &[found.a[band], found.b[band]],
            &[slope, level - slope * centre],
            1e-12,
        );
    }
    let draws = model.to_joint().unwrap().sample(4000, &mut stream(0, 0));
    assert!((draws.row(0).iter().sum::<f64>() / 4000.0 - centre).abs() < 0.02);
}

#[test]
fn units_and_offsets_change_nothing() {
    let data = Data::curves(1500, 2, 8, 0.02, 2);
    for (gamma, sigma) in all_pairs() {
        let settings = FitSettings {
            gamma,
            sigma,
            n_hidden: None,
            ..settings(6, 0, 6)
        };
        let expected = invert(&data.fit(&settings).model, &data);
        let first_scale = if gamma == CovarianceKind::Iso {
            1e8
        } else {
            1.0
        };
        for (x_scales, y_scale, offset) in [
            ([1.0; 2], 1e-8, 0.0),
            ([first_scale, 1e8], 1.0, 0.0),
            ([1.0; 2], 1.0, 1e6),
        ] {
            let moved = Data {
                x: Mat::from_fn(2, 1500, |j, n| data.x[(j, n)] * x_scales[j] + offset),
                y: Mat::from_fn(8, 1500, |j, n| data.y[(j, n)] * y_scale + offset),
            };
            let found = invert(&moved.fit(&settings).model, &moved);
            for (j, n) in (0..3000).map(|at| (at % 2, at / 2)) {
                let gap = (found.mean()[(j, n)] - offset) / x_scales[j] - expected.mean()[(j, n)];
                assert!(
                    gap.abs() < 1e-5,
                    "{gamma} {sigma} {x_scales:?} {y_scale} {offset}: {gap}"
                );
            }
        }
    }
}

#[test]
fn constant_columns_and_duplicated_rows_change_nothing() {
    let data = Data::curves(800, 2, 6, 0.02, 3);
    let padded = Data {
        x: Mat::from_fn(3, 800, |j, n| if j < 2 { data.x[(j, n)] } else { 0.3 }),
        y: Mat::from_fn(8, 800, |j, n| {
            if j < 6 {
                data.y[(j, n)]
            } else {
                (j - 6) as f64 * 7.1
            }
        }),
    };
    for sigma in [CovarianceKind::Diag, CovarianceKind::Full] {
        let settings = FitSettings {
            sigma,
            ..settings(4, 0, 8)
        };
        let (plain, found) = (data.fit(&settings).model, padded.fit(&settings).model);
        assert_close("Pi", &found.parameters().pi, &plain.parameters().pi, 1e-7);
        let (expected, found) = (invert(&plain, &data), invert(&found, &padded));
        for n in 0..800 {
            let expected = [expected.mean()[(0, n)], expected.mean()[(1, n)], 0.3];
            assert_close(
                "mean",
                &[0, 1, 2].map(|j| found.mean()[(j, n)]),
                &expected,
                1e-6,
            );
        }
        let twice = Data {
            x: Mat::from_fn(2, 1600, |j, n| data.x[(j, n / 2)]),
            y: Mat::from_fn(6, 1600, |j, n| data.y[(j, n / 2)]),
        };
        assert_same_model(
            &twice.resume(&plain, 3).model,
            &data.resume(&plain, 3).model,
            1e-9,
        );
    }
}

#[test]
fn a_noise_free_linear_map_is_recovered() {
    let x = Data::curves(600, 2, 1, 0.0, 4).x;
    let y = Mat::from_fn(5, 600, |j, n| x[(0, n)] * j as f64 - x[(1, n)] + 2.0);
    let data = Data { x, y };
    for (gamma, sigma) in all_pairs() {
        for (n_components, n_hidden) in [(None, None), (Some(5), Some(2))] {
            let fit = data.fit(&FitSettings {
                gamma,
                sigma,
                n_components,
                n_hidden,
                ..settings(1, 0, 5)
            });
            let found = invert(&fit.model, &data);
            let [found, truth] = [found.mean(), data.x.as_ref()].map(vecmath::packed_columns);
            assert_close("x", &found, &truth, 1e-6);
        }
    }
}

#[test]
fn the_defaults_fit_a_handful_of_samples() {
    for (observed, bands) in [(1, 1), (1, 4), (3, 1), (2, 60)] {
        for samples in [1, 2, 3, 5, 10, 21, 30, 60] {
            let mut data = Data::curves(samples, observed, bands, 0.3, 5);
            for rounded in [false, true] {
                if rounded {
                    data.x = Mat::from_fn(observed, samples, |j, n| data.x[(j, n)].round());
                }
                let fit = data.fit(&FitSettings::default());
                let found = invert(&fit.model, &data);
                assert_eq!(vecmath::first_non_finite_entry(found.mean()), None);
                assert!(fit.report.log_likelihood().is_finite());
            }
        }
    }
}

#[test]
fn starved_components_are_reported_and_do_not_collapse() {
    let data = Data::curves(60, 3, 10, 0.05, 6);
    let fit = data.fit(&settings(30, 1, 20));
    assert!(
        fit.report
            .repairs
            .iter()
            .any(|repair| repair.kind == RepairKind::Regularised)
    );
    assert_never_falls(&fit.report);
    for component in fit.model.components() {
        assert!(
            component.sigma.log_det() > 10.0 * 1e-6f64.ln(),
            "{:?}",
            component.sigma
        );
    }
}

#[test]
fn a_component_far_from_every_sample_is_reseeded() {
    let data = Data::curves(500, 1, 4, 0.05, 7);
    let mut parameters = data.fit(&settings(3, 0, 3)).model.parameters();
    parameters.c[1] = 1e4;
    let fit = data.resume(&Gllim::from_parameters(&parameters).unwrap(), 10);
    let repairs: Vec<_> = fit
        .report
        .repairs
        .iter()
        .map(|r| (r.iteration, r.component, r.kind))
        .collect();
    assert_eq!(repairs, [(1, 1, RepairKind::Reseeded)]);
    assert!(
        fit.model
            .parameters()
            .pi
            .iter()
            .all(|weight| *weight > 0.05)
    );
}

#[test]
fn too_few_distinct_x_drop_components() {
    let mut data = Data::curves(90, 1, 3, 0.1, 8);
    data.x = Mat::from_fn(1, 90, |_, n| (n % 3) as f64);
    let fit = data.fit(&settings(5, 0, 3));
    assert_eq!(fit.model.n_components(), 3);
    assert!(fit.report.to_string().contains("2 components dropped"));
}

#[test]
fn bad_data_and_settings_are_named() {
    let (data, good) = (Data::curves(3000, 2, 3, 0.1, 9), settings(3, 0, 1));
    let model = data.fit(&good).model;
    for bad in [f64::NAN, f64::INFINITY] {
        let mut broken = data.clone();
        broken.y[(2, 2500)] = bad;
        let (x, y) = broken.views();
        let errors = [
            model.sums(x, y).unwrap_err(),
            model.log_likelihood(x, y).unwrap_err(),
        ];
        for found in errors
            .iter()
            .map(Error::to_string)
            .chain([message(&broken, &good)])
        {
            assert!(
                found.starts_with("y holds NaN or infinity in row 2500, column 2"),
                "{found}"
            );
        }
    }
    let changed = |change: fn(&mut FitSettings)| {
        let mut settings = good.clone();
        change(&mut settings);
        message(&data, &settings)
    };
    assert!(changed(|s| s.n_components = Some(0)).contains("n_components must be at least 1"));
    assert!(changed(|s| s.n_components = Some(usize::MAX)).contains("but there are 3000"));
    assert!(changed(|s| s.n_hidden = Some(4)).contains("n_hidden must be at most D"));
    assert!(
        changed(|s| (s.n_components, s.n_hidden) = (None, Some(usize::MAX))).contains("n_hidden")
    );
    assert!(changed(|s| s.n_init = 0).contains("n_init"));
    assert!(changed(|s| s.em.tol = f64::NAN).contains("tol"));
    assert!(changed(|s| s.em.floor = VarianceFloor::Absolute(-1.0)).contains("floor"));

    let with_y = |y| {
        message(
            &Data {
                x: data.x.clone(),
                y,
            },
            &good,
        )
    };
    assert!(with_y(Mat::zeros(3, 2999)).contains("expected 3000 samples in y"));
    assert!(with_y(Mat::zeros(0, 3000)).contains("no columns in y"));
    assert!(with_y(Mat::from_fn(1, 3000, |_, n| n as f64 * 1e200)).contains("rescale"));
    let full = FitSettings {
        sigma: CovarianceKind::Full,
        ..good.clone()
    };
    assert!(message(&Data::curves(4, 1, 40_000, 0.1, 0), &full).contains("at most 2^30"));
    assert!(message(&Data::curves(0, 2, 3, 0.1, 0), &good).contains("no samples"));
}

#[test]
fn bad_parameters_are_refused_however_they_arrive() {
    let model = Data::curves(200, 2, 3, 0.1, 10)
        .fit(&settings(2, 1, 1))
        .model;
    assert_eq!(Gllim::from_parameters(&model.parameters()).unwrap(), model);
    let changed = |change: fn(&mut gllim_core::Parameters)| {
        let mut parameters = model.parameters();
        change(&mut parameters);
        Gllim::from_parameters(&parameters).unwrap_err().to_string()
    };
    assert!(changed(|p| p.a.truncate(3)).contains("values in A"));
    assert!(changed(|p| p.pi[0] = 2.0).contains("sum of Pi"));
    assert!(changed(|p| p.b[4] = f64::NAN).contains("B of component 1"));
    assert!(changed(|p| p.sigma[0] = 0.0).contains("Sigma of component 0"));
    assert!(changed(|p| p.c[2] = 1.0).contains("hidden part"));
    assert!(changed(|p| p.gamma[8] = 2.0).contains("hidden part"));

    let mut stored = serde_json::to_value(&model).unwrap();
    stored["components"][1]["b"] = serde_json::json!([1.0]);
    assert!(serde_json::from_value::<Gllim>(stored).is_err());
}

#[test]
fn an_observer_cancels_the_fit() {
    let data = Data::curves(500, 1, 3, 0.1, 11);
    let (x, y) = data.views();
    let stop = |progress: Progress| {
        if progress.done < 2 {
            Ok(())
        } else {
            Err(Cancelled)
        }
    };
    assert!(matches!(
        settings(3, 0, 10).fit(x, y, &stop),
        Err(Error::Cancelled(_))
    ));
}
