//! A mixture as plain arrays.

use covariance::Full;
use faer::{Mat, MatRef};
use rand::Rng;
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, ln, with_simd};

use crate::draws::{Normal, draw};
use crate::error::{expect_len, require};
use crate::{GmmError, Marginal};
use vecmath::panels::log_normal;

/// Weighted Gaussians, neither checked nor factored: cheap to refill for each of many mixtures.
///
/// Moments assume that the weights sum to 1. With no components they are NaN.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Components {
    dim: usize,
    weights: Vec<f64>,
    means: Vec<f64>,
    covariances: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    dim: usize,
    weights: Vec<f64>,
    means: Vec<f64>,
    covariances: Vec<f64>,
}

impl TryFrom<Unchecked> for Components {
    type Error = GmmError;

    fn try_from(parts: Unchecked) -> Result<Self, GmmError> {
        let (dim, weights, means, covariances) =
            (parts.dim, parts.weights, parts.means, parts.covariances);
        require(dim > 0, "the dimension", 0.0, "at least 1")?;
        expect_len(
            "values in the means",
            weights.len().saturating_mul(dim),
            means.len(),
        )?;
        expect_len(
            "values in the covariances",
            means.len().saturating_mul(dim),
            covariances.len(),
        )?;
        Ok(Self {
            dim,
            weights,
            means,
            covariances,
        })
    }
}

impl Components {
    /// No components yet, in `dim` dimensions. Panics if `dim` is 0.
    pub fn new(dim: usize) -> Self {
        Self::with_capacity(dim, 0)
    }

    /// The same, with room for `count`.
    pub fn with_capacity(dim: usize, count: usize) -> Self {
        assert!(dim > 0, "at least one dimension");
        Self {
            dim,
            weights: Vec::with_capacity(count),
            means: Vec::with_capacity(count * dim),
            covariances: Vec::with_capacity(count * dim * dim),
        }
    }

