//! The points being clustered.

use std::borrow::Cow;
use std::ops::Range;

use faer::MatRef;
use vecmath::packed_columns;

/// Points end to end, with their weights.
pub(crate) struct Sample<'a> {
    pub dimension: usize,
    values: Cow<'a, [f64]>,
    /// Scaled so that the largest is 1, which keeps weighted sums in range.
    weights: Option<Vec<f64>>,
}

impl<'a> Sample<'a> {
    pub fn new(points: MatRef<'a, f64>, weights: Option<&[f64]>) -> Self {
        let scaled = |weights: &[f64]| {
            let largest = weights.iter().copied().fold(0.0, f64::max);
            weights.iter().map(|weight| weight / largest).collect()
        };
        Self {
            dimension: points.nrows(),
            values: packed_columns(points),
            weights: weights.map(scaled),
        }
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.dimension
    }

    #[inline(always)]
    pub fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    /// The points from this one on, end to end.
    #[inline(always)]
    pub fn values_from(&self, index: usize) -> &[f64] {
        &self.values[index * self.dimension..]
    }

    pub fn columns(&self, block: Range<usize>) -> MatRef<'_, f64> {
        let values = &self.values[block.start * self.dimension..block.end * self.dimension];
        MatRef::from_column_major_slice(values, self.dimension, block.len())
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    #[inline(always)]
    pub fn weight(&self, index: usize) -> f64 {
        match &self.weights {
            Some(weights) => weights[index],
            None => 1.0,
        }
    }
}
