//! Known inputs, as a GLLiM takes them.
//!
//! Their leading principal components join x, and join y too, as bands with little noise. The usual
//! inversion then conditions on them.

use faer::{Mat, MatRef};
use forward_models::{ForwardModel, simulate_given};
use gllim_core::Fit;
use run_control::{Observer, child_seed, stream};
use serde::{Deserialize, Serialize};
use vecmath::dense::{product, symmetric_eigen};

use crate::training::Pairs;
use crate::{Error, Training};

const MAX_FEATURES: usize = 4;
/// A component with a smaller share of the variance is left out.
const LEAST_SHARE: f64 = 0.01;
/// The sd of a feature, which is that of a coordinate of the cube, and of its noise.
const FEATURE_SD: f64 = 0.29;
const FEATURE_NOISE: f64 = 0.005;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct GivenFeatures {
    mean: Vec<f64>,
    /// For each feature, its weight on each input.
    loadings: Vec<Vec<f64>>,
}

impl GivenFeatures {
    /// From the known inputs (G, n) of a sample of rows.
    pub fn new(given: MatRef<f64>) -> Self {
        let count = given.ncols() as f64;
        let mean: Vec<f64> = given
            .row_iter()
            .map(|row| row.iter().sum::<f64>() / count)
            .collect();
        let scale = |(row, mean): (faer::RowRef<f64>, &f64)| {
            let sd = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count).sqrt();
            if sd > 1e-12 * mean.abs() {
                sd.recip()
            } else {
                0.0
            }
        };
        let scales: Vec<f64> = given.row_iter().zip(&mean).map(scale).collect();
        let scores = Mat::from_fn(given.nrows(), given.ncols(), |i, j| {
            (given[(i, j)] - mean[i]) * scales[i]
        });
        // The rows are few, and the inputs may be many.
        let gram = product(scores.transpose(), scores.as_ref());
        let (values, vectors) = symmetric_eigen(gram.as_ref()).unwrap_or((Vec::new(), Mat::new()));
        let total: f64 = values.iter().sum();
        let loading = |k: usize| {
            let axis = product(scores.as_ref(), vectors.subcols(k, 1));
            let factor = FEATURE_SD * count.sqrt() / values[k];
            (axis.col_as_slice(0).iter().zip(&scales))
                .map(|(weight, scale)| weight * scale * factor)
                .collect()
        };
        let leading = (0..values.len()).rev().take(MAX_FEATURES);
        let loadings = leading
            .filter(|&k| values[k] > LEAST_SHARE * total)
            .map(loading)
            .collect();
        Self { mean, loadings }
    }

    pub fn len(&self) -> usize {
        self.loadings.len()
    }

    /// One feature of one column of known inputs.
    pub fn at(&self, feature: usize, given: MatRef<f64>, column: usize) -> f64 {
        let terms = given
            .col(column)
            .iter()
            .zip(&self.mean)
            .zip(&self.loadings[feature]);
        terms.map(|((x, mean), weight)| (x - mean) * weight).sum()
    }

    /// Trains on simulations at these known inputs (G, n).
    pub fn fit(
        &self,
        forward: &dyn ForwardModel,
        training: &Training,
        given: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<Fit, Error> {
        let tried = training.n_samples;
        let simulation = match simulate_given(forward, tried, given, &training.simulation, observer)
        {
            Err(forward_models::Error::NothingSimulated(_)) => {
                return Err(Error::TooFewValues { kept: 0, tried });
            }
            simulation => simulation?,
        };
        let features = Mat::from_fn(self.len(), given.ncols(), |k, column| {
            self.at(k, given, column)
        });
        let rng = &mut stream(child_seed(training.simulation.seed, 9), 0);
        let mut extended = |values: MatRef<f64>| {
            let mut noise = vec![0.0; self.len() * values.ncols()];
            vecmath::variates::fill_normal(rng, &mut noise);
            let mut noise = noise.into_iter().map(|normal| FEATURE_NOISE * normal);
            let mut out = Vec::with_capacity((values.nrows() + self.len()) * values.ncols());
            for (values, &column) in values.col_iter().zip(simulation.given_columns()) {
                out.extend(values.iter());
                let features = features.col_as_slice(column).iter().zip(&mut noise);
                out.extend(features.map(|(feature, noise)| feature + noise));
            }
            out
        };
        let (x, y) = (extended(simulation.x()), extended(simulation.y()));
        let sizes = [forward.n_parameters(), forward.n_bands()].map(|size| size + self.len());
        training.fit_pairs(&Pairs::squarable(x, y, sizes, tried)?, observer)
    }
}
