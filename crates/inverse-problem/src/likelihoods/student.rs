//! Noise with heavy tails.

use std::f64::consts::PI;

use libm::lgamma;
use rand_distr::{Distribution, StudentT};
use run_control::Stream;
use serde::{Deserialize, Serialize};
use statrs::function::beta::checked_beta_reg;
use vecmath::{Simd, Vector, ln};

use super::AnyLikelihood;
use super::gaussian::whole_sd;
use super::independent::{Independent, Term};
use crate::checks::require;
use crate::{Error, Likelihood, Row, RowLikelihood, normal};

/// y = f + σ t, for t from Student's distribution. Outliers then pull little on the result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Student {
    df: f64,
}

impl Student {
    /// With these degrees of freedom. Fewer make heavier tails.
    pub fn new(df: f64) -> Result<Self, Error> {
        let valid = df > 0.0 && df <= 1e6;
        require(valid, "df", "above 0 and at most 1,000,000", df)?;
        Ok(Self { df })
    }
}

impl From<Student> for f64 {
    fn from(noise: Student) -> Self {
        noise.df
    }
}

impl TryFrom<f64> for Student {
    type Error = Error;

    fn try_from(df: f64) -> Result<Self, Error> {
        Self::new(df)
    }
}

struct StudentTerm {
    value: f64,
    /// 1 / (σ √df)
    precision: f64,
    df: f64,
}

impl Term for StudentTerm {
    const HAS_FACTOR: bool = true;

    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, f: S::F64) -> (S::F64, S::F64) {
        let miss = (f - self.value) * self.precision;
        (simd.zero(), miss.mul_add(miss, simd.splat(1.0)))
    }

    fn power(&self) -> f64 {
        0.5 * (self.df + 1.0)
    }

    fn peak(&self) -> f64 {
        self.value
    }

    #[inline(always)]
    fn residual<S: Simd>(&self, simd: S, f: S::F64, _: [f64; 2]) -> S::F64 {
        // As a multiple of the miss, which keeps its digits near zero.
        let (miss, one) = ((f - self.value) * self.precision, simd.splat(1.0));
        let factor = miss.mul_add(miss, one);
        let shrinkage = one.keep(factor.eq(one), ln(simd, factor) / (factor - 1.0));
        miss * (shrinkage * (self.df + 1.0)).sqrt()
    }

    fn normal_score(&self, f: f64, _: &mut Stream) -> Option<f64> {
        let miss = (f - self.value) * self.precision;
        let tails = checked_beta_reg(0.5 * self.df, 0.5, 1.0 / (1.0 + miss * miss)).ok()?;
        Some(normal::quantile(0.5 * tails).copysign(miss))
    }
}

impl Likelihood for Student {
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        let df = self.df;
        let constant = lgamma(0.5 * (df + 1.0)) - lgamma(0.5 * df) - 0.5 * PI.ln();
        Independent::boxed(row, |band| {
            let (value, precision) = (band.value, 1.0 / (whole_sd(band, model_error) * df.sqrt()));
            let term = StudentTerm {
                value,
                precision,
                df,
            };
            (term, constant + precision.ln())
        })
    }

    fn takes_model_error(&self) -> bool {
        true
    }

    fn needs_level(&self) -> bool {
        true
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        let law = StudentT::new(self.df).map_err(|_| Error::CannotSimulate)?;
        for (y, scale) in values.iter_mut().zip(levels.iter().cycle()) {
            *y += scale * law.sample(rng);
        }
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Student(*self))
    }
}
