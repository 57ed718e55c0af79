//! The noise of a magnitude image.

use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

use run_control::Stream;
use vecmath::{Simd, Vector};

use super::AnyLikelihood;
use super::gaussian::with_normals;
use super::independent::{Independent, Term, least_cost};
use crate::series::Series;
use crate::{Band, Error, Likelihood, Row, RowLikelihood};

/// y = |f + σ (z₁ + i z₂)|: the size of a complex value with Gaussian noise in both parts.
///
/// The density is (y / σ²) exp(−(y² + f²) / 2σ²) I₀(y f / σ²). At a value of exactly 0, which
/// only rounding gives, σ stands in for the leading y.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rician;

const BESSEL_CENTRE: f64 = 4.0;

/// (exp(−x) I₀(x))² / v, in v = 1 / (x + 4). Its relative error is under 10⁻⁷.
static BESSEL: LazyLock<Series<18>> = LazyLock::new(|| {
    Series::fit([0.0, 1.0 / BESSEL_CENTRE], |v| {
        scaled_bessel(1.0 / v - BESSEL_CENTRE).powi(2) / v
    })
});

/// exp(−x) I₀(x), which is the mean of exp(x (cos θ − 1)) over a circle. The midpoint rule
/// converges geometrically on it.
fn scaled_bessel(x: f64) -> f64 {
    let nodes = 16 + (2.0 * (TAU * x).sqrt()) as usize;
    let value = |node: usize| (x * ((PI * (node as f64 + 0.5) / nodes as f64).cos() - 1.0)).exp();
    (0..nodes).map(value).sum::<f64>() / nodes as f64
}

struct RicianTerm {
    /// y / σ
    value: f64,
    precision: f64,
    bessel: &'static Series<18>,
}

impl Term for RicianTerm {
    const HAS_FACTOR: bool = true;

    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, f: S::F64) -> (S::F64, S::F64) {
        let signal = f.abs() * self.precision;
        let (miss, v) = (
            signal - self.value,
            simd.splat(1.0) / (signal * self.value + BESSEL_CENTRE),
        );
        (miss * miss * 0.5, self.bessel.at(simd, v) * v)
    }

    fn power(&self) -> f64 {
        -0.5
    }

    fn peak(&self) -> f64 {
        // The peak is at 0 until y² = 2σ², and above √(y² − 2σ²) after that.
        match self.value * self.value - 2.0 {
            ..=0.0 => 0.0,
            excess => least_cost(
                self,
                [excess.sqrt(), self.value].map(|f| f / self.precision),
            ),
        }
    }

    /// Sankaran's (1963) normal approximation to y² / σ², a noncentral χ² with 2 degrees of freedom.
    fn normal_score(&self, f: f64, _: &mut Stream) -> Option<f64> {
        let noncentrality = (f * self.precision).powi(2);
        let (mean, half_variance) = (2.0 + noncentrality, 2.0 + 2.0 * noncentrality);
        let h = 1.0 - 2.0 / 3.0 * mean * (2.0 + 3.0 * noncentrality) / half_variance.powi(2);
        let (p, m) = (half_variance / (mean * mean), (h - 1.0) * (1.0 - 3.0 * h));
        let centre = 1.0 + h * p * (h - 1.0 - 0.5 * (2.0 - h) * m * p);
        let sd = h * (2.0 * p).sqrt() * (1.0 + 0.5 * m * p);
        Some((centre - (self.value * self.value / mean).powf(h)) / sd)
    }
}

impl Likelihood for Rician {
    fn condition(&self, row: &Row, _: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| {
            let (value, precision) = (band.value / band.level, 1.0 / band.level);
            let term = RicianTerm {
                value,
                precision,
                bessel: &BESSEL,
            };
            (
                term,
                (if value > 0.0 { value } else { 1.0 } * precision).ln(),
            )
        })
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        match (band.value >= 0.0, band.level > 0.0) {
            (false, _) => Err("a magnitude with Rician noise cannot be negative"),
            (_, false) => Err("Rician noise needs a level above 0"),
            _ => Ok(()),
        }
    }

    fn needs_level(&self) -> bool {
        true
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        let excess = band.value * band.value - band.level * band.level;
        [excess.max(0.0).sqrt(), band.level]
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        with_normals(values, levels, rng, |y, sd, z| *y += sd * z);
        with_normals(values, levels, rng, |y, sd, z| {
            *y = (*y * *y + (sd * z).powi(2)).sqrt();
        });
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Rician)
    }
}