    /// Removes every component, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.weights.clear();
        self.means.clear();
        self.covariances.clear();
    }

    /// Adds a component, and returns its mean and its covariance matrix, all zeros, to be filled.
    #[inline]
    pub fn push(&mut self, weight: f64) -> (&mut [f64], &mut [f64]) {
        let (means_end, covariances_end) = (self.means.len(), self.covariances.len());
        self.weights.push(weight);
        self.means.resize(means_end + self.dim, 0.0);
        self.covariances
            .resize(covariances_end + self.dim * self.dim, 0.0);
        (
            &mut self.means[means_end..],
            &mut self.covariances[covariances_end..],
        )
    }

    /// Adds a component with this mean and covariance matrix. Panics if a length is wrong.
    #[inline]
    pub fn push_from(
        &mut self,
        weight: f64,
        mean: impl ExactSizeIterator<Item = f64>,
        covariance: &[f64],
    ) {
        assert_eq!(
            (mean.len(), covariance.len()),
            (self.dim, self.dim * self.dim)
        );
        self.weights.push(weight);
        self.means.extend(mean);
        self.covariances.extend_from_slice(covariance);
    }

    /// The number of dimensions.
    #[inline]
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The weights.
    #[inline]
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The weights, to be changed.
    pub fn weights_mut(&mut self) -> &mut [f64] {
        &mut self.weights
    }

    /// The means, end to end.
    #[inline]
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The covariance matrices, end to end.
    #[inline]
    pub fn covariances(&self) -> &[f64] {
        &self.covariances
    }

    /// Each component's weight, mean and covariance matrix.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (f64, &[f64], &[f64])> + Clone {
        let dim = self.dim;
        self.weights.iter().enumerate().map(move |(k, weight)| {
            let matrix = &self.covariances[k * dim * dim..][..dim * dim];
            (*weight, &self.means[k * dim..][..dim], matrix)
        })
    }

    /// Writes the mixture's mean and covariance matrix. Panics if a length is wrong.
    pub fn moments_into(&self, mean: &mut [f64], covariance: &mut [f64]) {
        let dim = self.dim;
        assert_eq!((mean.len(), covariance.len()), (dim, dim * dim));
        if self.weights.is_empty() {
            mean.fill(f64::NAN);
            covariance.fill(f64::NAN);
            return;
        }
        weighted_mean(&self.weights, &self.means, mean);
        with_simd!(
            |simd| for (j, column) in covariance.chunks_exact_mut(dim).enumerate() {
                for start in (0..dim).step_by(LANES) {
                    let centre = simd.load_partial(&mean[start..], 0.0);
                    let mut total = simd.zero();
                    for (weight, own_mean, matrix) in self.iter() {
                        let spread = simd.load_partial(&own_mean[start..], 0.0) - centre;
                        let within = simd.load_partial(&matrix[j * dim + start..], 0.0);
                        let entry = spread.mul_add(simd.splat(own_mean[j] - mean[j]), within);
                        total = entry.mul_add(simd.splat(weight), total);
                    }
                    total.store_partial(&mut column[start..]);
                }
            }
        );
    }

    /// The mixture's covariance.
    pub fn covariance(&self) -> Mat<f64> {
        let (mut mean, mut matrix) = (vec![0.0; self.dim], vec![0.0; self.dim * self.dim]);
        self.moments_into(&mut mean, &mut matrix);
        MatRef::from_column_major_slice(&matrix, self.dim, self.dim).to_owned()
    }

    /// The log density at one point. Panics if its length is wrong.
    pub fn log_density(&self, point: &[f64]) -> f64 {
        let dim = self.dim;
        assert_eq!(point.len(), dim);
        let weighty: Vec<_> = self.iter().filter(|part| part.0 > 0.0).collect();
        let mut logs = Vec::with_capacity(weighty.len() + LANES);
        // Eight components side by side.
        let mut rows = vec![[0.0; LANES]; dim * (dim + 3) / 2];
        for group in weighty.chunks(LANES) {
            let mut weights = [0.0; LANES];
            for lane in 0..LANES {
                let (weight, mean, matrix) = group[lane.min(group.len() - 1)];
                weights[lane] = weight;
                let lower = (0..dim).flat_map(|i| &matrix[i * dim..][..=i]).copied();
                let residual = point.iter().zip(mean).map(|(x, m)| x - m);
                let mut places = rows.iter_mut();
                lower
                    .chain(residual)
                    .for_each(|value| places.next().expect("a row for each")[lane] = value);
            }
            let found = with_simd!(|simd| (ln(simd, simd.vector(weights))
                + log_normal(simd, &mut rows, dim))
            .to_array());
            logs.extend(&found[..group.len()]);
        }
        vecmath::log_sum_exp(&logs)
    }

    /// The law of one coordinate. Panics if there is no such coordinate.
    pub fn marginal(&self, coordinate: usize) -> Marginal {
        self.truncated_marginal(coordinate, f64::NEG_INFINITY, f64::INFINITY)
    }

    /// The law of one coordinate, given that it lies between `lower` and `upper`.
    pub fn truncated_marginal(&self, coordinate: usize, lower: f64, upper: f64) -> Marginal {
        let on_diagonal = coordinate * (self.dim + 1);
        let parts = self
            .iter()
            .map(|(weight, mean, matrix)| (weight, mean[coordinate], matrix[on_diagonal]));
        Marginal::truncated(parts, lower, upper)
    }

    /// [`Mixture::sample_into`](crate::Mixture::sample_into), which factors only the components that are drawn from.
    pub fn sample_into<R: Rng + ?Sized>(
        &self,
        out: &mut [f64],
        mut rng: &mut R,
    ) -> Result<(), GmmError> {
        require(
            !self.weights.is_empty(),
            "the number of components",
            0.0,
            "at least 1",
        )?;
        let prepare = |k: usize| {
            Ok(Normal::new(
                &self.means[k * self.dim..][..self.dim],
                &self.factor(k)?,
            ))
        };
        draw(&self.weights, self.dim, prepare, out, &mut rng)
    }

    pub(crate) fn factor(&self, component: usize) -> Result<Full, GmmError> {
        let dim = self.dim;
        let matrix = &self.covariances[component * dim * dim..][..dim * dim];
        Full::mended(dim, |i, j| matrix[i + j * dim])
            .map_err(|source| GmmError::Covariance { component, source })
    }
}

/// Σₖ wₖ μₖ, for means that lie end to end.
pub(crate) fn weighted_mean(weights: &[f64], means: &[f64], out: &mut [f64]) {
    let dim = out.len();
    with_simd!(|simd| for start in (0..dim).step_by(LANES) {
        let mut total = simd.zero();
        for (k, weight) in weights.iter().enumerate() {
            let mean = simd.load_partial(&means[k * dim + start..], 0.0);
            total = mean.mul_add(simd.splat(*weight), total);
        }
        total.store_partial(&mut out[start..]);
    });
}
