//! The built-in stationary kernels: each formula on one value, then on a vector.

use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, exp, ln, with_simd};

use crate::error::positive;
use crate::{KernelError, Profile};

/// Matérn kernels are zero long before this r², and an infinite one would make them NaN.
const FAR: f64 = 1e10;
/// Whole powers up to this are products, which need no logarithm.
const LARGEST_MULTIPLIED: f64 = 4.0;

/// Defines [`Profile::apply`] for the decreasing profile p · exp(x), from `[x, p]`.
macro_rules! decaying {
    (|$simd:ident, $r2:ident| $parts:expr) => {
        fn apply(&self, variance: f64, values: &mut [f64]) {
            with_simd!(|$simd| for chunk in values.chunks_mut(LANES) {
                let $r2 = $simd.load_partial(chunk, 0.0).min($simd.splat(FAR));
                let [exponent, factor] = $parts;
                (exp($simd, exponent) * (factor * variance)).store_partial(chunk);
            });
        }

        fn is_decreasing(&self) -> bool {
            true
        }
    };
}

/// exp(−r² / 2), where r is the distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SqExponential;

impl Profile for SqExponential {
    fn at(&self, r2: f64) -> f64 {
        (-0.5 * r2).exp()
    }

    decaying!(|simd, r2| [r2 * -0.5, simd.splat(1.0)]);

    fn is_gaussian(&self) -> bool {
        true
    }
}

/// exp(−r), where r is the distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matern12;

impl Profile for Matern12 {
    fn at(&self, r2: f64) -> f64 {
        (-r2.sqrt()).exp()
    }

    decaying!(|simd, r2| [-r2.sqrt(), simd.splat(1.0)]);
}

/// (1 + s) exp(−s), where s is √3 times the distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matern32;

impl Profile for Matern32 {
    fn at(&self, r2: f64) -> f64 {
        let s = (3.0 * r2.clamp(0.0, FAR)).sqrt();
        (1.0 + s) * (-s).exp()
    }

    decaying!(|simd, r2| {
        let s = (r2 * 3.0).sqrt();
        [-s, s + 1.0]
    });
}

/// (1 + s + s² / 3) exp(−s), where s is √5 times the distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Matern52;

impl Profile for Matern52 {
    fn at(&self, r2: f64) -> f64 {
        let s = (5.0 * r2.clamp(0.0, FAR)).sqrt();
        (1.0 + s + s * s / 3.0) * (-s).exp()
    }

    decaying!(|simd, r2| {
        let s = (r2 * 5.0).sqrt();
        [-s, r2.mul_add(simd.splat(5.0 / 3.0), s + 1.0)]
    });
}

/// (1 + r² / 2α)^−α, where r is the distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct RationalQuadratic {
    alpha: f64,
}

impl RationalQuadratic {
    /// The kernel of shape α. It tends to [`SqExponential`] as α grows.
    pub fn new(alpha: f64) -> Result<Self, KernelError> {
        positive("alpha", alpha).map(|alpha| Self { alpha })
    }

    /// The shape α.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }
}

impl Default for RationalQuadratic {
    /// α = 2.
    fn default() -> Self {
        Self { alpha: 2.0 }
    }
}

impl TryFrom<f64> for RationalQuadratic {
    type Error = KernelError;

    fn try_from(alpha: f64) -> Result<Self, KernelError> {
        Self::new(alpha)
    }
}

impl From<RationalQuadratic> for f64 {
    fn from(kernel: RationalQuadratic) -> f64 {
        kernel.alpha
    }
}

impl Profile for RationalQuadratic {
    fn at(&self, r2: f64) -> f64 {
        let t = (r2 * (0.5 / self.alpha)).clamp(0.0, f64::MAX);
        (-self.alpha * t.ln_1p()).exp()
    }

    fn apply(&self, variance: f64, values: &mut [f64]) {
        let (alpha, half_inverse) = (self.alpha, 0.5 / self.alpha);
        if alpha <= LARGEST_MULTIPLIED && alpha.fract() == 0.0 {
            return with_simd!(|simd| for chunk in values.chunks_mut(LANES) {
                let base = simd.load_partial(chunk, 0.0) * half_inverse + 1.0;
                let mut power = base;
                for _ in 1..alpha as u32 {
                    power *= base;
                }
                (simd.splat(variance) / power).store_partial(chunk);
            });
        }
        // Two short loops overlap their iterations better than one long one.
        with_simd!(|simd| {
            for chunk in values.chunks_mut(LANES) {
                let t = (simd.load_partial(chunk, 0.0) * half_inverse).min(simd.splat(f64::MAX));
                // What rounding took from 1 + t is put back: a large α would magnify it.
                let sum = t + 1.0;
                (ln(simd, sum) + (t - (sum - 1.0)) / sum).store_partial(chunk);
            }
            for chunk in values.chunks_mut(LANES) {
                (exp(simd, simd.load_partial(chunk, 0.0) * -alpha) * variance).store_partial(chunk);
            }
        });
    }

    fn is_decreasing(&self) -> bool {
        true
    }
}
