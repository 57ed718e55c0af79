//! The Cholesky factorisation of a matrix in a slice, column by column, with no allocation.
//!
//! It suits the thousands of small matrices for which a blocked routine would take longer to
//! start than to finish.

use faer::MatMut;

/// Up to this size a plain loop is faster than the blocked routine.
const SMALL_DIM: usize = 16;

/// Replaces the lower triangle of a `dim` × `dim` matrix with its factor L. Entries above the
/// diagonal are not read. The error is the index of the first pivot that is not positive.
pub fn factor(lower: &mut [f64], dim: usize) -> Result<(), usize> {
    if dim > SMALL_DIM {
        let matrix = MatMut::from_column_major_slice_mut(&mut lower[..dim * dim], dim, dim);
        return crate::dense::cholesky_in_place(matrix);
    }
    for j in 0..dim {
        let (done, rest) = lower.split_at_mut(j * dim);
        let column = &mut rest[j..dim];
        for earlier in done.chunks_exact(dim) {
            for (value, factor) in column.iter_mut().zip(&earlier[j..]) {
                *value -= factor * earlier[j];
            }
        }
        if !(column[0].is_normal() && column[0] > 0.0) {
            return Err(j);
        }
        let pivot = column[0].sqrt();
        for value in column {
            *value /= pivot;
        }
    }
    Ok(())
}

/// Replaces `values` with L⁻¹ `values`. With fewer than `dim`, L's leading block is used.
pub fn solve_lower(factor: &[f64], dim: usize, values: &mut [f64]) {
    for j in 0..values.len() {
        let column = &factor[j * dim + j..(j + 1) * dim];
        let known = values[j] / column[0];
        values[j] = known;
        for (value, entry) in values[j + 1..].iter_mut().zip(&column[1..]) {
            *value -= entry * known;
        }
    }
}

/// Replaces `values` with L⁻ᵀ `values`. With fewer than `dim`, L's leading block is used.
pub fn solve_transposed(factor: &[f64], dim: usize, values: &mut [f64]) {
    for j in (0..values.len()).rev() {
        let column = &factor[j * dim + j..(j + 1) * dim];
        let later = values[j + 1..].iter().zip(&column[1..]);
        let known: f64 = later.map(|(value, entry)| value * entry).sum();
        values[j] = (values[j] - known) / column[0];
    }
}

/// Replaces `values` with (L Lᵀ)⁻¹ `values`.
pub fn solve(factor: &[f64], dim: usize, values: &mut [f64]) {
    solve_lower(factor, dim, values);
    solve_transposed(factor, dim, values);
}

/// ln |L Lᵀ|, with one logarithm for many pivots.
pub fn log_det(factor: &[f64], dim: usize) -> f64 {
    let (mut log, mut product) = (0.0, 1.0_f64);
    for pivot in factor.iter().step_by(dim + 1).take(dim) {
        product *= pivot;
        if !(1e-100..1e100).contains(&product) {
            (log, product) = (log + product.ln(), 1.0);
        }
    }
    2.0 * (log + product.ln())
}
