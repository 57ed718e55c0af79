//! Choosing among weighted points.

use rand::RngExt;
use run_control::Stream;
use vecmath::{LANES, Simd, Vector, exp, ln, with_simd};

/// ln(eᵃ + eᵇ).
#[inline(always)]
pub(crate) fn log_add<S: Simd>(simd: S, a: S::F64, b: S::F64) -> S::F64 {
    let gap = (a - b).abs();
    // The gap between two infinities is NaN, and takes the cap too.
    let gap = gap.keep(gap.lt(simd.splat(40.0)), simd.splat(40.0));
    a.max(b) + ln(simd, exp(simd, -gap) + 1.0)
}

/// (Σ w)² / Σ w², or 0 when nothing has weight.
pub(crate) fn effective_size(weights: &[f64]) -> f64 {
    let (total, squares) = with_simd!(|simd| {
        let (mut total, mut squares) = (simd.zero(), simd.zero());
        for weights in weights.chunks(LANES) {
            let weights = simd.load_partial(weights, 0.0);
            total += weights;
            squares = weights.mul_add(weights, squares);
        }
        (total.sum(), squares.sum())
    });
    if squares > 0.0 {
        total * total / squares
    } else {
        0.0
    }
}

/// `count` positions by systematic resampling, from weights that sum to 1.
pub(crate) fn resample(weights: &[f64], count: usize, rng: &mut Stream) -> Vec<usize> {
    let mut chosen = Vec::with_capacity(count);
    let mut reached = rng.random::<f64>();
    for (index, weight) in weights.iter().enumerate() {
        reached += weight * count as f64;
        chosen.resize((reached as usize).min(count), index);
    }
    chosen.resize(count, chosen.last().copied().unwrap_or(0));
    chosen
}

/// At most `count` distinct positions, and weights that leave every average unbiased.
///
/// Heavy points are kept as they are, and light ones are resampled up to a common weight
/// (Fearnhead and Clifford's scheme).
pub(crate) fn thin(weights: &[f64], count: usize, rng: &mut Stream) -> (Vec<usize>, Vec<f64>) {
    let total: f64 = weights.iter().sum();
    let mut threshold = total / count as f64;
    // Each pass lowers the threshold towards the one that keeps exactly `count`.
    for _ in 0..4 {
        let (mut heavy, mut light) = (0, 0.0);
        for &weight in weights {
            heavy += usize::from(weight > threshold);
            light += if weight > threshold { 0.0 } else { weight };
        }
        threshold = (light / count.saturating_sub(heavy).max(1) as f64).max(1e-12 * total);
    }
    let (mut kept, mut kept_weights) = (vec![0; weights.len()], vec![0.0; weights.len()]);
    let (mut len, mut owed) = (0, rng.random::<f64>());
    for (index, &weight) in weights.iter().enumerate() {
        (kept[len], kept_weights[len]) = (index, weight.max(threshold));
        owed += (weight / threshold).min(1.0);
        len = (owed as usize).min(len + 1);
    }
    kept.truncate(len.min(count));
    kept_weights.truncate(len.min(count));
    (kept, kept_weights)
}
