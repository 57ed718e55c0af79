//! The selectors and measures against dense formulas, enumeration and reference values.

mod cover_tree;
mod dense;
mod every_selector;
mod laws;
mod pivots;
mod reference;
mod regression;

use faer::Mat;
use inducing_offline::{Problem, Selector};
use kernels::{Kernel, SqExponential};
use rand::RngExt;

fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = run_control::stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

fn line(values: &[f64]) -> Mat<f64> {
    Mat::from_fn(1, values.len(), |_, j| values[j])
}

fn gaussian(lengthscale: f64) -> impl Kernel {
    SqExponential.with_lengthscale(lengthscale).unwrap()
}

fn indices(selector: &dyn Selector, problem: &Problem) -> Vec<usize> {
    selector.select(problem).unwrap().indices.unwrap()
}

fn wavy(points: &Mat<f64>) -> Vec<f64> {
    let target = |j| (5.0 * points[(0, j)]).sin() + 0.3 * (j as f64 * 12.9898).sin();
    (0..points.ncols()).map(target).collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not {expected}"
    );
}

/// A kernel that gives single values alone, and whose variance differs from point to point.
struct Brownian;

impl Kernel for Brownian {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a.min(*b)).product()
    }
}
