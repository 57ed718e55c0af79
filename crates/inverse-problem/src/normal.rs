//! The standard normal distribution function Φ and its inverse, on many values at once.

use std::f64::consts::{LN_2, SQRT_2};
use std::sync::LazyLock;

use statrs::function::erf::erfc_inv;
use vecmath::{Simd, Vector, ln};

use crate::lanes::map_lanes;
use crate::series::Series;

/// Φ(−z) underflows soon after this.
const LAST_SCORE: f64 = 37.0;

/// −Φ⁻¹(p) / (s − s₀), in 1 / √s, where s = √(−2 ln p) is s₀ at p = ½.
static QUANTILE: LazyLock<Series<26>> = LazyLock::new(|| {
    let median = (2.0 * LN_2).sqrt();
    Series::fit([LAST_SCORE, median].map(|s| 1.0 / s.sqrt()), |v| {
        let s = 1.0 / (v * v);
        -quantile((-0.5 * s * s).exp()) / (s - median)
    })
});

/// Φ(z).
pub fn cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / SQRT_2)
}

/// Φ⁻¹(p).
pub fn quantile(p: f64) -> f64 {
    -SQRT_2 * erfc_inv(2.0 * p)
}

/// The score with these probabilities below and above it, from whichever has more digits.
pub(crate) fn score_of_tails(below: f64, above: f64) -> f64 {
    if below < above {
        quantile(below)
    } else {
        -quantile(above)
    }
}

/// Replaces each z by Φ(z).
pub fn scores_to_unit(values: &mut [f64]) {
    map_lanes!(values, |simd, z| vecmath::normal::cdf(simd, z));
}

/// Replaces each u by Φ⁻¹(u), which is infinite at 0 and 1, and NaN beyond them.
pub fn unit_to_scores(values: &mut [f64]) {
    let (series, median) = (&*QUANTILE, (2.0 * LN_2).sqrt());
    map_lanes!(values, |simd, u| {
        let lower = u.lt(simd.splat(0.5));
        let s = (ln(simd, u.keep(lower, -u + 1.0)) * -2.0).sqrt();
        let size = (s - median) * series.at(simd, simd.splat(1.0) / s.sqrt());
        (-size).keep(lower, size)
    });
}
