//! The mixture type.

use std::convert::Infallible;

use covariance::{Covariance, Full};
use faer::{Mat, MatMut, MatRef};
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::draws::{Normal, draw};
use crate::error::{expect_finite, expect_len, require};
use crate::{Components, GmmError, Marginal, Merger};

/// Σₖ wₖ N(μₖ, Cₖ), with at least one component and weights that sum to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    try_from = "Unchecked<C>",
    bound(deserialize = "C: Covariance + Deserialize<'de>")
)]
pub struct Mixture<C = Full> {
    weights: Vec<f64>,
    means: Vec<f64>,
    covariances: Vec<C>,
}

#[derive(Deserialize)]
struct Unchecked<C> {
    weights: Vec<f64>,
    means: Vec<f64>,
    covariances: Vec<C>,
}

impl<C: Covariance> TryFrom<Unchecked<C>> for Mixture<C> {
    type Error = GmmError;

    fn try_from(parts: Unchecked<C>) -> Result<Self, GmmError> {
        let count = parts.weights.len();
        let dim = parts.means.len() / count.max(1);
        expect_len("values in the means", dim * count, parts.means.len())?;
        let means = MatRef::from_column_major_slice(&parts.means, dim, count);
        Self::new(parts.weights, means, parts.covariances)
    }
}

impl<C: Covariance> Mixture<C> {
    /// From weights, which are scaled to sum to 1, and one column of `means` for each.
    pub fn new(
        mut weights: Vec<f64>,
        means: MatRef<'_, f64>,
        covariances: Vec<C>,
    ) -> Result<Self, GmmError> {
        expect_len("means", weights.len(), means.ncols())?;
        expect_len("covariances", weights.len(), covariances.len())?;
        for covariance in &covariances {
            expect_len(
                "dimensions in a covariance",
                means.nrows(),
                covariance.dim(),
            )?;
        }
        expect_finite("mean", means)?;
        for &weight in &weights {
            require(weight >= 0.0, "a weight", weight, "zero or more")?;
        }
        let total: f64 = weights.iter().sum();
        require(
            total.is_normal(),
            "the sum of the weights",
            total,
            "positive and finite",
        )?;
        // Weights that are already normalised keep their bits, so a saved fit resumes exactly.
        if (total - 1.0).abs() > 2.0 * weights.len() as f64 * f64::EPSILON {
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        let means = vecmath::packed_columns(means).into_owned();
        Ok(Self {
            weights,
            means,
            covariances,
        })
    }

    /// The number of dimensions.
    pub fn dim(&self) -> usize {
        self.covariances[0].dim()
    }

    /// The number of components.
    pub fn n_components(&self) -> usize {
        self.weights.len()
    }

    /// The components' weights.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The components' means, as columns.
    pub fn means(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.means, self.dim(), self.n_components())
    }

    /// The mean of one component.
    pub fn component_mean(&self, component: usize) -> &[f64] {
        &self.means[component * self.dim()..][..self.dim()]
    }

    /// The components' covariances.
    pub fn covariances(&self) -> &[C] {
        &self.covariances
    }

    /// The mean of the whole mixture.
    pub fn mean(&self) -> Vec<f64> {
        let mut mean = vec![0.0; self.dim()];
        crate::components::weighted_mean(&self.weights, &self.means, &mut mean);
        mean
    }

    /// The covariance of the whole mixture.
    pub fn covariance(&self) -> Mat<f64> {
        self.to_components().covariance()
    }

    /// The law of one coordinate. Panics if there is no such coordinate.
    pub fn marginal(&self, coordinate: usize) -> Marginal {
        Marginal::new((0..self.n_components()).map(|k| {
            let variance = self.covariances[k].entry(coordinate, coordinate);
            (
                self.weights[k],
                self.component_mean(k)[coordinate],
                variance,
            )
        }))
    }

    /// `count` independent draws, as columns.
    pub fn sample<R: Rng + ?Sized>(&self, count: usize, rng: &mut R) -> Mat<f64> {
        let mut values = vec![0.0; self.dim() * count];
        self.sample_into(&mut values, rng);
        MatRef::from_column_major_slice(&values, self.dim(), count).to_owned()
    }

    /// Fills `out` with independent draws, end to end. Panics unless it holds a whole number.
    pub fn sample_into<R: Rng + ?Sized>(&self, out: &mut [f64], mut rng: &mut R) {
        let prepare =
            |k| Ok::<_, Infallible>(Normal::new(self.component_mean(k), &self.covariances[k]));
        let Ok(()) = draw(&self.weights, self.dim(), prepare, out, &mut rng);
    }

    /// At most `max_components` components, heaviest first: see [`Merger`].
    pub fn merge(&self, max_components: usize, threshold: f64) -> Result<Mixture, GmmError> {
        let mut merged = Components::new(self.dim());
        Merger::new(max_components, threshold)?.merge(&self.to_components(), &mut merged)?;
        merged.to_mixture()
    }

    /// The same mixture as plain arrays.
    pub fn to_components(&self) -> Components {
        let mut components = Components::new(self.dim());
        for (k, covariance) in self.covariances.iter().enumerate() {
            let (mean, matrix) = components.push(self.weights[k]);
            mean.copy_from_slice(self.component_mean(k));
            let matrix = MatMut::from_column_major_slice_mut(matrix, mean.len(), mean.len());
            covariance.add_into(matrix, 1.0);
        }
        components
    }
}

impl Components {
    /// Checks and factors the components.
    pub fn to_mixture(&self) -> Result<Mixture, GmmError> {
        let count = self.weights().len();
        let factored = (0..count)
            .map(|k| self.factor(k))
            .collect::<Result<_, _>>()?;
        let means = MatRef::from_column_major_slice(self.means(), self.dim(), count);
        Mixture::new(self.weights().to_vec(), means, factored)
    }
}
