//! The exponential and the logarithm of a vector, within 2 ulp, and its tangent.

use std::f64::consts::{LOG2_E, SQRT_2};

use crate::{Simd, Vector};

/// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.6931471803691238;
const LN_2_LOW: f64 = 1.9082149292705877e-10;
/// Adding this rounds a small value to a whole number, left in the sum's low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: f64 = 1023.0;

/// Chebyshev fit of (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2, highest power first.
/// `tests/series.py` prints this table and the next.
const EXP_SERIES: [f64; 10] = [
    2.5100375832561234e-8,
    2.7620075879983367e-7,
    2.7557268480310024e-6,
    2.4801521322368692e-5,
    0.00019841269863040545,
    0.0013888888917196719,
    0.008333333333330065,
    0.041666666666624164,
    0.16666666666666669,
    0.5000000000000001,
];

/// Chebyshev fit of (2 atanh(s) / s − 2) / s² in s², for |s| ≤ (√2 − 1) / (√2 + 1).
const ATANH_SERIES: [f64; 7] = [
    0.14616449685043406,
    0.15331721600556042,
    0.18182889125261723,
    0.2222221113479508,
    0.28571428625975487,
    0.39999999999899505,
    0.666666666666667,
];

/// eˣ in each lane, with the limits and NaN of [`f64::exp`].
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::F64) -> S::F64 {
    // Lanes that underflow are set aside: computing a subnormal is slow on many processors.
    let underflows = x.lt(simd.splat(-746.0));
    let ceiling = simd.splat(710.0);
    let x = simd.zero().keep(underflows, ceiling.keep(ceiling.lt(x), x));
    let n = x.mul_add(simd.splat(LOG2_E), simd.splat(ROUNDER)) - ROUNDER;
    let r = n.mul_add(simd.splat(-LN_2_HIGH), x);
    let r = n.mul_add(simd.splat(-LN_2_LOW), r);
    let exp_r = polynomial(simd, &EXP_SERIES, r).mul_add(r * r, r) + 1.0;
    simd.zero().keep(underflows, simd.scale(exp_r, n))
}

/// ln x in each lane, with the limits and NaN of [`f64::ln`].
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: S::F64) -> S::F64 {
    let (mantissa, exponent) = simd.split(x);
    let high = simd.splat(SQRT_2).lt(mantissa);
    let f = (mantissa * 0.5).keep(high, mantissa) - 1.0;
    let exponent = (exponent + 1.0).keep(high, exponent);
    // ln(1 + f) = 2 atanh(s) = f − s (f − s² series), which leaves the leading term exact.
    let s = f / (f + 2.0);
    let correction = s * (s * s).neg_mul_add(polynomial(simd, &ATANH_SERIES, s * s), f);
    let low = f - exponent.mul_add(simd.splat(-LN_2_LOW), correction);
    let value = exponent.mul_add(simd.splat(LN_2_HIGH), low);

    let value = value.keep(x.lt(simd.splat(f64::INFINITY)), x);
    let limit = simd
        .splat(f64::NEG_INFINITY)
        .keep(x.eq(simd.zero()), simd.splat(f64::NAN));
    value.keep(simd.zero().lt(x), limit)
}

/// `(p, q)` with tan x = p / q for |x| ≤ π/2, from Lambert's continued fraction.
#[inline(always)]
pub fn tangent_fraction<S: Simd>(simd: S, x: S::F64) -> (S::F64, S::F64) {
    const DEPTH: usize = 10;
    let square = x * x;
    let (mut top, mut bottom) = (simd.splat(1.0), simd.splat((2 * DEPTH + 1) as f64));
    for level in (0..DEPTH).rev() {
        (top, bottom) = (
            bottom,
            square.neg_mul_add(top, bottom * (2 * level + 1) as f64),
        );
    }
    (x * top, bottom)
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, series: &[f64; N], x: S::F64) -> S::F64 {
    let mut total = simd.splat(series[0]);
    for &coefficient in &series[1..] {
        total = total.mul_add(x, simd.splat(coefficient));
    }
    total
}

/// [`Simd::scale`] on one register, in two steps so that subnormal results are reached.
#[inline(always)]
pub(crate) fn scale_by_bits<S: pulp::Simd>(simd: S, x: S::f64s, n: S::f64s) -> S::f64s {
    let rounder = simd.splat_f64s(ROUNDER);
    let half = simd.sub_f64s(
        simd.mul_add_e_f64s(n, simd.splat_f64s(0.5), rounder),
        rounder,
    );
    let rest = simd.sub_f64s(n, half);
    let x = simd.mul_f64s(x, power_of_two(simd, half));
    simd.mul_f64s(x, power_of_two(simd, rest))
}

#[inline(always)]
fn power_of_two<S: pulp::Simd>(simd: S, n: S::f64s) -> S::f64s {
    let biased = simd.add_f64s(n, simd.splat_f64s(ROUNDER + EXPONENT_BIAS));
    map_bits::<S>(biased, |bits| bits << MANTISSA_BITS)
}

/// [`Simd::split`] on one register.
#[inline(always)]
pub(crate) fn split_by_bits<S: pulp::Simd>(simd: S, x: S::f64s) -> (S::f64s, S::f64s) {
    const LIFT: f64 = (1u64 << MANTISSA_BITS) as f64;
    let subnormal = simd.less_than_f64s(x, simd.splat_f64s(f64::MIN_POSITIVE));
    let x = simd.select_f64s(subnormal, simd.mul_f64s(x, simd.splat_f64s(LIFT)), x);
    let offset = simd.select_f64s(
        subnormal,
        simd.splat_f64s(ROUNDER + EXPONENT_BIAS + f64::from(MANTISSA_BITS)),
        simd.splat_f64s(ROUNDER + EXPONENT_BIAS),
    );
    let mantissa = map_bits::<S>(x, |bits| bits & ((1 << MANTISSA_BITS) - 1) | 1f64.to_bits());
    let exponent = map_bits::<S>(x, |bits| bits >> MANTISSA_BITS | ROUNDER.to_bits());
    (mantissa, simd.sub_f64s(exponent, offset))
}

/// pulp has no generic 64-bit shift; the compiler turns this loop back into one instruction.
#[inline(always)]
fn map_bits<S: pulp::Simd>(x: S::f64s, change: impl Fn(u64) -> u64) -> S::f64s {
    let mut register = [x];
    for bits in bytemuck::cast_slice_mut::<_, u64>(&mut register) {
        *bits = change(*bits);
    }
    register[0]
}
