//! Dispatched functions of whole slices.

use crate::{LANES, Mask, Simd, Vector, exp, ln, with_simd};

/// Replaces each value by its exponential.
pub fn exp_in_place(values: &mut [f64]) {
    with_simd!(|simd| for chunk in values.chunks_mut(LANES) {
        exp(simd, simd.load_partial(chunk, 0.0)).store_partial(chunk);
    });
}

/// Replaces each value by its natural logarithm.
pub fn ln_in_place(values: &mut [f64]) {
    with_simd!(|simd| for chunk in values.chunks_mut(LANES) {
        ln(simd, simd.load_partial(chunk, 1.0)).store_partial(chunk);
    });
}

/// ln Σ exp(v), without overflow. It is −∞ for no values, and NaN if one is NaN.
pub fn log_sum_exp(values: &[f64]) -> f64 {
    with_simd!(|simd| {
        let shift = finite_largest(simd, values);
        let mut total = simd.zero();
        for chunk in values.chunks(LANES) {
            total += exp(simd, simd.load_partial(chunk, f64::NEG_INFINITY) - shift);
        }
        shift + total.sum().ln()
    })
}

/// Turns log weights into weights that sum to 1, and returns their [`log_sum_exp`].
///
/// If all are −∞, the weights are all 0.
pub fn softmax_in_place(values: &mut [f64]) -> f64 {
    with_simd!(|simd| {
        let shift = finite_largest(simd, values);
        let mut total = simd.zero();
        for chunk in values.chunks_mut(LANES) {
            let weights = exp(simd, simd.load_partial(chunk, f64::NEG_INFINITY) - shift);
            weights.store_partial(chunk);
            total += weights;
        }
        let total = total.sum();
        let scale = if total == 0.0 { 0.0 } else { total.recip() };
        for value in values.iter_mut() {
            *value *= scale;
        }
        shift + total.ln()
    })
}

/// The largest value, or 0 when that is not finite and so cannot serve as a shift.
#[inline(always)]
fn finite_largest<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let mut top = simd.splat(f64::NEG_INFINITY);
    for chunk in values.chunks(LANES) {
        top = top.max(simd.load_partial(chunk, f64::NEG_INFINITY));
    }
    let top = top.largest();
    if top.is_finite() { top } else { 0.0 }
}

/// Σ aᵢ bᵢ. Panics if the lengths differ.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    with_simd!(|simd| sum_of_products::<_, false>(simd, a, b))
}

/// Σ (aᵢ − bᵢ)². Panics if the lengths differ.
pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    with_simd!(|simd| sum_of_products::<_, true>(simd, a, b))
}

#[inline(always)]
fn sum_of_products<S: Simd, const OF_DIFFERENCES: bool>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    #[inline(always)]
    fn add<V: Vector<f64, LANES>>(total: V, a: V, b: V, of_differences: bool) -> V {
        let (a, b) = if of_differences {
            (a - b, a - b)
        } else {
            (a, b)
        };
        a.mul_add(b, total)
    }

    assert_eq!(a.len(), b.len());
    // Four running sums hide the latency of each addition.
    let mut totals = [simd.zero(); 4];
    let (a_blocks, a_rest) = a.as_chunks::<{ 4 * LANES }>();
    let (b_blocks, b_rest) = b.as_chunks::<{ 4 * LANES }>();
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for (i, total) in totals.iter_mut().enumerate() {
            let (a, b) = (simd.load(&a[i * LANES..]), simd.load(&b[i * LANES..]));
            *total = add(*total, a, b, OF_DIFFERENCES);
        }
    }
    let mut total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    for (a, b) in a_rest.chunks(LANES).zip(b_rest.chunks(LANES)) {
        let (a, b) = (simd.load_partial(a, 0.0), simd.load_partial(b, 0.0));
        total = add(total, a, b, OF_DIFFERENCES);
    }
    total.sum()
}

/// `target += scale · values`. Panics if the lengths differ.
pub fn add_scaled(target: &mut [f64], scale: f64, values: &[f64]) {
    assert_eq!(target.len(), values.len());
    with_simd!(
        |simd| for (target, values) in target.chunks_mut(LANES).zip(values.chunks(LANES)) {
            simd.load_partial(values, 0.0)
                .mul_add(simd.splat(scale), simd.load_partial(target, 0.0))
                .store_partial(target);
        }
    );
}

/// The position of the first NaN or infinity.
pub fn first_non_finite(values: &[f64]) -> Option<usize> {
    with_simd!(|simd| {
        for (i, chunk) in values.chunks(LANES).enumerate() {
            let size = simd.load_partial(chunk, 0.0).abs();
            let bad = !size.lt(simd.splat(f64::INFINITY));
            if bad.any() {
                return Some(i * LANES + bad.bits().trailing_zeros() as usize);
            }
        }
        None
    })
}
