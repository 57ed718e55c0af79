//! Gaussian noise that is correlated between bands.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::sync::Arc;

use faer::{Accum, Mat, MatMut, MatRef};
use run_control::Stream;
use serde::{Deserialize, Serialize};
use vecmath::dense;

use super::gaussian::whole_sd;
use super::independent::{check_shape, subtract_from};
use super::{AnyLikelihood, Gaussian};
use crate::checks::{covariance_factor, require, require_count};
use crate::{Band, Error, Likelihood, Row, RowLikelihood};

/// Gaussian, with one covariance matrix for all observations. Levels, if any, are the sds of
/// further independent noise. Missing bands are integrated out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>", into = "Vec<f64>")]
pub struct Correlated {
    covariance: Arc<[f64]>,
    cholesky: Arc<Mat<f64>>,
}

impl Correlated {
    /// With this covariance (D, D), row after row.
    pub fn new(covariance: Vec<f64>) -> Result<Self, Error> {
        let size = covariance.len().isqrt();
        require(size > 0, "the size of the covariance", "at least 1", size)?;
        Ok(Self {
            cholesky: Arc::new(covariance_factor(&covariance, size)?),
            covariance: covariance.into(),
        })
    }

    fn size(&self) -> usize {
        self.cholesky.nrows()
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        self.covariance[i * self.size() + j]
    }
}

impl From<Correlated> for Vec<f64> {
    fn from(noise: Correlated) -> Self {
        noise.covariance.to_vec()
    }
}

impl TryFrom<Vec<f64>> for Correlated {
    type Error = Error;

    fn try_from(covariance: Vec<f64>) -> Result<Self, Error> {
        Self::new(covariance)
    }
}

impl Likelihood for Correlated {
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        self.check(row.n_bands)?;
        let (bands, size) = (&row.bands, row.bands.len());
        let extra = |i: usize| whole_sd(&bands[i], model_error);
        let cholesky = if size == self.size() && (0..size).all(|i| extra(i) == 0.0) {
            Cow::Borrowed(&*self.cholesky)
        } else {
            let entry = |i: usize, j: usize| self.entry(bands[i].index, bands[j].index);
            let mut matrix = Mat::from_fn(size, size, entry);
            (0..size).for_each(|i| matrix[(i, i)] += extra(i).powi(2));
            let singular = |_| Error::Covariance("is too nearly singular".into());
            dense::cholesky_in_place(matrix.as_mut()).map_err(singular)?;
            Cow::Owned(matrix)
        };
        let log_det = dense::cholesky_log_det(Mat::as_ref(&cholesky));
        Ok(Box::new(Whitened {
            constant: -0.5 * (log_det + size as f64 * TAU.ln()),
            bands: bands.clone(),
            n_bands: row.n_bands,
            cholesky,
        }))
    }

    fn check(&self, n_bands: usize) -> Result<(), Error> {
        require_count(
            "rows in the noise covariance, one for each band",
            n_bands,
            self.size(),
        )
    }

    fn takes_model_error(&self) -> bool {
        true
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        let sd = self.entry(band.index, band.index).sqrt();
        [band.value, sd.hypot(band.level)]
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        self.check(levels.len())?;
        let (size, count) = (self.size(), values.len() / self.size());
        let mut normals = vec![0.0; values.len()];
        vecmath::variates::fill_normal(rng, &mut normals);
        let normals = MatRef::from_column_major_slice(&normals, size, count);
        let points = MatMut::from_column_major_slice_mut(values, size, count);
        dense::multiply(
            points,
            Accum::Add,
            Mat::as_ref(&self.cholesky),
            normals,
            1.0,
        );
        Gaussian.simulate(values, levels, rng)
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Correlated(self.clone()))
    }
}

struct Whitened<'a> {
    bands: Vec<Band>,
    n_bands: usize,
    cholesky: Cow<'a, Mat<f64>>,
    constant: f64,
}

impl RowLikelihood for Whitened<'_> {
    fn log_likelihood(&self, predicted: MatRef<f64>, out: &mut [f64]) -> Result<(), Error> {
        const TILE: usize = 136;
        check_shape(predicted, self.n_bands, out)?;
        let mut residuals = Mat::zeros(TILE.min(out.len()), self.bands.len());
        for (tile, out) in out.chunks_mut(TILE).enumerate() {
            let points = predicted.subrows(tile * TILE, out.len());
            self.residuals(points, residuals.subrows_mut(0, out.len()));
            out.fill(0.0);
            for band in 0..self.bands.len() {
                let pairs = out.iter_mut().zip(residuals.col_as_slice(band));
                pairs.for_each(|(cost, residual)| *cost += 0.5 * residual * residual);
            }
        }
        subtract_from(self.constant, out);
        Ok(())
    }

    fn saturated(&self) -> Option<f64> {
        Some(self.constant)
    }

    fn residuals(&self, predicted: MatRef<f64>, mut out: MatMut<f64>) {
        for (misses, band) in out.as_mut().col_iter_mut().zip(&self.bands) {
            faer::zip!(misses, predicted.col(band.index))
                .for_each(|faer::unzip!(miss, f)| *miss = f - band.value);
        }
        dense::solve_lower(Mat::as_ref(&self.cholesky), out.transpose_mut());
    }
}
