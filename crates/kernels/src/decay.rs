//! The falling exponential that ends every built-in kernel, and takes most of a block's time.
//!
//! It is about twice as fast as [`vecmath::exp`], by working in powers of two. That adds an error
//! as large as one rounding of the argument, which a computed distance has already.

use std::f64::consts::{LN_2, LOG2_E};

use vecmath::{LANES, Simd, Vector};

/// Chebyshev fit of 2ᶠ for |f| ≤ 1/2, highest power first.
const SERIES: [f64; 12] = [
    4.4549605981865186e-10,
    7.072585949269223e-9,
    1.0178062445845774e-7,
    1.321544258792169e-6,
    1.525273382983612e-5,
    0.0001540353044173605,
    0.0013333558146416936,
    0.009618129107606888,
    0.0555041086648216,
    0.24022650695910097,
    LN_2,
    1.0,
];
/// Adding this and taking it away rounds a small value to a whole number.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// exp(−x) is zero from here on.
const VANISHES: f64 = 746.0;

/// Replaces each value by `variance` · p · exp(−`rate` · x), where `parts` gives x ≥ 0 and p.
#[inline(always)]
pub(crate) fn decay<S: Simd>(
    simd: S,
    values: &mut [f64],
    variance: f64,
    rate: f64,
    parts: impl Fn(S::F64) -> [S::F64; 2],
) {
    let mut series = SERIES;
    for coefficient in &mut series {
        *coefficient *= variance;
    }
    let mut rest = values;
    if S::REGISTERS >= 32 {
        let groups;
        (groups, rest) = rest.as_chunks_mut::<{ 4 * LANES }>();
        for group in groups {
            side_by_side::<S, 4>(simd, group, &series, rate, &parts);
        }
    }
    let (vectors, rest) = rest.as_chunks_mut::<LANES>();
    for vector in vectors {
        side_by_side::<S, 1>(simd, vector, &series, rate, &parts);
    }
    if !rest.is_empty() {
        side_by_side::<S, 1>(simd, rest, &series, rate, &parts);
    }
}

/// `V` vectors, whose steps take turns so that none waits for the one before.
#[inline(always)]
fn side_by_side<S: Simd, const V: usize>(
    simd: S,
    values: &mut [f64],
    series: &[f64; SERIES.len()],
    rate: f64,
    parts: &impl Fn(S::F64) -> [S::F64; 2],
) {
    let to_powers = simd.splat(-rate * LOG2_E);
    let [mut wholes, mut fractions, mut factors] = [[simd.zero(); V]; 3];
    for v in 0..V {
        let [x, factor] = parts(simd.load_partial(&values[v * LANES..], 0.0));
        // Lanes that underflow are set aside: computing a subnormal is slow on many processors.
        let vanishes = simd.splat(VANISHES / rate).lt(x);
        let x = simd.zero().keep(vanishes, x);
        factors[v] = simd.zero().keep(vanishes, factor);
        wholes[v] = x.mul_add(to_powers, simd.splat(ROUNDER)) - ROUNDER;
        fractions[v] = x.mul_add(to_powers, -wholes[v]);
    }
    let mut totals = [simd.splat(series[0]); V];
    for &coefficient in &series[1..] {
        for (total, fraction) in totals.iter_mut().zip(fractions) {
            *total = total.mul_add(fraction, simd.splat(coefficient));
        }
    }
    for v in 0..V {
        (simd.scale(totals[v], wholes[v]) * factors[v]).store_partial(&mut values[v * LANES..]);
    }
}
