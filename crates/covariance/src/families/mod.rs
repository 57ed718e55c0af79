//! The trait, the verbs that follow from a covariance's form, and the built-in families.

mod any;
mod blocks;
mod diagonal;
mod full;

use std::fmt::Debug;

use faer::{Mat, MatMut, MatRef};
use vecmath::dense;
use vecmath::panels::Whitening;

pub use any::AnyCovariance;
pub use blocks::BlockDiagonal;
pub use diagonal::{Diag, Iso};
pub use full::Full;

use crate::{CovarianceError, CovarianceKind, Floor, Pattern, Scatter, ScatterSum};

/// A covariance as kernels read it.
#[derive(Clone, Copy, Debug)]
pub enum Form<'a> {
    /// This variance in every dimension.
    Isotropic(f64),
    /// These variances.
    Diagonal(&'a [f64]),
    /// Blocks, with zeros between them.
    Blocks(&'a BlockDiagonal),
    /// Any other covariance.
    Dense {
        /// The symmetric matrix, both triangles.
        matrix: MatRef<'a, f64>,
        /// Its lower Cholesky factor, with zeros above the diagonal.
        factor: MatRef<'a, f64>,
    },
}

/// A positive definite matrix C = L Lᵀ from some family, which can be estimated from a scatter.
///
/// The provided methods panic when an argument's shape does not match [`dim`](Self::dim).
pub trait Covariance: Clone + Debug + Send + Sync + 'static {
    /// What picks the family when the type alone does not: a kind, or the sizes of blocks.
    type Structure: Clone + Debug + PartialEq + Send + Sync + 'static;

    /// The narrowest built-in kind that holds the whole family. It decides which entries of a
    /// scatter [`estimate`](Self::estimate) is given.
    fn kind(structure: &Self::Structure) -> CovarianceKind;

    /// The family's likeliest member, for zero-mean Gaussian residuals with this scatter.
    fn estimate(
        structure: &Self::Structure,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<Self, CovarianceError>;

    /// The family of this value.
    fn structure(&self) -> Self::Structure;

    /// The number of dimensions.
    fn dim(&self) -> usize;

    /// The numbers, in the form that matches [`kind`](Self::kind).
    fn form(&self) -> Form<'_>;

    /// The number of free parameters.
    fn n_parameters(&self) -> usize {
        match self.form() {
            Form::Isotropic(_) => 1,
            Form::Diagonal(variances) => variances.len(),
            Form::Blocks(blocks) => blocks.blocks().map(|(_, b)| b.n_parameters()).sum(),
            Form::Dense { .. } => self.dim() * (self.dim() + 1) / 2,
        }
    }

    /// Whether every entry off the diagonal is zero, throughout the family.
    fn is_diagonal(&self) -> bool {
        matches!(self.form(), Form::Isotropic(_) | Form::Diagonal(_))
    }

    /// The entry at `(row, column)`.
    #[inline]
    fn entry(&self, row: usize, column: usize) -> f64 {
        match self.form() {
            Form::Dense { matrix, .. } => matrix[(row, column)],
            Form::Blocks(blocks) => blocks.value_at(row, column),
            _ if row != column => 0.0,
            Form::Diagonal(variances) => variances[row],
            Form::Isotropic(variance) => variance,
        }
    }

    /// The diagonal.
    fn variances(&self) -> Vec<f64> {
        (0..self.dim()).map(|i| self.entry(i, i)).collect()
    }

    /// The matrix.
    fn to_dense(&self) -> Mat<f64> {
        Mat::from_fn(self.dim(), self.dim(), |i, j| self.entry(i, j))
    }

    /// The form's numbers as [`AnyCovariance::from_values`](crate::AnyCovariance::from_values)
    /// takes them: one variance, the diagonal, or the whole matrix.
    fn values(&self) -> Vec<f64> {
        match self.form() {
            Form::Isotropic(variance) => vec![variance],
            Form::Diagonal(variances) => variances.to_vec(),
            Form::Blocks(_) => vecmath::packed_columns(self.to_dense().as_ref()).into_owned(),
            Form::Dense { matrix, .. } => vecmath::packed_columns(matrix).into_owned(),
        }
    }

    /// ln |C|.
    fn log_det(&self) -> f64 {
        match self.form() {
            Form::Isotropic(variance) => self.dim() as f64 * variance.ln(),
            Form::Diagonal(variances) => {
                let mut logs = variances.to_vec();
                vecmath::ln_in_place(&mut logs);
                logs.iter().sum()
            }
            Form::Blocks(blocks) => blocks.blocks().map(|(_, block)| block.log_det()).sum(),
            Form::Dense { factor, .. } => dense::cholesky_log_det(factor),
        }
    }

    /// `target += scale · C`.
    fn add_into(&self, mut target: MatMut<'_, f64>, scale: f64) {
        let dim = self.dim();
        assert_eq!(target.shape(), (dim, dim));
        for j in 0..dim {
            let rows = if self.is_diagonal() { j..j + 1 } else { 0..dim };
            for i in rows {
                target[(i, j)] += scale * self.entry(i, j);
            }
        }
    }

    /// Replaces each column r by L⁻¹ r.
    fn whiten(&self, columns: MatMut<'_, f64>) {
        match self.form() {
            Form::Dense { factor, .. } => dense::solve_lower(factor, columns),
            Form::Blocks(blocks) => blocks.apply(columns, Full::whiten),
            _ => scale_rows(columns, self.variances(), |v| v.sqrt().recip()),
        }
    }

    /// Replaces each column z by L z, which turns standard normal draws into draws of N(0, C).
    fn colour(&self, mut columns: MatMut<'_, f64>) {
        match self.form() {
            Form::Dense { factor, .. } => {
                let coloured = dense::product(factor, columns.as_ref());
                columns.copy_from(coloured);
            }
            Form::Blocks(blocks) => blocks.apply(columns, Full::colour),
            _ => scale_rows(columns, self.variances(), f64::sqrt),
        }
    }

    /// Replaces each column r by C⁻¹ r.
    fn solve(&self, columns: MatMut<'_, f64>) {
        match self.form() {
            Form::Dense { factor, .. } => dense::solve_cholesky(factor, columns),
            Form::Blocks(blocks) => blocks.apply(columns, Full::solve),
            _ => scale_rows(columns, self.variances(), f64::recip),
        }
    }

    /// L⁻¹, which is lower triangular.
    fn whitener(&self) -> Mat<f64> {
        let mut identity = Mat::identity(self.dim(), self.dim());
        self.whiten(identity.as_mut());
        identity
    }

    /// The map x ↦ L⁻¹ (x − `mean`), laid out for many points at once.
    fn whitening(&self, mean: Vec<f64>) -> Whitening {
        if !self.is_diagonal() {
            return Whitening::dense(mean, self.whitener().as_ref());
        }
        let variances = self.variances();
        Whitening::diagonal(mean, variances.iter().map(|v| v.sqrt().recip()).collect())
    }

    /// rᵀ C⁻¹ r.
    fn mahalanobis_squared(&self, residual: &[f64]) -> f64 {
        let mut white = residual.to_vec();
        self.whiten(MatMut::from_column_major_slice_mut(
            &mut white,
            residual.len(),
            1,
        ));
        vecmath::dot(&white, &white)
    }
}

impl Pattern {
    /// The entries that this covariance has.
    pub fn of(covariance: &impl Covariance) -> Self {
        match covariance.form() {
            Form::Dense { .. } => Self::Dense(covariance.dim()),
            Form::Blocks(blocks) => Self::Blocks(blocks.partition().clone()),
            _ => Self::Diagonal(covariance.dim()),
        }
    }
}

impl ScatterSum {
    /// The entries of a covariance.
    pub fn of(covariance: &impl Covariance) -> Self {
        let values = match covariance.form() {
            Form::Dense { .. } => covariance.values(),
            Form::Blocks(blocks) => blocks.blocks().flat_map(|(_, b)| b.values()).collect(),
            _ => covariance.variances(),
        };
        Self::from_values(values, Pattern::of(covariance))
    }
}

fn scale_rows(mut columns: MatMut<'_, f64>, mut variances: Vec<f64>, scale_of: fn(f64) -> f64) {
    assert_eq!(columns.nrows(), variances.len());
    for variance in &mut variances {
        *variance = scale_of(*variance);
    }
    let scales = faer::ColRef::from_slice(&variances);
    for j in 0..columns.ncols() {
        faer::zip!(columns.as_mut().col_mut(j), scales).for_each(|faer::unzip!(v, s)| *v *= *s);
    }
}
