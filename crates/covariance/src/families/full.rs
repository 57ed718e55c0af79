//! The unconstrained covariance.

use faer::{Accum, Mat, MatRef};
use serde::{Deserialize, Serialize};
use vecmath::{cholesky, dense};

use crate::error::expect_len;
use crate::{Covariance, CovarianceError, CovarianceKind, Floor, Form, Scatter};

/// Mirrored entries may differ by this share of √(Cᵢᵢ Cⱼⱼ), as after rounding to single precision.
const SYMMETRY_TOLERANCE: f64 = 1e-6;

/// Any positive definite matrix. It is factored once, when made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<f64>", into = "Vec<f64>")]
pub struct Full {
    dim: usize,
    /// The matrix and then its Cholesky factor, each column by column.
    storage: Vec<f64>,
}

impl Full {
    /// The covariance with this symmetric matrix.
    pub fn new(matrix: MatRef<'_, f64>) -> Result<Self, CovarianceError> {
        expect_len("columns", matrix.nrows(), matrix.ncols())?;
        for column in 0..matrix.ncols() {
            for row in column + 1..matrix.nrows() {
                let scale = matrix[(row, row)].sqrt() * matrix[(column, column)].sqrt();
                let gap = (matrix[(row, column)] - matrix[(column, row)]).abs();
                if !gap.is_finite() {
                    return Err(CovarianceError::NotFinite { row, column });
                }
                if gap > SYMMETRY_TOLERANCE * scale {
                    return Err(CovarianceError::NotSymmetric { row, column });
                }
            }
        }
        Self::from_lower(matrix.nrows(), |i, j| matrix[(i, j)])
    }

    /// The covariance whose entry at `(row, column)`, for `row ≥ column`, is `entry(row, column)`.
    pub fn from_lower(
        dim: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Result<Self, CovarianceError> {
        if dim == 0 {
            return Err(CovarianceError::Empty);
        }
        let mut storage = vec![0.0; 2 * dim * dim];
        let (matrix, factor) = storage.split_at_mut(dim * dim);
        for column in 0..dim {
            for row in column..dim {
                let value = entry(row, column);
                if !value.is_finite() {
                    return Err(CovarianceError::NotFinite { row, column });
                }
                matrix[row + column * dim] = value;
                matrix[column + row * dim] = value;
                factor[row + column * dim] = value;
            }
        }
        cholesky::factor(factor, dim)
            .map_err(|index| CovarianceError::NotPositiveDefinite { index })?;
        Ok(Self { dim, storage })
    }

    /// [`from_lower`](Self::from_lower) for a matrix that is positive definite but for rounding:
    /// eigenvalues that rounding has swallowed are raised to its level.
    pub fn mended(
        dim: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Result<Self, CovarianceError> {
        Self::from_lower(dim, &entry).or_else(|_| {
            let matrix = Mat::from_fn(dim, dim, |i, j| entry(i.max(j), i.min(j)));
            Self::estimate(
                &(),
                Scatter::Dense(matrix.as_ref()),
                Floor::Clamp(&vec![0.0; dim]),
            )
        })
    }

    /// The symmetric matrix.
    #[inline]
    pub fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.storage[..self.dim * self.dim], self.dim, self.dim)
    }

    /// The lower Cholesky factor.
    #[inline]
    pub fn factor(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.storage[self.dim * self.dim..], self.dim, self.dim)
    }

    fn with_added(scatter: Scatter<'_>, added: &[f64], sign: f64) -> Result<Self, CovarianceError> {
        Self::from_lower(scatter.dim(), |i, j| {
            scatter.entry(i, j) + if i == j { sign * added[i] } else { 0.0 }
        })
    }

    /// Raises to 1 the smaller eigenvalues of the scatter, in units in which the floor is I.
    fn clamped(scatter: Scatter<'_>, floors: &[f64]) -> Result<Self, CovarianceError> {
        let dim = scatter.dim();
        // A floor below the scatter's own rounding would not keep it positive definite.
        let rounding = 4.0 * (dim * dim) as f64 * f64::EPSILON;
        let floor_of = |i: usize| floors[i].max(rounding * scatter.entry(i, i));
        let floors: Vec<f64> = (0..dim).map(floor_of).collect();
        match Self::with_added(scatter, &floors, -1.0) {
            Ok(_) => return Self::from_lower(dim, |i, j| scatter.entry(i, j)),
            Err(CovarianceError::NotPositiveDefinite { .. }) => {}
            Err(error) => return Err(error),
        }
        if let Some(index) = floors.iter().position(|floor| *floor <= 0.0) {
            return Err(CovarianceError::NotPositiveDefinite { index });
        }
        let units: Vec<f64> = floors.iter().map(|floor| floor.sqrt()).collect();
        let scaled = Mat::from_fn(dim, dim, |i, j| scatter.entry(i, j) / units[i] / units[j]);
        if let Some(excess) = low_rank_excess(&scaled) {
            return Self::from_lower(dim, |i, j| {
                units[i] * units[j] * (excess[(i, j)] + f64::from(i == j))
            });
        }
        let (values, vectors) = dense::symmetric_eigen(scaled.as_ref())
            .ok_or(CovarianceError::NotPositiveDefinite { index: 0 })?;
        let low = values.partition_point(|value| *value < 1.0);
        let lift = Mat::from_fn(dim, low, |i, j| {
            units[i] * vectors[(i, j)] * (1.0 - values[j]).sqrt()
        });
        let mut matrix = scatter.to_dense();
        dense::multiply_lower(
            matrix.as_mut(),
            Accum::Add,
            lift.as_ref(),
            lift.transpose(),
            1.0,
        );
        Self::from_lower(dim, |i, j| matrix[(i, j)])
    }
}

