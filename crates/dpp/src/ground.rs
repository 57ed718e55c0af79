//! The points that a draw chooses from.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use kernels::{Kernel, check_points};
use run_control::{Observer, map_blocks, on_pool};

use crate::DppError;
use crate::factor::Factor;

/// A residual variance under this share of the point's own variance counts as zero.
pub(crate) const NEGLIGIBLE: f64 = 1e-11;

/// Checked points, their kernel, and the observer of the call.
pub(crate) struct Ground<'a> {
    pub(crate) kernel: &'a dyn Kernel,
    pub(crate) observer: &'a dyn Observer,
    pub(crate) dimension: usize,
    pub(crate) variances: Vec<f64>,
    values: Cow<'a, [f64]>,
}

impl<'a> Ground<'a> {
    pub(crate) fn new(
        kernel: &'a dyn Kernel,
        points: MatRef<'a, f64>,
        observer: &'a dyn Observer,
    ) -> Result<Self, DppError> {
        check_points(points)?;
        kernel.check_dimension(points.nrows())?;
        let mut variances = vec![0.0; points.ncols()];
        kernel.diagonal(points, &mut variances);
        let invalid = |value: &f64| !(0.0..f64::INFINITY).contains(value);
        if let Some(point) = variances.iter().position(invalid) {
            let value = variances[point];
            return Err(DppError::Variance { point, value });
        }
        Ok(Self {
            kernel,
            observer,
            dimension: points.nrows(),
            variances,
            values: vecmath::packed_columns(points),
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.variances.len()
    }

    pub(crate) fn point(&self, index: usize) -> &[f64] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    pub(crate) fn points(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.dimension, self.len())
    }

    /// These points, as columns.
    pub(crate) fn gather(&self, indices: &[usize]) -> Mat<f64> {
        let mut points = Mat::zeros(self.dimension, indices.len());
        for (j, &index) in indices.iter().enumerate() {
            points
                .col_as_slice_mut(j)
                .copy_from_slice(self.point(index));
        }
        points
    }

    /// Does work with many parallel loops: on the pool, unless waking it would take longer.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.len() <= 128 {
            work()
        } else {
            on_pool(work)
        }
    }

    /// [`Factor::whiten`] for every point.
    pub(crate) fn features(&self, given: &Factor) -> Result<Mat<f64>, DppError> {
        const BLOCK: usize = 128;
        let mut features = kernels::zero_matrix(self.len(), given.len())?;
        let blocks = map_blocks(self.len(), BLOCK, |block| {
            let points = self.points().subcols(block.start, block.len());
            self.observer
                .check()
                .map(|()| given.whiten(self.kernel, points))
        })?;
        for (i, block) in blocks.iter().enumerate() {
            features
                .subrows_mut(i * BLOCK, block.nrows())
                .copy_from(block);
        }
        Ok(features)
    }

    /// The variance left at each of `indices`, whose whitened covariances are the rows of `features`.
    pub(crate) fn residuals(
        &self,
        indices: impl Iterator<Item = usize> + Clone,
        features: &Mat<f64>,
    ) -> Result<Vec<f64>, DppError> {
        let mut residuals: Vec<f64> = indices.clone().map(|i| self.variances[i]).collect();
        for j in 0..features.ncols() {
            for (residual, feature) in residuals.iter_mut().zip(features.col_as_slice(j)) {
                *residual -= feature * feature;
            }
        }
        for (residual, i) in residuals.iter_mut().zip(indices) {
            *residual = self.counted(i, *residual)?;
        }
        Ok(residuals)
    }

    /// The variance left at one point, given its whitened covariances.
    pub(crate) fn residual(&self, index: usize, features: &[f64]) -> Result<f64, DppError> {
        self.counted(
            index,
            self.variances[index] - vecmath::dot(features, features),
        )
    }

    /// A point's residual variance, or zero if that is negligible.
    #[inline]
    pub(crate) fn counted(&self, index: usize, residual: f64) -> Result<f64, DppError> {
        match residual {
            _ if !residual.is_finite() => Err(DppError::Indefinite),
            _ if residual <= NEGLIGIBLE * self.variances[index] => Ok(0.0),
            _ => Ok(residual),
        }
    }
}
