//! Exact laws from determinants, and tests of frequencies against them.

use dpp::faer::{Mat, MatRef};
use dpp::kernels::{Kernel, matrix};
use dpp::run_control::stream;
use rand::RngExt;

pub fn uniform(dimension: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dimension, count, |_, _| rng.random())
}

/// By Gaussian elimination.
pub fn determinant(k: MatRef<f64>, subset: &[usize]) -> f64 {
    let size = subset.len();
    let mut a = Mat::from_fn(size, size, |i, j| k[(subset[i], subset[j])]);
    let mut product = 1.0;
    for p in 0..size {
        if a[(p, p)] <= 1e-13 * k[(subset[p], subset[p])] {
            return 0.0;
        }
        product *= a[(p, p)];
        for i in p + 1..size {
            for j in p + 1..size {
                a[(i, j)] -= a[(i, p)] * a[(p, j)] / a[(p, p)];
            }
        }
    }
    product
}

pub fn bits(subset: &[usize]) -> usize {
    subset.iter().map(|i| 1 << i).sum()
}

/// det K_(S ∪ Z) for each subset S of the first `count` points, by its bits. Z is the other points.
pub fn weights(kernel: &dyn Kernel, points: MatRef<f64>, count: usize) -> Vec<f64> {
    let k = matrix(kernel, points, points).unwrap();
    let members = |bits: usize| (0..k.nrows()).filter(move |&i| i >= count || bits >> i & 1 == 1);
    let weight = |bits| determinant(k.as_ref(), &Vec::from_iter(members(bits)));
    (0..1 << count).map(weight).collect()
}

/// The weights of the subsets whose size passes `keep`, and zero for the rest.
pub fn restricted(weights: &[f64], keep: impl Fn(usize) -> bool) -> Vec<f64> {
    let kept = |bits: usize| f64::from(keep(bits.count_ones() as usize));
    (0..weights.len())
        .map(|bits| weights[bits] * kept(bits))
        .collect()
}

/// Pearson's test of `outcome(seed)` against probabilities in proportion to `weights`.
#[track_caller]
pub fn assert_law(weights: &[f64], draws: u64, outcome: impl Fn(u64) -> usize) {
    let mut counts = vec![0.0; weights.len()];
    (0..draws).for_each(|seed| counts[outcome(seed)] += 1.0);
    let total: f64 = weights.iter().sum();
    let (mut cells, mut rare) = (Vec::new(), (0.0, 0.0));
    for (count, weight) in counts.into_iter().zip(weights) {
        let expected = draws as f64 * weight / total;
        assert!(
            expected > 0.0 || count == 0.0,
            "an impossible outcome was drawn"
        );
        if expected < 5.0 {
            rare = (rare.0 + count, rare.1 + expected);
        } else {
            cells.push((count, expected));
        }
    }
    assert!(
        (rare.0 - rare.1).abs() <= 2.0 + 4.0 * rare.1.sqrt(),
        "rare outcomes: {rare:?}"
    );
    let statistic: f64 = cells.iter().map(|(n, e)| (n - e).powi(2) / e).sum();
    // Wilson and Hilferty's normal approximation.
    let freedom = cells.len() as f64;
    let variance = 2.0 / (9.0 * freedom);
    let z = ((statistic / freedom).cbrt() - 1.0 + variance) / variance.sqrt();
    assert!(z < 3.5, "chi-squared is {statistic} on {freedom} cells");
}
