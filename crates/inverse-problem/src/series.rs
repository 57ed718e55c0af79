//! Polynomials that stand in for smooth functions, so that they can run on vectors.

use std::f64::consts::PI;

use vecmath::{Simd, Vector};

/// The polynomial of `N` terms (an even number) that meets a function at Chebyshev's nodes.
pub(crate) struct Series<const N: usize> {
    /// In powers of t = `slope` · x + `offset`, which runs over [−1, 1]; lowest first.
    coefficients: [f64; N],
    slope: f64,
    offset: f64,
}

impl<const N: usize> Series<N> {
    pub fn fit([low, high]: [f64; 2], function: impl Fn(f64) -> f64) -> Self {
        let (slope, offset) = (2.0 / (high - low), (low + high) / (low - high));
        let angle = |node: usize| PI * (node as f64 + 0.5) / N as f64;
        let values: [f64; N] = std::array::from_fn(|i| function((angle(i).cos() - offset) / slope));
        // T₋₁ = t and T₀ = 1 start the recurrence Tₖ₊₁ = 2t Tₖ − Tₖ₋₁.
        let (mut coefficients, mut before, mut chebyshev) = ([0.0; N], [0.0; N], [0.0; N]);
        (before[1], chebyshev[0]) = (1.0, 1.0);
        for k in 0..N {
            let sum: f64 = (0..N)
                .map(|i| values[i] * (k as f64 * angle(i)).cos())
                .sum();
            let weight = sum * if k == 0 { 1.0 } else { 2.0 } / N as f64;
            (0..N).for_each(|power| coefficients[power] += weight * chebyshev[power]);
            let raised = |power: usize| power.checked_sub(1).map_or(0.0, |lower| chebyshev[lower]);
            let next = std::array::from_fn(|power| 2.0 * raised(power) - before[power]);
            (before, chebyshev) = (chebyshev, next);
        }
        Self {
            coefficients,
            slope,
            offset,
        }
    }

    #[inline(always)]
    pub fn at<S: Simd>(&self, simd: S, x: S::F64) -> S::F64 {
        let t = x.mul_add(simd.splat(self.slope), simd.splat(self.offset));
        // Two chains, so that the processor overlaps them.
        let (square, mut even, mut odd) = (t * t, simd.zero(), simd.zero());
        for [low, high] in self.coefficients.as_chunks().0.iter().rev() {
            even = even.mul_add(square, simd.splat(*low));
            odd = odd.mul_add(square, simd.splat(*high));
        }
        odd.mul_add(t, even)
    }
}
