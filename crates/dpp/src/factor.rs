//! A set of points with the Cholesky factor of its kernel matrix.

use faer::{Accum, Mat, MatMut, MatRef};
use kernels::Kernel;
use vecmath::{LANES, dense, dot, packed_columns};

use crate::DppError;
use crate::lower::Lower;

/// Points Z and the lower triangular L with L Lᵀ = K_ZZ.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    dimension: usize,
    points: Vec<f64>,
    lower: Lower,
}

impl Factor {
    pub(crate) fn new(dimension: usize) -> Self {
        Self {
            dimension,
            points: Vec::new(),
            lower: Lower::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.points.len() / self.dimension
    }

    pub(crate) fn points(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.points, self.dimension, self.len())
    }

    /// L. What lies above its diagonal means nothing.
    pub(crate) fn lower(&self) -> MatRef<'_, f64> {
        self.lower.view()
    }

    /// Keeps the first `size` points.
    pub(crate) fn truncate(&mut self, size: usize) {
        self.points.truncate(size * self.dimension);
        self.lower.truncate(size);
    }

    /// K_XZ L⁻ᵀ. The squared length of a row is the variance that Z explains at that point.
    pub(crate) fn whiten(&self, kernel: &dyn Kernel, points: MatRef<'_, f64>) -> Mat<f64> {
        let size = self.len();
        let mut features = Mat::zeros(points.ncols(), size);
        if size == 0 {
            return features;
        }
        if points.ncols() >= LANES / 2 {
            kernel.block(points, self.points(), features.as_mut());
            dense::solve_lower(self.lower(), features.as_mut().transpose_mut());
            return features;
        }
        for (row, point) in features
            .row_iter_mut()
            .zip(packed_columns(points).chunks(self.dimension))
        {
            let values = self.whiten_one(kernel, point, size);
            row.iter_mut()
                .zip(values)
                .for_each(|(out, value)| *out = value);
        }
        features
    }

    /// The first `size` values of one point's row of [`whiten`](Self::whiten).
    pub(crate) fn whiten_one(&self, kernel: &dyn Kernel, point: &[f64], size: usize) -> Vec<f64> {
        let mut values = Vec::with_capacity(size + LANES);
        values.resize(size, 0.0);
        let out = MatMut::from_column_major_slice_mut(&mut values, size, 1);
        let point = MatRef::from_column_major_slice(point, self.dimension, 1);
        kernel.block(self.points().subcols(0, size), point, out);
        self.lower.solve(&mut values);
        values
    }

    /// Adds a point, given its row of [`whiten`](Self::whiten) and the variance left there.
    pub(crate) fn push(&mut self, point: &[f64], features: &[f64], residual: f64) {
        self.lower.push(features, residual);
        self.points.extend_from_slice(point);
    }

    /// Adds points, each with its variance raised by the share `jitter`. An error adds none.
    pub(crate) fn extend(
        &mut self,
        kernel: &dyn Kernel,
        points: MatRef<'_, f64>,
        jitter: f64,
    ) -> Result<(), DppError> {
        let added = points.ncols();
        let raised = |variance: f64| variance * (1.0 + jitter) + f64::MIN_POSITIVE;
        if added == 1 {
            let point = packed_columns(points);
            let features = self.whiten_one(kernel, &point, self.len());
            let residual = raised(kernel.value(&point, &point)) - dot(&features, &features);
            let pushed = (residual > 0.0).then(|| self.push(&point, &features, residual));
            return pushed.ok_or(DppError::Indefinite);
        }
        let mut corner = kernels::zero_matrix(added, added)?;
        let features = self.whiten(kernel, points);
        kernel.block(points, points, corner.as_mut());
        for i in 0..added {
            corner[(i, i)] = raised(corner[(i, i)]);
        }
        let (left, right) = (features.as_ref(), features.transpose());
        dense::multiply_lower(corner.as_mut(), Accum::Add, left, right, -1.0);
        dense::cholesky_in_place(corner.as_mut()).map_err(|_| DppError::Indefinite)?;
        self.lower.extend(features.as_ref(), corner.as_ref());
        self.points.extend_from_slice(&packed_columns(points));
        Ok(())
    }
}
