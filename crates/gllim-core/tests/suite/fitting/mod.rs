//! Fitting, and the data that its tests share.

mod choices;
mod family;
mod hard_inputs;
mod oracle;
mod starts;
mod steps;
mod streaming;

use gllim_core::faer::{Mat, MatRef};
use gllim_core::run_control::{Silent, stream};
use gllim_core::{CovarianceKind, EmSettings, Fit, FitReport, FitSettings, Gllim, RepairKind};
use rand::RngExt;
use rand_distr::StandardNormal;

#[derive(Clone)]
struct Data {
    x: Mat<f64>,
    y: Mat<f64>,
}

impl Data {
    /// Smooth curves of `observed` uniform parameters. Models of one shape share their curves.
    fn curves(samples: usize, observed: usize, bands: usize, noise: f64, seed: u64) -> Self {
        let mut rng = stream(seed, 0);
        let x = Mat::from_fn(observed, samples, |_, _| rng.random::<f64>());
        let y = Mat::from_fn(bands, samples, |band, n| {
            let place = (band + 1) as f64 / bands as f64;
            let phase = |l: usize| x[(l, n)] * (2.0 + (7.0 * place * (l + 1) as f64).cos());
            let signal = ((0..observed).map(phase).sum::<f64>() + 3.0 * place).sin();
            signal + noise * rng.sample::<f64, _>(StandardNormal)
        });
        Self { x, y }
    }

    fn views(&self) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        (self.x.as_ref(), self.y.as_ref())
    }

    fn fit(&self, settings: &FitSettings) -> Fit {
        let (x, y) = self.views();
        settings.fit(x, y, &Silent).unwrap()
    }

    fn resume(&self, model: &Gllim, max_iter: usize) -> Fit {
        let (x, y) = self.views();
        model.resume(x, y, &iterations(max_iter), &Silent).unwrap()
    }

    fn mean_log_likelihood(&self, model: &Gllim) -> f64 {
        let (x, y) = self.views();
        model.log_likelihood(x, y).unwrap().iter().sum::<f64>() / x.ncols() as f64
    }
}

fn iterations(max_iter: usize) -> EmSettings {
    EmSettings {
        max_iter,
        tol: 0.0,
        ..EmSettings::default()
    }
}

fn settings(components: usize, hidden: usize, max_iter: usize) -> FitSettings {
    FitSettings {
        n_components: Some(components),
        n_hidden: Some(hidden),
        em: iterations(max_iter),
        ..FitSettings::default()
    }
}

fn all_pairs() -> impl Iterator<Item = (CovarianceKind, CovarianceKind)> {
    let with = |gamma| CovarianceKind::ALL.map(|sigma| (gamma, sigma));
    CovarianceKind::ALL.into_iter().flat_map(with)
}

/// Equal to `tolerance`, relative to the largest of the expected values.
#[track_caller]
fn assert_close(what: &str, found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let size = expected
        .iter()
        .fold(0.0, |size, value| value.abs().max(size));
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * size;
        assert!(close, "{what}[{i}] is {found}, not {expected}");
    }
}

#[track_caller]
fn assert_same_model(found: &Gllim, expected: &Gllim, tolerance: f64) {
    let (found, expected) = (found.parameters(), expected.parameters());
    assert_close("Pi", &found.pi, &expected.pi, tolerance);
    assert_close("A", &found.a, &expected.a, tolerance);
    assert_close("B", &found.b, &expected.b, tolerance);
    assert_close("C", &found.c, &expected.c, tolerance);
    assert_close("Gamma", &found.gamma, &expected.gamma, tolerance);
    assert_close("Sigma", &found.sigma, &expected.sigma, tolerance);
}

#[track_caller]
fn assert_never_falls(report: &FitReport) {
    let mut last = report.initial_log_likelihood;
    for (i, &now) in report.history.iter().enumerate() {
        let mut repairs = report.repairs.iter();
        let reseeded = repairs.any(|r| (r.iteration, r.kind) == (i + 1, RepairKind::Reseeded));
        let rose = now >= last - 1e-9 * last.abs().max(1.0);
        assert!(rose || reseeded, "iteration {i} fell from {last} to {now}");
        last = now;
    }
}
