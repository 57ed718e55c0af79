//! Each selector against a plain statement of it, and on inputs that break similar libraries.

mod grid;
mod means;
mod oips;
mod seq_dpp;
mod states;

use inducing_online::faer::{Mat, MatRef};
use inducing_online::kernels::{AnyKernel, Kernel, SqExponential};
use inducing_online::run_control::stream;
use inducing_online::{OnlineSelector, OnlineState};
use rand::RngExt;

fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

fn gaussian(lengthscale: f64) -> AnyKernel {
    SqExponential.with_lengthscale(lengthscale).unwrap().into()
}

fn in_batches<S: OnlineSelector>(selector: &S, points: MatRef<f64>, size: usize) -> S::State {
    let mut state = selector.start(points.subcols(0, 0), 0).unwrap();
    for first in (0..points.ncols()).step_by(size) {
        let batch = points.subcols(first, size.min(points.ncols() - first));
        state.update(batch).unwrap();
    }
    state
}

/// A kernel that tells nothing but its values, so that no fast path applies.
#[derive(Clone)]
struct Opaque(AnyKernel);

impl Kernel for Opaque {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0.value(a, b)
    }
}
