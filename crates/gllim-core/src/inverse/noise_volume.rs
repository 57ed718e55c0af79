//! ln |2π (Σ + diag s²)| for a diagonal Σ, with one logarithm for all the bands.

use std::f64::consts::{LN_2, TAU};

use vecmath::{Simd, Vector, ln};

/// Noise is capped at this multiple of Σ, so that a product of four ratios is finite.
const LARGEST_RATIO: f64 = 1e75;

/// One band's Σ.
#[derive(Clone, Copy, Debug)]
pub(super) struct Band {
    pub per_variance: f64,
    /// ln 2π Σ.
    log_volume: f64,
}

impl Band {
    pub fn list(variances: &[f64]) -> Vec<Self> {
        let mut logs = variances.to_vec();
        vecmath::ln_in_place(&mut logs);
        let band = |(variance, log): (&f64, f64)| Self {
            per_variance: variance.recip(),
            log_volume: log + TAU.ln(),
        };
        variances.iter().zip(logs).map(band).collect()
    }
}

/// The volume over the bands included so far.
pub(super) struct NoiseVolume<S: Simd> {
    without_noise: S::F64,
    /// The product of the ratios, as a mantissa and a power of two.
    product: S::F64,
    exponent: S::F64,
}

impl<S: Simd> NoiseVolume<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self {
            without_noise: simd.zero(),
            product: simd.splat(1.0),
            exponent: simd.zero(),
        }
    }

    /// Includes band number `i`, unless its `variance` is infinite, and returns Σ / (Σ + s²).
    #[inline(always)]
    pub fn include(&mut self, simd: S, i: usize, band: &Band, variance: S::F64) -> S::F64 {
        let (one, present) = (simd.splat(1.0), variance.lt(simd.splat(f64::INFINITY)));
        let ratio = variance
            .mul_add(simd.splat(band.per_variance), one)
            .min(simd.splat(LARGEST_RATIO));
        self.without_noise =
            (self.without_noise + band.log_volume).keep(present, self.without_noise);
        self.product = (self.product * ratio).keep(present, self.product);
        if i % 4 == 3 {
            let (mantissa, exponent) = simd.split(self.product);
            (self.product, self.exponent) = (mantissa, self.exponent + exponent);
        }
        (one / ratio).keep(present, simd.zero())
    }

    #[inline(always)]
    pub fn log(self, simd: S) -> S::F64 {
        self.without_noise + self.exponent * LN_2 + ln(simd, self.product)
    }
}
