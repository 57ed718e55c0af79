//! Gaussian noise: of a known size, in proportion to the signal, or in the logarithm.

use std::f64::consts::TAU;

use run_control::Stream;
use serde::{Deserialize, Serialize};
use vecmath::{Simd, Vector, ln};

use super::AnyLikelihood;
use super::independent::{Independent, Term, least_cost};
use crate::checks::require_positive;
use crate::{Band, Error, Likelihood, Row, RowLikelihood};

/// The logarithm of a Gaussian density at its mean.
fn log_height(sd: f64) -> f64 {
    -sd.ln() - 0.5 * TAU.ln()
}

/// The sd of the sum of a value's noise and the model error.
pub(super) fn whole_sd(band: &Band, model_error: f64) -> f64 {
    match model_error {
        0.0 => band.level,
        _ => band.level.hypot(model_error),
    }
}

/// y = f + σ z, for independent standard normal z.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gaussian;

/// A Gaussian in the prediction, or in its logarithm.
struct Standardised<const LOG: bool> {
    value: f64,
    centre: f64,
    precision: f64,
}

impl<const LOG: bool> Term for Standardised<LOG> {
    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, f: S::F64) -> (S::F64, S::F64) {
        let residual = self.residual(simd, f, [0.0; 2]);
        (residual * residual * 0.5, simd.splat(1.0))
    }

    fn peak(&self) -> f64 {
        self.value
    }

    #[inline(always)]
    fn residual<S: Simd>(&self, simd: S, f: S::F64, _: [f64; 2]) -> S::F64 {
        (if LOG { ln(simd, f) } else { f } - self.centre) * self.precision
    }
}

impl Likelihood for Gaussian {
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| {
            let sd = whole_sd(band, model_error);
            let term = Standardised::<false> {
                value: band.value,
                centre: band.value,
                precision: 1.0 / sd,
            };
            (term, log_height(sd))
        })
    }

    fn is_gaussian(&self) -> bool {
        true
    }

    fn takes_model_error(&self) -> bool {
        true
    }

    fn needs_level(&self) -> bool {
        true
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        if levels.iter().any(|&sd| sd != 0.0) {
            with_normals(values, levels, rng, |y, sd, z| *y += z * sd);
        }
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Gaussian)
    }
}

/// ln y = ln f + σ z. The prediction is the median.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LogNormal;

impl Likelihood for LogNormal {
    fn condition(&self, row: &Row, _: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| {
            let centre = band.value.ln();
            let term = Standardised::<true> {
                value: band.value,
                centre,
                precision: 1.0 / band.level,
            };
            (term, log_height(band.level) - centre)
        })
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        match (band.value > 0.0, band.level > 0.0) {
            (false, _) => Err("log-normal noise needs values above 0"),
            (_, false) => Err("log-normal noise needs a level above 0"),
            _ => Ok(()),
        }
    }

    fn needs_level(&self) -> bool {
        true
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        [band.value, band.value * band.level]
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        with_normals(values, levels, rng, |y, sd, z| {
            *y = if *y > 0.0 {
                *y * (sd * z).exp()
            } else {
                f64::NAN
            };
        });
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::LogNormal)
    }
}

/// Gaussian, with the variance (fraction · f)² + σ². The level σ is the floor of the noise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Relative {
    fraction: f64,
}

impl Relative {
    /// With this fraction of the prediction: 0.03 is three percent.
    pub fn new(fraction: f64) -> Result<Self, Error> {
        require_positive("the fraction of relative noise", fraction)?;
        Ok(Self { fraction })
    }
}

/// In units of the sd at f = y, so that the factors are near 1.
struct RelativeTerm {
    value: f64,
    precision: f64,
    fraction: f64,
    floor_variance: f64,
}

impl Term for RelativeTerm {
    const HAS_FACTOR: bool = true;

    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, f: S::F64) -> (S::F64, S::F64) {
        let (miss, sd) = (
            (f - self.value) * self.precision,
            f * (self.fraction * self.precision),
        );
        let variance = sd.mul_add(sd, simd.splat(self.floor_variance));
        (miss * miss * 0.5 / variance, variance)
    }

    fn power(&self) -> f64 {
        0.5
    }

    fn peak(&self) -> f64 {
        // A smaller prediction has less noise. The peak lies between those with no floor and a
        // very high one.
        let square = self.fraction * self.fraction;
        let no_floor = 2.0 * self.value / (1.0 + (1.0 + 4.0 * square).sqrt());
        match self.floor_variance {
            0.0 => no_floor,
            _ => least_cost(self, [no_floor, self.value / (1.0 + square)]),
        }
    }

    fn normal_score(&self, f: f64, _: &mut Stream) -> Option<f64> {
        let variance = (f * self.fraction * self.precision).powi(2) + self.floor_variance;
        Some((f - self.value) * self.precision / variance.sqrt())
    }
}

impl Likelihood for Relative {
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| {
            let floor = whole_sd(band, model_error);
            let sd = floor.hypot(self.fraction * band.value);
            let term = RelativeTerm {
                value: band.value,
                precision: 1.0 / sd,
                fraction: self.fraction,
                floor_variance: (floor / sd).powi(2),
            };
            (term, log_height(sd))
        })
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        match band.value == 0.0 && band.level == 0.0 {
            true => Err("relative noise needs a floor where a value is 0"),
            false => Ok(()),
        }
    }

    fn takes_model_error(&self) -> bool {
        true
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        [band.value, band.level.hypot(self.fraction * band.value)]
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        with_normals(values, levels, rng, |y, floor, z| {
            let sd = self.fraction * y.abs();
            *y += z * if floor == 0.0 {
                sd
            } else {
                (sd * sd + floor * floor).sqrt()
            };
        });
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Relative(*self))
    }
}

impl From<Relative> for f64 {
    fn from(noise: Relative) -> Self {
        noise.fraction
    }
}

impl TryFrom<f64> for Relative {
    type Error = Error;

    fn try_from(fraction: f64) -> Result<Self, Error> {
        Self::new(fraction)
    }
}

/// Calls `change(value, level, z)` on points that lie end to end, with a standard normal z.
pub(super) fn with_normals(
    values: &mut [f64],
    levels: &[f64],
    rng: &mut Stream,
    change: impl Fn(&mut f64, f64, f64),
) {
    let mut normals = vec![0.0; values.len().min(32 * levels.len())];
    for values in values.chunks_mut(32 * levels.len()) {
        vecmath::variates::fill_normal(rng, &mut normals[..values.len()]);
        for (point, normals) in values
            .chunks_mut(levels.len())
            .zip(normals.chunks(levels.len()))
        {
            for ((value, &level), &z) in point.iter_mut().zip(levels).zip(normals) {
                change(value, level, z);
            }
        }
    }
}
