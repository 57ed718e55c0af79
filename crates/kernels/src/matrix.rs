//! Whole kernel matrices: checked, and made on every thread.

use faer::{Mat, MatMut, MatRef};
use run_control::{Observer, Silent, Stage, for_each_chunk};

use crate::{Kernel, KernelError, check_points};

/// About this many entries make one piece of parallel work.
const PIECE_VALUES: usize = 1 << 17;

/// The matrix of k(aᵢ, bⱼ).
pub fn matrix(
    kernel: &dyn Kernel,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
) -> Result<Mat<f64>, KernelError> {
    let mut out = zero_matrix(a.ncols(), b.ncols())?;
    fill_matrix(kernel, a, b, out.as_mut(), &Silent)?;
    Ok(out)
}

/// Writes `out[(i, j)]` = k(aᵢ, bⱼ). Panics if `out` has another shape.
pub fn fill_matrix(
    kernel: &dyn Kernel,
    a: MatRef<'_, f64>,
    b: MatRef<'_, f64>,
    out: MatMut<'_, f64>,
    observer: &dyn Observer,
) -> Result<(), KernelError> {
    assert_eq!(out.shape(), (a.ncols(), b.ncols()));
    check_points(a)?;
    check_points(b)?;
    if a.nrows() != b.nrows() {
        return Err(KernelError::Dimension {
            expected: a.nrows(),
            found: b.nrows(),
        });
    }
    kernel.check_dimension(a.nrows())?;

    // Pieces are cut from the longer side, so that each prepares few points for many entries.
    let (a, b, out) = if a.ncols() >= b.ncols() {
        (a, b, out)
    } else {
        (b, a, out.transpose_mut())
    };
    let height = (PIECE_VALUES / b.ncols().max(1)).clamp(256, 2048) / 256 * 256;
    let stage = Stage::begin(observer, "kernel matrix", a.ncols())?;
    let (mut pieces, mut rest) = (Vec::new(), out);
    while rest.nrows() > 0 {
        let rows = height.min(rest.nrows());
        let (piece, below) = rest.split_at_row_mut(rows);
        pieces.push(piece);
        rest = below;
    }
    Ok(for_each_chunk(&mut pieces, 1, |i, piece| {
        let rows = piece[0].nrows();
        kernel.block(a.subcols(i * height, rows), b, piece[0].as_mut());
        stage.advance(rows)
    })?)
}

/// A matrix of zeros, or an error when there is no memory for it.
pub fn zero_matrix(rows: usize, columns: usize) -> Result<Mat<f64>, KernelError> {
    vecmath::try_zero_matrix(rows, columns).ok_or(KernelError::TooLarge { rows, columns })
}
