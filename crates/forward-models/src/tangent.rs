//! The tangent of a vector.

use vecmath::{Simd, Vector};

/// `(p, q)` with tan x = p / q for |x| ≤ π/2, from Lambert's continued fraction.
#[inline(always)]
pub(crate) fn tangent_fraction<S: Simd>(simd: S, x: S::F64) -> (S::F64, S::F64) {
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

#[cfg(test)]
mod tests {
    use vecmath::{Simd, Vector, with_simd};

    #[test]
    fn matches_the_library_tangent() {
        for step in -157..=157 {
            let x = f64::from(step) / 100.0;
            let (p, q) = with_simd!(|simd| {
                let (p, q) = super::tangent_fraction(simd, simd.splat(x));
                (p.to_array()[0], q.to_array()[0])
            });
            assert!((p.atan2(q) - x).abs() < 1e-15, "{x}");
        }
    }
}
