//! Symmetric matrices of a few rows. There are thousands for each observation.

use vecmath::cholesky;
use vecmath::order::sort_by_key;

/// The lower factor L of a positive definite matrix L Lᵀ.
#[derive(Clone, Debug)]
pub(crate) struct Cholesky {
    dim: usize,
    lower: Vec<f64>,
}

impl Cholesky {
    /// Factors a matrix, after the least inflation of its diagonal that rounding calls for.
    pub fn new(dim: usize, entry: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let mut lower = Vec::with_capacity(dim * dim);
        for jitter in [1e-14, 1e-11, 1e-8] {
            lower.clear();
            for j in 0..dim {
                lower.resize(j * dim + j, 0.0);
                lower.push(entry(j, j) * (1.0 + jitter));
                lower.extend((j + 1..dim).map(|i| entry(i, j)));
            }
            if cholesky::factor(&mut lower, dim).is_ok() {
                return Some(Self { dim, lower });
            }
        }
        None
    }

    /// A diagonal entry of L.
    pub fn pivot(&self, row: usize) -> f64 {
        self.lower[row * (self.dim + 1)]
    }

    /// The sum of the logs of these diagonal entries of L.
    pub fn log_pivots(&self, rows: impl Iterator<Item = usize>) -> f64 {
        let (mut log, mut product) = (0.0, 1.0_f64);
        for row in rows {
            product *= self.pivot(row);
            if !(1e-100..1e100).contains(&product) {
                (log, product) = (log + product.ln(), 1.0);
            }
        }
        log + product.ln()
    }

    /// Replaces `values` with L⁻ᵀ `values`, for the leading block of L.
    pub fn solve_transposed(&self, values: &mut [f64]) {
        cholesky::solve_transposed(&self.lower, self.dim, values);
    }

    /// Replaces `values` with the matrix's inverse times them.
    pub fn solve(&self, values: &mut [f64]) {
        cholesky::solve(&self.lower, self.dim, values);
    }

    /// The matrix's inverse, row after row.
    pub fn inverse(&self) -> Vec<f64> {
        let mut rows = vec![0.0; self.dim * self.dim];
        for (j, row) in rows.chunks_exact_mut(self.dim).enumerate() {
            row[j] = 1.0;
            self.solve(row);
        }
        rows
    }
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
        sort_by_key(&mut order[position..], |&j| -variances[j]);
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
