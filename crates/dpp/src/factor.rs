//! A set of points with the Cholesky factor of its kernel matrix.

use faer::{Accum, Mat, MatRef, RowRef};
use kernels::Kernel;
use vecmath::{LANES, Simd, Vector, dense, packed_columns, with_simd};

use crate::DppError;

/// Points Z and the lower triangular L with L Lᵀ = K_ZZ.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    dimension: usize,
    points: Vec<f64>,
    /// L is its top left corner; the rest is room to grow.
    storage: Mat<f64>,
}

impl Factor {
    pub(crate) fn new(dimension: usize) -> Self {
        Self {
            dimension,
            points: Vec::new(),
            storage: Mat::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.points.len() / self.dimension
    }

    pub(crate) fn points(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.points, self.dimension, self.len())
    }

    /// The variance left at the last point, given the others.
    pub(crate) fn last_residual(&self) -> f64 {
        self.storage[(self.len() - 1, self.len() - 1)].powi(2)
    }

    /// K_XZ L⁻ᵀ. The squared length of a row is the variance that Z explains at that point.
    pub(crate) fn whiten(&self, kernel: &dyn Kernel, points: MatRef<'_, f64>) -> Mat<f64> {
        let size = self.len();
        let mut features = Mat::zeros(points.ncols(), size);
        if size == 0 {
            return features;
        }
        if points.ncols() < LANES {
            let mut columns = Mat::zeros(size, points.ncols());
            kernel.block(self.points(), points, columns.as_mut());
            with_simd!(|simd| self.substitute(simd, &mut columns));
            features.copy_from(columns.transpose());
        } else {
            kernel.block(points, self.points(), features.as_mut());
            let lower = self.storage.submatrix(0, 0, size, size);
            dense::solve_lower(lower, features.as_mut().transpose_mut());
        }
        features
    }

    /// Forward substitution, for too few columns to fill a vector.
    #[inline(always)]
    fn substitute<S: Simd>(&self, simd: S, columns: &mut Mat<f64>) {
        let size = self.len();
        for j in 0..size {
            let lower = &self.storage.col_as_slice(j)[j..size];
            for column in 0..columns.ncols() {
                let values = &mut columns.col_as_slice_mut(column)[j..];
                values[0] /= lower[0];
                let solved = simd.splat(values[0]);
                for (rest, lower) in values[1..].chunks_mut(LANES).zip(lower[1..].chunks(LANES)) {
                    let (old, lower) =
                        (simd.load_partial(rest, 0.0), simd.load_partial(lower, 0.0));
                    lower.neg_mul_add(solved, old).store_partial(rest);
                }
            }
        }
    }

    /// Adds a point, given its row of [`whiten`](Self::whiten) and the variance left there.
    pub(crate) fn push(&mut self, point: &[f64], features: RowRef<'_, f64>, residual: f64) {
        let size = self.len();
        self.reserve(size + 1);
        let mut row = self.storage.as_mut().row_mut(size);
        row.as_mut().subcols_mut(0, size).copy_from(features);
        row[size] = residual.sqrt();
        self.points.extend_from_slice(point);
    }

    /// Adds points, each with its variance raised by the share `jitter`. An error adds none.
    pub(crate) fn extend(
        &mut self,
        kernel: &dyn Kernel,
        points: MatRef<'_, f64>,
        jitter: f64,
    ) -> Result<(), DppError> {
        let (size, added) = (self.len(), points.ncols());
        let mut corner = kernels::zero_matrix(added, added)?;
        let features = self.whiten(kernel, points);
        kernel.block(points, points, corner.as_mut());
        for i in 0..added {
            corner[(i, i)] = corner[(i, i)] * (1.0 + jitter) + f64::MIN_POSITIVE;
        }
        let (left, right) = (features.as_ref(), features.transpose());
        dense::multiply_lower(corner.as_mut(), Accum::Add, left, right, -1.0);
        dense::cholesky_in_place(corner.as_mut()).map_err(|_| DppError::Indefinite)?;

        self.reserve(size + added);
        let rows = self.storage.submatrix_mut(size, 0, added, size + added);
        let (mut old_columns, mut new_columns) = rows.split_at_col_mut(size);
        old_columns.copy_from(&features);
        new_columns.copy_from(&corner);
        self.points.extend_from_slice(&packed_columns(points));
        Ok(())
    }

    /// Removes a point. The later ones move up.
    pub(crate) fn remove(&mut self, index: usize) {
        let size = self.len();
        for j in 0..index {
            let column = self.storage.col_as_slice_mut(j);
            column.copy_within(index + 1..size, index);
        }
        // Without that row, L has one entry above the diagonal in each later column. Rotating
        // the removed point's column into each of them clears it.
        let mut spare = self.storage.col_as_slice(index)[..size].to_vec();
        with_simd!(|simd| for j in index + 1..size {
            let (left, right) = self.storage.as_mut().split_at_col_mut(j);
            let (target, source) = (left.col_mut(j - 1), right.col(0));
            let target = target.try_as_col_major_mut().expect("owned").as_slice_mut();
            let source = source.try_as_col_major().expect("owned").as_slice();
            rotate(
                simd,
                &source[j..size],
                &mut spare[j..],
                &mut target[j - 1..size - 1],
            );
        });
        let start = index * self.dimension;
        self.points.drain(start..start + self.dimension);
    }

    fn reserve(&mut self, size: usize) {
        if size > self.storage.nrows() {
            // An odd number of cache lines in each column spreads a row over the whole cache.
            let room = (size + size / 4).next_multiple_of(2 * LANES) + LANES;
            self.storage.resize_with(room, room, |_, _| 0.0);
        }
    }
}

/// The Givens rotation of `column` and `spare` that clears `spare[0]`; `column` goes to `out`.
#[inline(always)]
fn rotate<S: Simd>(simd: S, column: &[f64], spare: &mut [f64], out: &mut [f64]) {
    let length = (column[0] * column[0] + spare[0] * spare[0]).sqrt();
    let (cos, sin) = (
        simd.splat(column[0] / length),
        simd.splat(spare[0] / length),
    );
    let chunks = column.chunks(LANES).zip(spare.chunks_mut(LANES));
    for ((column, spare), out) in chunks.zip(out.chunks_mut(LANES)) {
        let (a, b) = (
            simd.load_partial(column, 0.0),
            simd.load_partial(spare, 0.0),
        );
        a.mul_add(cos, b * sin).store_partial(out);
        a.neg_mul_add(sin, b * cos).store_partial(spare);
    }
}
