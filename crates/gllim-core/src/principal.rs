//! Leading principal directions by subspace iteration.

use faer::{Mat, MatRef};
use rand::RngExt;
use vecmath::dense;

/// The falling eigenvalues of `columns columnsᵀ` and their unit eigenvectors, approximately.
///
/// There are at most `rank`, and none past the rank of `columns`. More `steps`, and `spare`
/// directions carried beyond those asked for, make them more accurate.
pub(crate) fn leading_directions(
    columns: MatRef<'_, f64>,
    rank: usize,
    spare: usize,
    steps: usize,
    seed: u64,
) -> (Vec<f64>, Mat<f64>) {
    let width = (rank + spare).min(columns.nrows()).min(columns.ncols());
    let mut rng = run_control::stream(seed, 0);
    let mut scores = Mat::from_fn(columns.ncols(), width, |_, _| {
        rng.random::<f32>() as f64 - 0.5
    });
    for _ in 0..steps {
        let basis = orthonormal(dense::product(columns, scores.as_ref()));
        scores = orthonormal(dense::product(columns.transpose(), basis.as_ref()));
    }
    // The scores are orthonormal, so what these directions explain never exceeds the whole.
    let spanning = dense::product(columns, scores.as_ref());
    let gram = dense::product(spanning.transpose(), spanning.as_ref());
    let (values, rotation) = match gram.nrows() {
        0 => None,
        _ => dense::symmetric_eigen(gram.as_ref()),
    }
    .unwrap_or((Vec::new(), Mat::zeros(gram.nrows(), 0)));
    let least = 1e-14 * values.last().unwrap_or(&0.0);
    let kept: Vec<f64> = values
        .iter()
        .rev()
        .take(rank)
        .copied()
        .filter(|value| *value > least)
        .collect();
    let rotation = Mat::from_fn(gram.nrows(), kept.len(), |i, j| {
        rotation[(i, values.len() - 1 - j)] / kept[j].sqrt()
    });
    (kept, dense::product(spanning.as_ref(), rotation.as_ref()))
}

/// An orthonormal basis of the columns, by Gram–Schmidt applied twice.
fn orthonormal(mut matrix: Mat<f64>) -> Mat<f64> {
    let mut kept = 0;
    let mut column = vec![0.0; matrix.nrows()];
    for j in 0..matrix.ncols() {
        column.copy_from_slice(matrix.col_as_slice(j));
        let before = vecmath::dot(&column, &column);
        for earlier in (0..kept).chain(0..kept) {
            let share = vecmath::dot(&column, matrix.col_as_slice(earlier));
            vecmath::add_scaled(&mut column, -share, matrix.col_as_slice(earlier));
        }
        let after = vecmath::dot(&column, &column);
        if after > 1e-26 * before && after.is_normal() {
            let scale = after.sqrt().recip();
            for (out, value) in matrix.col_as_slice_mut(kept).iter_mut().zip(&column) {
                *out = value * scale;
            }
            kept += 1;
        }
    }
    matrix.truncate(matrix.nrows(), kept);
    matrix
}
