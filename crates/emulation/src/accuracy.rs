//! How far the emulator's error can move one observation's posterior.
//!
//! Errors are lengths in whitened residuals. One that is the same all over a posterior moves its
//! mean by at most that many standard deviations; one that varies within it mostly averages out.

use faer::{Mat, MatRef};
use inverse_problem::RowLikelihood;

use crate::emulator::{Emulator, Uncertainty};
use crate::error::Error;
use crate::outputs::LEFT_OUT;

/// What an error that varies within the posterior counts for, in variance.
const VARYING_SHARE: f64 = 0.15;
/// The draws at which the errors' covariance is taken, and those at which their size in residuals is.
pub(crate) const DRAWS: usize = 24;
const GAIN_DRAWS: usize = 6;
/// A share of the posterior that is wrongly kept or cut at its edge moves it by this many times that share.
const EDGE_SHIFT: f64 = 2.5;
/// How many of an observation's own checks the emulator's estimate counts for.
const ESTIMATE_WEIGHT: f64 = 2.0;

/// One observation's likelihood, as a measure of predictions.
pub(crate) struct Gauge<'a> {
    pub likelihood: Box<dyn RowLikelihood + 'a>,
    /// The bands that are not missing.
    pub bands: usize,
}

impl Gauge<'_> {
    /// The residuals of predictions (n, D), or else their log-likelihoods, with a row for each.
    pub fn response(&self, predicted: MatRef<f64>) -> Result<Mat<f64>, Error> {
        let has_residuals = self.likelihood.has_residuals();
        let mut out = Mat::zeros(
            predicted.nrows(),
            if has_residuals { self.bands } else { 1 },
        );
        match has_residuals {
            true => self.likelihood.residuals(predicted, out.as_mut()),
            false => self
                .likelihood
                .log_likelihood(predicted, out.col_as_slice_mut(0))?,
        }
        Ok(out)
    }

    /// The residuals of predictions (n, D). A likelihood that has none gives one: the root of its
    /// deviance from a log-likelihood of `ceiling`.
    pub fn residuals(&self, predicted: MatRef<f64>, ceiling: f64) -> Result<Mat<f64>, Error> {
        let mut response = self.response(predicted)?;
        if !self.likelihood.has_residuals() {
            for log in response.col_as_slice_mut(0) {
                *log = (2.0 * (ceiling - *log)).max(0.0).sqrt();
            }
        }
        Ok(response)
    }

    /// The sum of a prediction's squared residuals.
    pub fn chi2(&self, values: &[f64]) -> Result<f64, Error> {
        let residuals = self.response(MatRef::from_column_major_slice(values, 1, values.len()))?;
        Ok(residuals
            .row(0)
            .iter()
            .map(|residual| residual * residual)
            .sum())
    }

    /// The change of the response with each of the emulator's errors, in rows, for σ = 1.
    pub fn slopes(&self, emulator: &Emulator, values: &[f64]) -> Result<Mat<f64>, Error> {
        // Even the largest component is under a noise level at this σ.
        const STEP: f64 = 1e-6;
        let directions = emulator.error_directions(values);
        let count = directions.nrows();
        let moved = Mat::from_fn(count + 1, values.len(), |k, b| {
            values[b]
                + if k < count {
                    STEP * directions[(k, b)]
                } else {
                    0.0
                }
        });
        let response = self.response(moved.as_ref())?;
        Ok(Mat::from_fn(count, response.ncols(), |k, i| {
            let slope = (response[(k, i)] - response[(count, i)]) / STEP;
            if slope.is_finite() { slope } else { 0.0 }
        }))
    }

    /// The squared distance between the responses to two predictions. It is infinite if only one
    /// of them is possible.
    pub fn squared_error(&self, emulated: &[f64], real: &[f64]) -> Result<f64, Error> {
        let both = Mat::from_fn(2, real.len(), |j, b| [emulated, real][j][b]);
        let response = self.response(both.as_ref())?;
        let square: f64 = response
            .col_iter()
            .map(|pair| (pair[0] - pair[1]).powi(2))
            .sum();
        Ok(if square.is_nan() {
            f64::INFINITY
        } else {
            square
        })
    }
}

