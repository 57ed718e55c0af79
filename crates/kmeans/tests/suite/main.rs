//! The searches against plain loops, and the clustering against its definition.

mod clustering;
mod searches;

use faer::{Mat, MatRef};
use rand::RngExt;

fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = run_control::stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

fn squared_distances(centres: MatRef<f64>, point: &[f64]) -> Vec<f64> {
    let distance =
        |centre: faer::ColRef<f64>| centre.iter().zip(point).map(|(a, b)| (a - b).powi(2)).sum();
    centres.col_iter().map(distance).collect()
}

/// The first of the smallest values, with its index.
fn least(values: &[f64]) -> (usize, f64) {
    values
        .iter()
        .copied()
        .enumerate()
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .unwrap()
}

/// The same points made awkward for single precision, in several ways.
fn awkward(points: &Mat<f64>) -> Vec<Mat<f64>> {
    let maps: [fn(f64, usize) -> f64; 7] = [
        |x, _| x,
        |x, _| x + 1e6,
        |x, _| x * 1e-60,
        |x, _| x * 1e60,
        |x, _| (x * 6.0).floor(),
        |x, j| x * 1e-7 + (j % 3) as f64,
        |x, j| if j % 97 == 5 { x * 1e30 } else { x },
    ];
    let mapped = |map: fn(f64, usize) -> f64| {
        Mat::from_fn(points.nrows(), points.ncols(), |i, j| {
            map(points[(i, j)], j)
        })
    };
    maps.map(mapped).into()
}
