//! Hidden factors from the spectrum of a component's residuals.

use faer::Mat;

use crate::principal::leading_directions;

/// The leading principal directions of scaled residuals.
pub(super) struct Spectrum {
    /// The unit of each band.
    units: Vec<f64>,
    /// Falling variances.
    values: Vec<f64>,
    directions: Mat<f64>,
    /// The total variance, in all directions.
    total: f64,
}

impl Spectrum {
    pub fn new(mut residuals: Mat<f64>, variances: &[f64], rank: usize, seed: u64) -> Self {
        let units: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let scales: Vec<f64> = units.iter().map(|unit| unit.recip()).collect();
        let mut total = 0.0;
        for i in 0..residuals.ncols() {
            let column = residuals.col_as_slice_mut(i);
            for (value, scale) in column.iter_mut().zip(&scales) {
                *value *= scale;
            }
            total += vecmath::dot(column, column);
        }
        let (values, directions) = leading_directions(residuals.as_ref(), rank, 4, 2, seed);
        Self {
            units,
            values,
            directions,
            total,
        }
    }

    /// The mean variance in the directions after the first `hidden`.
    fn remainder(&self, hidden: usize) -> f64 {
        let explained: f64 = self.values.iter().take(hidden).sum();
        (self.total - explained).max(0.0) / (self.units.len() - hidden).max(1) as f64
    }

    /// The loadings (D × `hidden`) of probabilistic PCA.
    pub fn loadings(&self, hidden: usize) -> Mat<f64> {
        // With a factor for every direction, half of the least variance is left as noise.
        let least = self.values.get(hidden - 1).unwrap_or(&0.0);
        let noise = match hidden < self.units.len() {
            true => self.remainder(hidden),
            false => 0.5 * least,
        };
        let mut loadings = Mat::zeros(self.units.len(), hidden);
        for (h, value) in self.values.iter().take(hidden).enumerate() {
            // Zero loadings are a fixed point of EM, so each keeps some of its variance.
            let size = (value - noise).max(0.1 * value).sqrt();
            let scaled = self.directions.col_as_slice(h).iter().zip(&self.units);
            for (loading, (direction, unit)) in loadings.col_as_slice_mut(h).iter_mut().zip(scaled)
            {
                *loading = direction * unit * size;
            }
        }
        loadings
    }
}
