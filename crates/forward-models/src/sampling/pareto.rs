//! The tail index of importance weights (Vehtari et al., Pareto smoothed importance sampling).

use vecmath::{LANES, Simd, Vector, ln, order, with_simd};

const LEAST_TAIL: usize = 5;
/// Stands for the shape of weights that span too many decades to be fitted.
const OVERFLOWING_SHAPE: f64 = 10.0;

/// The shape of a generalised Pareto law fitted to the largest weights. `None` when they are too
/// few or equal, and so show no tail.
pub(super) fn pareto_k(weights: &[f64]) -> Option<f64> {
    let count = weights.len();
    let tail = (count / 5).min((3.0 * (count as f64).sqrt()) as usize);
    if tail < LEAST_TAIL {
        return None;
    }
    let mut ranked = weights.to_vec();
    let cutoff = order::select(&mut ranked, count - tail - 1);
    let largest = &ranked[count - tail..];
    let beyond_rounding = |&excess: &f64| excess > 1e-9 * cutoff;
    let mut excesses: Vec<f64> = largest.iter().map(|weight| weight - cutoff).collect();
    excesses.retain(beyond_rounding);
    (excesses.len() >= LEAST_TAIL)
        .then(|| fit_shape(&mut excesses))
        .map(|shape| {
            if shape.is_finite() {
                shape
            } else {
                OVERFLOWING_SHAPE
            }
        })
}

/// Zhang and Stephens' posterior mean, drawn a little towards ½, for positive values.
fn fit_shape(values: &mut [f64]) -> f64 {
    let count = values.len() as f64;
    let quartile = order::select(values, (count / 4.0 + 0.5) as usize - 1);
    let largest = values.iter().copied().fold(0.0, f64::max);
    // One logarithm serves several values.
    let shape_at = |theta: f64| {
        with_simd!(|simd| {
            let mut sum = simd.zero();
            for block in values.chunks(4 * LANES) {
                let mut product = simd.splat(1.0);
                for chunk in block.chunks(LANES) {
                    product *= simd.load_partial(chunk, 0.0) * -theta + 1.0;
                }
                sum += ln(simd, product);
            }
            sum.sum() / count
        })
    };
    let grid = 30 + count.sqrt() as usize;
    let theta = |i: usize| {
        let spread = 1.0 - (grid as f64 / (i as f64 + 0.5)).sqrt();
        1.0 / largest + spread / (3.0 * quartile)
    };
    let thetas: Vec<f64> = (0..grid).map(theta).collect();
    let log_likelihood = |&theta: &f64| {
        let shape = shape_at(theta);
        (count * ((-theta / shape).ln() - shape - 1.0)).max(f64::NEG_INFINITY)
    };
    let mut support: Vec<f64> = thetas.iter().map(log_likelihood).collect();
    vecmath::softmax_in_place(&mut support);
    (count * shape_at(vecmath::dot(&support, &thetas)) + 5.0) / (count + 10.0)
}
