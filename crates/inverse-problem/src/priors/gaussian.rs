//! Normal priors, and the log-normal.

use faer::{Mat, MatMut, MatRef};
use vecmath::{add_scaled, dense, exp_in_place, ln_in_place};

use super::{AnyPrior, through_scores};
use crate::checks::{covariance_factor, require, require_positive};
use crate::{Error, Prior};

const REAL_LINE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// A Gaussian.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normal {
    mean: f64,
    sd: f64,
}

impl Normal {
    /// With this mean and standard deviation.
    pub fn new(mean: f64, sd: f64) -> Result<Self, Error> {
        require(mean.is_finite(), "mean", "finite", mean)?;
        require_positive("sd", sd)?;
        Ok(Self { mean, sd })
    }
}

impl Prior for Normal {
    through_scores!();

    fn scores_to_physical(&self, values: &mut [f64]) {
        (values.iter_mut()).for_each(|z| *z = self.mean + self.sd * *z);
    }

    fn to_scores(&self, values: &mut [f64]) {
        (values.iter_mut()).for_each(|x| *x = (*x - self.mean) / self.sd);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        REAL_LINE
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let Self { mean, sd } = *self;
        Ok(AnyPrior::Normal { mean, sd })
    }
}

/// A positive value whose logarithm is Gaussian.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogNormal(Normal);

impl LogNormal {
    /// With this mean and standard deviation of the natural logarithm. The median is exp(`mu`).
    pub fn new(mu: f64, sigma: f64) -> Result<Self, Error> {
        let expected = "the logarithm of the median, from -700 to 700";
        require(mu.abs() <= 700.0, "mu", expected, mu)?;
        require_positive("sigma", sigma)?;
        Normal::new(mu, sigma).map(Self)
    }
}

impl Prior for LogNormal {
    through_scores!();

    fn scores_to_physical(&self, values: &mut [f64]) {
        self.0.scores_to_physical(values);
        exp_in_place(values);
    }

    fn to_scores(&self, values: &mut [f64]) {
        ln_in_place(values);
        self.0.to_scores(values);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let (mu, sigma) = (self.0.mean, self.0.sd);
        Ok(AnyPrior::LogNormal { mu, sigma })
    }
}

/// A Gaussian over several parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct MultivariateNormal {
    mean: Vec<f64>,
    covariance: Vec<f64>,
    cholesky: Mat<f64>,
}

impl MultivariateNormal {
    /// With this mean, and this covariance, row after row.
    pub fn new(mean: Vec<f64>, covariance: Vec<f64>) -> Result<Self, Error> {
        let valid = !mean.is_empty() && vecmath::first_non_finite(&mean).is_none();
        require(valid, "mean", "one or more finite values", &mean)?;
        Ok(Self {
            cholesky: covariance_factor(&covariance, mean.len())?,
            mean,
            covariance,
        })
    }

    fn factor(&self) -> MatRef<'_, f64> {
        self.cholesky.as_ref()
    }
}

impl Prior for MultivariateNormal {
    through_scores!();

    fn n_parameters(&self) -> usize {
        self.mean.len()
    }

    fn scores_to_physical(&self, values: &mut [f64]) {
        let count = values.len() / self.mean.len();
        // From the last axis, so that those before it still hold scores.
        for (i, mean) in self.mean.iter().enumerate().rev() {
            let (before, rest) = values.split_at_mut(i * count);
            let (axis, diagonal) = (&mut rest[..count], self.factor()[(i, i)]);
            axis.iter_mut().for_each(|z| *z = mean + diagonal * *z);
            for (j, scores) in before.chunks_exact(count.max(1)).enumerate() {
                add_scaled(axis, self.factor()[(i, j)], scores);
            }
        }
    }

    fn to_scores(&self, values: &mut [f64]) {
        let (size, count) = (self.mean.len(), values.len() / self.mean.len());
        for (axis, mean) in values.chunks_exact_mut(count.max(1)).zip(&self.mean) {
            axis.iter_mut().for_each(|x| *x -= mean);
        }
        let points = MatMut::from_row_major_slice_mut(values, size, count);
        dense::solve_lower(self.factor(), points);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        REAL_LINE
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        Ok(AnyPrior::MultivariateNormal {
            mean: self.mean.clone(),
            covariance: self.covariance.clone(),
        })
    }
}
