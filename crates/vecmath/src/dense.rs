//! faer's dense algebra on the calling thread.
//!
//! faer's high-level calls read a process-wide thread setting, which would make results depend on
//! it. These never do. They are also not generic, so faer's kernels are compiled once.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{evd, matmul, triangular_solve};
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// `out = scale · a b`, or `out += scale · a b` with [`Accum::Add`].
pub fn multiply(out: MatMut<f64>, accum: Accum, a: MatRef<f64>, b: MatRef<f64>, scale: f64) {
    matmul::matmul(out, accum, a, b, scale, Par::Seq);
}

/// `a b`, in a new matrix.
pub fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    multiply(out.as_mut(), Accum::Replace, a, b, 1.0);
    out
}

/// [`multiply`] for the lower triangle of `out` alone, at half the cost.
pub fn multiply_lower(out: MatMut<f64>, accum: Accum, a: MatRef<f64>, b: MatRef<f64>, scale: f64) {
    let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(out, lower, accum, a, whole, b, whole, scale, Par::Seq);
}

/// Replaces a symmetric matrix, given by its lower triangle, with its lower Cholesky factor.
///
/// The error is the index of the first pivot that is not positive.
pub fn cholesky_in_place(mut matrix: MatMut<f64>) -> Result<(), usize> {
    let size = matrix.nrows();
    let scratch = llt::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
    llt::cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )
    .map_err(|llt::LltError::NonPositivePivot { index }| index)?;
    for j in 1..size {
        matrix.as_mut().col_mut(j).subrows_mut(0, j).fill(0.0);
    }
    Ok(())
}

/// Replaces `rhs` with `L⁻¹ rhs`.
pub fn solve_lower(lower: MatRef<f64>, rhs: MatMut<f64>) {
    triangular_solve::solve_lower_triangular_in_place(lower, rhs, Par::Seq);
}

/// Replaces `rhs` with `L⁻ᵀ rhs`.
pub fn solve_lower_transposed(lower: MatRef<f64>, rhs: MatMut<f64>) {
    triangular_solve::solve_upper_triangular_in_place(lower.transpose(), rhs, Par::Seq);
}

/// Replaces `rhs` with `(L Lᵀ)⁻¹ rhs`.
pub fn solve_cholesky(lower: MatRef<f64>, mut rhs: MatMut<f64>) {
    solve_lower(lower, rhs.as_mut());
    solve_lower_transposed(lower, rhs);
}

/// `L⁻¹`, by panels of columns that skip its zeros.
pub fn invert_lower(lower: MatRef<f64>) -> Mat<f64> {
    const PANEL: usize = 64;
    let mut inverse = Mat::identity(lower.nrows(), lower.nrows());
    for start in (0..lower.ncols()).step_by(PANEL) {
        let columns = start..lower.ncols().min(start + PANEL);
        solve_lower(
            lower.get(start.., start..),
            inverse.get_mut(start.., columns),
        );
    }
    inverse
}

/// `ln |L Lᵀ|`.
pub fn cholesky_log_det(lower: MatRef<f64>) -> f64 {
    2.0 * (0..lower.nrows()).map(|i| lower[(i, i)].ln()).sum::<f64>()
}

/// Rising eigenvalues, and eigenvectors as columns, of a symmetric matrix given by its lower
/// triangle. `None` if it is not finite.
pub fn symmetric_eigen(matrix: MatRef<f64>) -> Option<(Vec<f64>, Mat<f64>)> {
    let size = matrix.nrows();
    let (mut values, mut vectors) = (Diag::zeros(size), Mat::zeros(size, size));
    let with_vectors = evd::ComputeEigenvectors::Yes;
    let scratch =
        evd::self_adjoint_evd_scratch::<f64>(size, with_vectors, Par::Seq, Default::default());
    evd::self_adjoint_evd(
        matrix,
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Default::default(),
    )
    .ok()?;
    let values: Vec<f64> = values.column_vector().iter().copied().collect();
    crate::first_non_finite(&values)
        .is_none()
        .then_some((values, vectors))
}
