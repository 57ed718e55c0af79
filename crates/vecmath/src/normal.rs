//! The standard normal distribution, lane by lane.

use crate::{Simd, Vector, exp};

/// The Chebyshev series of (z + 5) exp(z²/2) Q(z) in t = (z − 5) / (z + 5), for the upper tail Q
/// and z ≥ 0, as powers of t, the highest first. `tests/series.py` prints it.
const TAIL_SERIES: [f64; 22] = [
    5.392100173719371e-10,
    4.947336669721597e-9,
    -5.2025032250268085e-9,
    -5.711796434984854e-8,
    3.6240290289174393e-8,
    4.196236622315215e-7,
    -3.3160315902947177e-7,
    -2.757305876450245e-6,
    3.978326243548211e-6,
    1.6674640405053948e-5,
    -4.976197383820404e-5,
    -5.9373446030001774e-5,
    0.0005448988931801902,
    -0.0007978698884942293,
    -0.0029933767497392827,
    0.02079506686107183,
    -0.06911863870764244,
    0.16502036616646917,
    -0.3135331566712685,
    0.4953056159700742,
    -0.665382502890057,
    0.7691930497500625,
];
const TAIL_SERIES_CENTRE: f64 = 5.0;

/// exp(z²/2) Q(z) for finite z ≥ 0, where Q is the upper tail. It never underflows.
#[inline(always)]
pub fn scaled_tail<S: Simd>(simd: S, z: S::F64) -> S::F64 {
    let scale = simd.splat(1.0) / (z + TAIL_SERIES_CENTRE);
    let t = (z - TAIL_SERIES_CENTRE) * scale;
    let (mut odd, mut even) = (simd.zero(), simd.zero());
    for [high, low] in TAIL_SERIES.as_chunks().0 {
        odd = odd.mul_add(t * t, simd.splat(*high));
        even = even.mul_add(t * t, simd.splat(*low));
    }
    odd.mul_add(t, even) * scale
}

/// Φ(z), with a small relative error far into the lower tail. NaN stays NaN.
#[inline(always)]
pub fn cdf<S: Simd>(simd: S, z: S::F64) -> S::F64 {
    let size = z.abs().min(simd.splat(1e150));
    let tail = scaled_tail(simd, size) * exp(simd, z * z * -0.5);
    tail.keep(z.lt(simd.zero()), simd.splat(1.0) - tail)
}
