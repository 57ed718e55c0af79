//! Seeded inputs.

use faer::Mat;
use rand::RngExt;

/// `count` points of the unit cube, one per column.
pub fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = run_control::stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}