/// The lower triangle of a large matrix of low rank, with 1 taken from each eigenvalue above 1 and
/// the others made 0. From few samples of thousands of bands, a whole eigendecomposition would take
/// minutes, and could not be interrupted.
fn low_rank_excess(matrix: &Mat<f64>) -> Option<Mat<f64>> {
    const LEAST_DIM: usize = 256;
    let dim = matrix.nrows();
    if dim < LEAST_DIM {
        return None;
    }
    // Pivoted Cholesky, until the trace that is left is far under 1.
    let (mut left, mut root) = (Vec::from_iter((0..dim).map(|i| matrix[(i, i)])), Vec::new());
    loop {
        let pivot = (0..dim).max_by(|&i, &j| left[i].total_cmp(&left[j]))?;
        if left[pivot] * dim as f64 <= 0.1 {
            break;
        } else if 4 * root.len() >= dim * dim {
            return None;
        }
        let (mut column, scale) = (
            matrix.col_as_slice(pivot).to_vec(),
            left[pivot].sqrt().recip(),
        );
        for earlier in root.chunks(dim) {
            let earlier: &[f64] = earlier;
            vecmath::add_scaled(&mut column, -earlier[pivot], earlier);
        }
        for (value, left) in column.iter_mut().zip(&mut left) {
            *value *= scale;
            *left -= *value * *value;
        }
        root.extend(column);
    }
    let (root, mut excess) = (
        MatRef::from_column_major_slice(&root, dim, root.len() / dim),
        Mat::zeros(dim, dim),
    );
    if root.ncols() > 0 {
        let (values, vectors) =
            dense::symmetric_eigen(dense::product(root.transpose(), root).as_ref())?;
        let shrunk = Mat::from_fn(values.len(), values.len(), |i, j| {
            vectors[(i, j)] * (1.0 - values[j].max(1.0).recip()).sqrt()
        });
        let root = dense::product(root, shrunk.as_ref());
        dense::multiply_lower(
            excess.as_mut(),
            Accum::Add,
            root.as_ref(),
            root.transpose(),
            1.0,
        );
    }
    Some(excess)
}

impl Covariance for Full {
    type Structure = ();

    fn kind(_: &()) -> CovarianceKind {
        CovarianceKind::Full
    }

    fn estimate(_: &(), scatter: Scatter<'_>, floor: Floor<'_>) -> Result<Self, CovarianceError> {
        scatter.check(floor)?;
        match floor {
            Floor::None => Self::from_lower(scatter.dim(), |i, j| scatter.entry(i, j)),
            Floor::Clamp(floors) => Self::clamped(scatter, floors),
            // What is added may be lost to rounding beside a large, singular scatter.
            Floor::Add(floors) => {
                Self::with_added(scatter, floors, 1.0).or_else(|_| Self::clamped(scatter, floors))
            }
        }
    }

    fn structure(&self) {}

    #[inline]
    fn dim(&self) -> usize {
        self.dim
    }

    #[inline]
    fn form(&self) -> Form<'_> {
        Form::Dense {
            matrix: self.matrix(),
            factor: self.factor(),
        }
    }
}

/// From the entries of a square matrix.
impl TryFrom<Vec<f64>> for Full {
    type Error = CovarianceError;

    fn try_from(entries: Vec<f64>) -> Result<Self, CovarianceError> {
        let dim = entries.len().isqrt();
        expect_len("covariance entries", dim * dim, entries.len())?;
        Self::new(MatRef::from_column_major_slice(&entries, dim, dim))
    }
}

impl From<Full> for Vec<f64> {
    fn from(mut full: Full) -> Self {
        full.storage.truncate(full.dim * full.dim);
        full.storage
    }
}