/// What the emulator expects of its own error over one posterior.
#[derive(Clone, Debug)]
pub(crate) struct Expected {
    /// The squared error for σ = 1.
    pub gain: f64,
    /// σ² at each draw.
    pub variances: Vec<f64>,
    /// The σ² under which the draws were made, where that may be far above their own.
    pub carried: f64,
    /// Whether the model may have no value at each draw.
    pub is_doubtful: Vec<bool>,
    /// The share of their mean that counts towards a shift of the posterior.
    share: f64,
}

/// A squared error as a fresh call found it, and as the emulator expected it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Check {
    pub found: f64,
    pub expected: f64,
}

impl Expected {
    /// At the coordinates (d, n) of draws in random order, which are the points of `uncertainty`
    /// from `first` on.
    pub fn new(
        emulator: &Emulator,
        gauge: &Gauge,
        coordinates: MatRef<f64>,
        (uncertainty, first): (&Uncertainty, usize),
    ) -> Result<Self, Error> {
        let predicted =
            emulator.predict(coordinates.subcols(0, coordinates.ncols().min(GAIN_DRAWS)));
        let mut gain = 0.0;
        for values in predicted.row_iter() {
            let slopes = gauge.slopes(emulator, &Vec::from_iter(values.iter().copied()))?;
            gain += slopes
                .col_iter()
                .flat_map(|slopes| slopes.iter())
                .map(|slope| slope * slope)
                .sum::<f64>();
        }
        let variances = uncertainty.variances[first..][..coordinates.ncols()].to_vec();
        let count = variances.len().min(DRAWS);
        let covariances = uncertainty.covariances(first, count);
        let own: f64 = variances[..count].iter().sum();
        let between = covariances
            .col_iter()
            .flat_map(|column| column.iter())
            .sum::<f64>()
            - own;
        let common = between / (own * (count - 1) as f64);
        let common = if common.is_finite() {
            common.clamp(0.0, 1.0)
        } else {
            1.0
        };
        Ok(Self {
            gain: gain / predicted.nrows() as f64,
            variances,
            carried: 0.0,
            is_doubtful: (emulator.failed.as_ref())
                .map_or(vec![false; coordinates.ncols()], |region| {
                    region.may_contain(coordinates)
                }),
            share: VARYING_SHARE + (1.0 - VARYING_SHARE) * common,
        })
    }

    /// For a posterior with this many solutions. An error that differs between them moves their
    /// weights, and does not average out.
    pub fn with_solutions(mut self, count: usize) -> Self {
        if count > 1 {
            self.share = 1.0;
        }
        self
    }

    pub fn mean_variance(&self) -> f64 {
        self.variances.iter().sum::<f64>() / self.variances.len() as f64
    }

    /// The squared error where σ² is `variance`.
    pub fn squared_error(&self, variance: f64) -> f64 {
        self.gain * variance + LEFT_OUT * LEFT_OUT
    }

    /// Whether it matters to the posterior which of two σ² its likelihood carries.
    pub fn tells_apart(&self, [one, other]: [f64; 2]) -> bool {
        self.gain * (one - other).abs() > 0.25 && one.max(other) > 2.0 * one.min(other)
    }

    /// About how many standard deviations the posterior may be off, given the observation's `own` checks.
    pub fn shift(&self, calibration: f64, own: &[Check]) -> f64 {
        // Too large an error widens a posterior as well.
        let variance = self.mean_variance().max(0.5 * self.carried);
        let estimate = calibration * self.squared_error(variance);
        let total = ESTIMATE_WEIGHT * estimate + own.iter().map(|check| check.found).sum::<f64>();
        let doubtful = self
            .is_doubtful
            .iter()
            .filter(|&&doubtful| doubtful)
            .count() as f64;
        let at_edge = EDGE_SHIFT * doubtful / self.is_doubtful.len() as f64;
        (self.share * total / (ESTIMATE_WEIGHT + own.len() as f64) + at_edge * at_edge).sqrt()
    }
}

/// The factor by which squared errors are larger than expected. No one check can decide it.
pub(crate) fn calibration(checks: &[Check]) -> Option<f64> {
    const LEAST: f64 = 0.1;
    let found: f64 = checks
        .iter()
        .map(|check| (check.found / (1.0 + check.expected)).min(25.0))
        .sum();
    let expected: f64 = checks
        .iter()
        .map(|check| check.expected / (1.0 + check.expected))
        .sum();
    (checks.len() >= 3).then(|| (found / expected).max(LEAST))
}
