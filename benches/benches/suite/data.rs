//! Seeded inputs.

use faer::Mat;
use rand::RngExt;

/// `count` points of the unit cube, one per column.
pub fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = run_control::stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

/// The number of values in each of the [`curves`].
pub const BANDS: usize = 71;

/// Smooth curves of six parameters, with noise of this range.
pub fn curves(count: usize, noise: f64, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let (x, errors) = (uniform(6, count, seed), uniform(BANDS, count, seed + 1));
    let y = Mat::from_fn(BANDS, count, |band, n| {
        let wave = |j: usize| ((j + 1) as f64 * band as f64 / 30.0 + 2.0 * x[(j, n)]).sin();
        (0..6).map(wave).sum::<f64>() + noise * errors[(band, n)]
    });
    (x, y)
}
