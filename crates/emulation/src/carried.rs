//! The emulator's error, carried into the likelihood.
//!
//! It adds σ² JᵀJ to the unit covariance of the residuals, where J is how they change with each
//! of its components. With JᵀJ = U Λ Uᵀ, whitening again shrinks their part along each column of U
//! by 1 / √(1 + σ²λ), and the log-determinant gains Σ ln(1 + σ²λ).

use std::fmt;

use faer::{Accum, Mat, MatMut, MatRef};
use inverse_problem::{Band, Likelihood, Row, RowLikelihood};
use run_control::Stream;
use vecmath::dense::{multiply, product};

use crate::accuracy::Gauge;
use crate::emulator::Emulator;
use crate::error::Error;
use crate::outputs::principal_axes;

/// U and Λ for one observation.
pub(crate) struct ErrorAxes {
    axes: Mat<f64>,
    gains: Vec<f64>,
}

impl ErrorAxes {
    /// The slopes are taken where the prediction is the observation.
    pub fn new(
        emulator: &Emulator,
        law: &dyn Likelihood,
        row: &Row,
        gauge: &Gauge,
    ) -> Result<Self, Error> {
        let mut values = vec![1.0; row.n_bands];
        for band in &row.bands {
            values[band.index] = law.gaussian_approximation(band)[0];
        }
        let slopes = gauge.slopes(emulator, &values)?;
        let axes = match slopes.nrows() {
            0 => Mat::zeros(slopes.ncols(), 0),
            count => principal_axes(slopes.as_ref(), 1e-3, count)?,
        };
        let along = product(slopes.as_ref(), axes.as_ref());
        let gains = (0..axes.ncols())
            .map(|k| vecmath::dot(along.col_as_slice(k), along.col_as_slice(k)))
            .collect();
        Ok(Self { axes, gains })
    }

    /// Whitens rows of residuals again, each with its σ², or all with the same one.
    pub fn shrink(&self, residuals: MatMut<f64>, variances: &[f64]) {
        let mut along = product(residuals.as_ref(), self.axes.as_ref());
        let rows = (along.nrows() / variances.len().max(1)).max(1);
        for (k, gain) in self.gains.iter().enumerate() {
            for (values, variance) in along.col_as_slice_mut(k).chunks_mut(rows).zip(variances) {
                let change = (1.0 + variance * gain).sqrt().recip() - 1.0;
                values.iter_mut().for_each(|value| *value *= change);
            }
        }
        multiply(
            residuals,
            Accum::Add,
            along.as_ref(),
            self.axes.transpose(),
            1.0,
        );
    }

    pub fn log_det(&self, variance: f64) -> f64 {
        self.gains
            .iter()
            .map(|gain| (variance * gain).ln_1p())
            .sum()
    }
}

/// A likelihood with the emulator's error at one σ². One that has no residuals is left as it is.
pub(crate) struct Carried<'a> {
    pub law: &'a dyn Likelihood,
    pub emulator: &'a Emulator,
    pub variance: f64,
    /// Where the noise is unknown, an estimate of it. The sampler then takes any model error for a
    /// mere unit, so σ² must grow with its square.
    pub usual_error: Option<f64>,
}

impl fmt::Debug for Carried<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} with an emulator's error", self.law)
    }
}

impl Likelihood for Carried<'_> {
    fn condition(
        &self,
        row: &Row,
        model_error: f64,
    ) -> Result<Box<dyn RowLikelihood + '_>, inverse_problem::Error> {
        let gauge = Gauge {
            likelihood: self.law.condition(row, model_error)?,
            bands: row.bands.len(),
        };
        let Some(saturated) = gauge.likelihood.saturated() else {
            return Ok(gauge.likelihood);
        };
        let axes = ErrorAxes::new(self.emulator, self.law, row, &gauge)
            .map_err(|error| inverse_problem::Error::Likelihood(error.into()))?;
        let growth = self.usual_error.map_or(1.0, |usual| model_error / usual);
        let variance = self.variance * growth * growth;
        let saturated = saturated - 0.5 * axes.log_det(variance);
        Ok(Box::new(CarriedRow {
            gauge,
            axes,
            variance,
            saturated,
        }))
    }

    fn is_gaussian(&self) -> bool {
        self.law.is_gaussian()
    }

    fn takes_model_error(&self) -> bool {
        self.law.takes_model_error()
    }

    fn needs_level(&self) -> bool {
        self.law.needs_level()
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        self.law.gaussian_approximation(band)
    }
}

struct CarriedRow<'a> {
    gauge: Gauge<'a>,
    axes: ErrorAxes,
    variance: f64,
    saturated: f64,
}

impl RowLikelihood for CarriedRow<'_> {
    fn log_likelihood(
        &self,
        predicted: MatRef<f64>,
        out: &mut [f64],
    ) -> Result<(), inverse_problem::Error> {
        let mut residuals = Mat::zeros(predicted.nrows(), self.gauge.bands);
        self.residuals(predicted, residuals.as_mut());
        out.fill(self.saturated);
        for band in 0..self.gauge.bands {
            out.iter_mut()
                .zip(residuals.col_as_slice(band))
                .for_each(|(out, r)| *out -= 0.5 * r * r);
        }
        out.iter_mut()
            .filter(|out| out.is_nan())
            .for_each(|out| *out = f64::NEG_INFINITY);
        Ok(())
    }

    fn saturated(&self) -> Option<f64> {
        Some(self.saturated)
    }

    fn residuals(&self, predicted: MatRef<f64>, mut out: MatMut<f64>) {
        self.gauge.likelihood.residuals(predicted, out.as_mut());
        self.axes.shrink(out, &[self.variance]);
    }

    fn normal_scores(&self, predicted: &[f64], rng: &mut Stream, out: &mut [f64]) {
        self.gauge.likelihood.normal_scores(predicted, rng, out);
        let scores = MatMut::from_column_major_slice_mut(out, 1, self.gauge.bands);
        self.axes.shrink(scores, &[self.variance]);
    }
}
