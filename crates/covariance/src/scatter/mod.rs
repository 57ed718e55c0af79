//! What a covariance is estimated from.

mod sum;

use faer::{Mat, MatRef};

pub use sum::{Pattern, ScatterSum};

use crate::CovarianceError;
use crate::error::expect_len;

/// The weighted mean of r rᵀ over residuals r.
#[derive(Clone, Copy, Debug)]
pub enum Scatter<'a> {
    /// The whole matrix. Only its lower triangle is read.
    Dense(MatRef<'a, f64>),
    /// Its diagonal; the other entries count as zero.
    Diagonal(&'a [f64]),
    /// Some of its entries, such as those within blocks; the others count as zero.
    Partial(&'a ScatterSum),
}

/// What keeps an estimate away from singular: one variance for each dimension.
///
/// An isotropic covariance uses their mean.
#[derive(Clone, Copy, Debug)]
pub enum Floor<'a> {
    /// Nothing: a singular scatter is an error.
    None,
    /// The likeliest covariance C for which C − diag(floor) is positive semidefinite. Under a
    /// fixed floor, EM's likelihood still never falls.
    Clamp(&'a [f64]),
    /// The floor is added to the diagonal.
    Add(&'a [f64]),
}

impl Scatter<'_> {
    /// The number of dimensions.
    pub fn dim(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.nrows(),
            Self::Diagonal(values) => values.len(),
            Self::Partial(sum) => sum.dim(),
        }
    }

    /// The entry at `(row, column)`, in either triangle.
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Dense(matrix) => matrix[(row.max(column), row.min(column))],
            Self::Diagonal(values) if row == column => values[row],
            Self::Diagonal(_) => 0.0,
            Self::Partial(sum) => sum.entry(row, column),
        }
    }

    /// The symmetric matrix.
    pub fn to_dense(&self) -> Mat<f64> {
        Mat::from_fn(self.dim(), self.dim(), |i, j| self.entry(i, j))
    }

    /// Checks the shape and the diagonal, and that `floor` suits them.
    pub(crate) fn check(&self, floor: Floor<'_>) -> Result<(), CovarianceError> {
        let dim = self.dim();
        if dim == 0 {
            return Err(CovarianceError::Empty);
        }
        if let Self::Dense(matrix) = self {
            expect_len("columns", dim, matrix.ncols())?;
        }
        if let Some(row) = (0..dim).find(|&i| !self.entry(i, i).is_finite()) {
            return Err(CovarianceError::NotFinite { row, column: row });
        }
        let (Floor::Clamp(values) | Floor::Add(values)) = floor else {
            return Ok(());
        };
        expect_len("variance floors", dim, values.len())?;
        match values.iter().position(|v| !(v.is_finite() && *v >= 0.0)) {
            Some(index) => Err(CovarianceError::Floor {
                index,
                value: values[index],
            }),
            None => Ok(()),
        }
    }
}

impl Floor<'_> {
    /// The same floor on some of the dimensions. Panics if they are out of range.
    pub fn part(self, dimensions: std::ops::Range<usize>) -> Self {
        match self {
            Self::None => Self::None,
            Self::Clamp(values) => Self::Clamp(&values[dimensions]),
            Self::Add(values) => Self::Add(&values[dimensions]),
        }
    }

    /// Floors a variance, with the one value that `pick` takes from the floors.
    pub(crate) fn apply(self, variance: f64, pick: impl Fn(&[f64]) -> f64) -> f64 {
        match self {
            Self::None => variance,
            Self::Clamp(values) => variance.max(pick(values)),
            Self::Add(values) => variance.max(0.0) + pick(values),
        }
    }
}
