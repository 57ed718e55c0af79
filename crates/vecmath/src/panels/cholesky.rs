//! The Cholesky factorisation, with another matrix in each lane.
//!
//! Row i starts at `start(i)`. The first `dim` rows hold the lower triangle of the matrix, and
//! become those of its factor L, with reciprocals on the diagonal. Any later row b becomes L⁻¹ b.
//! An infinite diagonal entry removes its coordinate: all that is whitened is 0 there.

use std::f64::consts::{LN_2, TAU};
use std::ops::Range;

use super::{Lanes, triangle};
use crate::{Simd, Vector, ln};

/// The columns of the factor that are found together.
const WIDTH: usize = 4;

/// Finds some rows of the factor, or of what it whitens. Those of L before them must be known.
#[inline(always)]
pub fn factor_rows<S: Simd>(
    simd: S,
    rows: &mut [Lanes],
    start: impl Fn(usize) -> usize + Copy,
    dim: usize,
    mut wanted: Range<usize>,
) {
    if const { S::REGISTERS > WIDTH * (WIDTH + 2) } {
        while wanted.len() >= WIDTH {
            substitute::<S, WIDTH>(simd, rows, start, dim, wanted.start);
            wanted.start += WIDTH;
        }
    }
    for row in wanted {
        substitute::<S, 1>(simd, rows, start, dim, row);
    }
}

/// ln N(r; 0, V), for `rows` that hold V's lower triangle and then r. They are overwritten.
#[inline(always)]
pub fn log_normal<S: Simd>(simd: S, rows: &mut [Lanes], dim: usize) -> S::F64 {
    factor_rows(simd, rows, triangle, dim, 0..dim + 1);
    let distance = super::squared_norms(simd, &rows[triangle(dim)..][..dim]);
    (distance + log_volume(simd, rows, triangle, dim)) * -0.5
}

/// Turns `H` rows, from `first`, into rows of the factor or of what it whitens.
#[inline(always)]
fn substitute<S: Simd, const H: usize>(
    simd: S,
    rows: &mut [Lanes],
    start: impl Fn(usize) -> usize + Copy,
    dim: usize,
    first: usize,
) {
    let end = dim.min(first + H);
    for left in (0..end).step_by(WIDTH) {
        let mut known = dot_products::<S, H>(simd, rows, start, first, left..end, left);
        for c in 0..WIDTH {
            let j = left + c;
            if j >= end {
                break;
            }
            for (h, known) in known.iter_mut().enumerate() {
                if first + h < j {
                    continue;
                }
                let at = start(first + h) + j;
                let mut known_part = known[c];
                for earlier in 0..c {
                    let factor = simd.vector(rows[start(j) + left + earlier]);
                    known_part = known[earlier].mul_add(factor, known_part);
                }
                let entry = simd.vector(rows[at]);
                known[c] = if first + h == j {
                    simd.splat(1.0) / (entry - known_part).max(entry * f64::EPSILON).sqrt()
                } else {
                    (entry - known_part) * simd.vector(rows[start(j) + j])
                };
                rows[at] = known[c].to_array();
            }
        }
    }
}

/// The products of `H` rows, from `first`, with up to [`WIDTH`] of the `others`, `depth` deep.
#[inline(always)]
fn dot_products<S: Simd, const H: usize>(
    simd: S,
    rows: &[Lanes],
    start: impl Fn(usize) -> usize + Copy,
    first: usize,
    others: Range<usize>,
    depth: usize,
) -> [[S::F64; WIDTH]; H] {
    let (mut left, mut right) = ([&rows[..depth]; H], [&rows[..depth]; WIDTH]);
    for (h, row) in left.iter_mut().enumerate() {
        *row = &rows[start(first + h)..][..depth];
    }
    for (c, row) in right.iter_mut().enumerate() {
        *row = &rows[start((others.start + c).min(others.end - 1))..][..depth];
    }
    let mut totals = [[simd.zero(); WIDTH]; H];
    for p in 0..depth {
        for (totals, left) in totals.iter_mut().zip(left) {
            for (total, right) in totals.iter_mut().zip(right) {
                *total = simd.vector(left[p]).mul_add(simd.vector(right[p]), *total);
            }
        }
    }
    totals
}

/// The products of row `out.len() − 1` with itself and each row before it.
#[inline(always)]
pub fn multiply_rows<S: Simd>(
    simd: S,
    rows: &[Lanes],
    start: impl Fn(usize) -> usize + Copy,
    dim: usize,
    out: &mut [Lanes],
) {
    let count = out.len();
    for (group, out) in out.chunks_mut(WIDTH).enumerate() {
        let [found] = dot_products::<S, 1>(simd, rows, start, count - 1, group * WIDTH..count, dim);
        for (out, found) in out.iter_mut().zip(found) {
            *out = found.to_array();
        }
    }
}

/// ln |2π L Lᵀ|, over the coordinates that remain.
#[inline(always)]
pub fn log_volume<S: Simd>(
    simd: S,
    rows: &[Lanes],
    start: impl Fn(usize) -> usize + Copy,
    dim: usize,
) -> S::F64 {
    let (mut product, mut exponents) = (simd.splat(1.0), simd.zero());
    for j in 0..dim {
        let reciprocal = simd.vector(rows[start(j) + j]);
        let scaled = product * reciprocal * TAU.sqrt().recip();
        let (mantissa, exponent) = simd.split(scaled.keep(simd.zero().lt(reciprocal), product));
        (product, exponents) = (mantissa, exponents + exponent);
    }
    (exponents * LN_2 + ln(simd, product)) * -2.0
}
