//! Gaussian densities with another covariance in each lane.

use std::f64::consts::{LN_2, TAU};

use vecmath::{LANES, Simd, Vector, ln};

use super::Lanes;

/// ln N(r; 0, V), by symmetric elimination in `rows`.
///
/// They hold V's lower triangle row by row, then r, and then room for `dim + 1` more.
#[inline(always)]
pub fn log_normal<S: Simd>(simd: S, rows: &mut [Lanes], dim: usize) -> S::F64 {
    let (lower, inverse_pivots) = rows.split_at_mut((dim + 1) * (dim + 2) / 2);
    lower[lower.len() - 1] = [0.0; LANES];
    let (mut product, mut exponents, mut explained) = (simd.splat(1.0), simd.zero(), simd.zero());
    for i in 0..=dim {
        let (earlier, row) = lower.split_at_mut(i * (i + 1) / 2);
        for j in 0..i {
            let mut entry = simd.vector(row[j]);
            for (scaled, factor) in row[..j].iter().zip(&earlier[j * (j + 1) / 2..]) {
                entry = simd
                    .vector(*scaled)
                    .neg_mul_add(simd.vector(*factor), entry);
            }
            row[j] = entry.to_array();
        }
        explained = simd.zero();
        for (entry, inverse_pivot) in row[..i].iter_mut().zip(&*inverse_pivots) {
            let factor = simd.vector(*entry) * simd.vector(*inverse_pivot);
            explained = factor.mul_add(simd.vector(*entry), explained);
            *entry = factor.to_array();
        }
        if i < dim {
            // Each pivot is kept above its rounding.
            let variance = simd.vector(row[i]);
            let pivot = (variance - explained).max(variance * f64::EPSILON);
            inverse_pivots[i] = (simd.splat(1.0) / pivot).to_array();
            let (mantissa, exponent) = simd.split(product * pivot);
            (product, exponents) = (mantissa, exponents + exponent);
        }
    }
    (explained + exponents * LN_2 + ln(simd, product) + dim as f64 * TAU.ln()) * -0.5
}
