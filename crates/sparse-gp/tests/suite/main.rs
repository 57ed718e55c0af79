//! The regression against dense formulas.

mod fitting;
mod formulas;
mod gradients;

use rand::RngExt;
use sparse_gp::faer::Mat;
use sparse_gp::run_control::stream;

fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

/// Two smooth outputs of the first two inputs, with uniform noise of these standard deviations.
fn waves(x: &Mat<f64>, sds: [f64; 2], seed: u64) -> Mat<f64> {
    let noise = uniform(2, x.ncols(), 100 + seed);
    Mat::from_fn(2, x.ncols(), |i, j| {
        let smooth = [
            (5.0 * x[(0, j)]).sin() * x[(1, j)] + 3.0,
            (3.0 * (x[(0, j)] + x[(1, j)])).cos(),
        ];
        smooth[i] + sds[i] * 12f64.sqrt() * (noise[(i, j)] - 0.5)
    })
}

fn largest_gap(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    (a - b).norm_max()
}
