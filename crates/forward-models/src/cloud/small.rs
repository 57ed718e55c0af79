//! Symmetric matrices of a few rows. There are thousands for each observation, so a general
//! routine's overhead would outweigh their arithmetic.

use gmm::covariance::Full;

/// Factors a matrix, after the least inflation of its diagonal that rounding calls for.
pub(crate) fn factored(dim: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Full> {
    [1e-14, 1e-11, 1e-8].into_iter().find_map(|jitter| {
        let inflated = |i, j| entry(i, j) * if i == j { 1.0 + jitter } else { 1.0 };
        Full::from_lower(dim, inflated).ok()
    })
}

/// The sum of the logs of these diagonal entries of the lower factor.
pub(super) fn log_pivots(matrix: &Full, rows: impl Iterator<Item = usize>) -> f64 {
    let (mut log, mut product) = (0.0, 1.0_f64);
    for row in rows {
        product *= matrix.factor()[(row, row)];
        if !(1e-100..1e100).contains(&product) {
            (log, product) = (log + product.ln(), 1.0);
        }
    }
    log + product.ln()
}

/// Replaces `values` with L⁻ᵀ `values`, for the leading block of the matrix's lower factor L.
pub(super) fn solve_transposed(matrix: &Full, values: &mut [f64]) {
    let factor = matrix.factor();
    for i in (0..values.len()).rev() {
        let known: f64 = (i + 1..values.len())
            .map(|j| factor[(j, i)] * values[j])
            .sum();
        values[i] = (values[i] - known) / factor[(i, i)];
    }
}

/// Replaces `values` with the matrix's inverse times them.
pub(crate) fn solve(matrix: &Full, values: &mut [f64]) {
    let factor = matrix.factor();
    for i in 0..values.len() {
        let known: f64 = (0..i).map(|j| factor[(i, j)] * values[j]).sum();
        values[i] = (values[i] - known) / factor[(i, i)];
    }
    solve_transposed(matrix, values);
}

/// The inverse of a matrix of `dim` rows.
pub(crate) fn inverse(matrix: &Full, dim: usize) -> Option<Full> {
    let mut columns = vec![0.0; dim * dim];
    for (j, column) in columns.chunks_exact_mut(dim).enumerate() {
        column[j] = 1.0;
        solve(matrix, column);
    }
    factored(dim, |i, j| columns[i + j * dim])
}

/// Up to `count` steps of a pivoted Cholesky factorisation: the coordinates, led by those that vary
/// most once the earlier ones are known, and the direction that goes with each leader, end to end.
pub(crate) fn widest_directions(
    dim: usize,
    count: usize,
    entry: impl Fn(usize, usize) -> f64,
) -> (Vec<usize>, Vec<f64>) {
    let mut order: Vec<usize> = (0..dim).collect();
    let mut variances: Vec<f64> = (0..dim).map(|j| entry(j, j)).collect();
    let mut directions = vec![0.0; dim * count.min(dim)];
    for position in 0..count.min(dim) {
        order[position..].sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
        let (earlier, direction) = directions.split_at_mut(position * dim);
        let pivot = order[position];
        let scale = variances[pivot]
            .max(1e-14 * entry(pivot, pivot))
            .sqrt()
            .recip();
        for &j in &order[position..] {
            let known: f64 = earlier.chunks_exact(dim).map(|d| d[j] * d[pivot]).sum();
            direction[j] = (entry(j, pivot) - known) * scale;
            variances[j] -= direction[j] * direction[j];
        }
    }
    (order, directions)
}
