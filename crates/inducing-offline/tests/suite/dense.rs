//! Textbook formulas, one kernel value at a time.

use faer::Mat;
use kernels::Kernel;
use vecmath::dense::{cholesky_in_place, cholesky_log_det, solve_lower};

/// Column-by-column Cholesky with given pivots.
pub struct Cholesky<'a> {
    kernel: &'a dyn Kernel,
    points: &'a Mat<f64>,
    columns: Vec<Vec<f64>>,
    pub residuals: Vec<f64>,
}

impl<'a> Cholesky<'a> {
    pub fn new(kernel: &'a dyn Kernel, points: &'a Mat<f64>, pivots: &[usize]) -> Self {
        let variance = |j| kernel.value(points.col_as_slice(j), points.col_as_slice(j));
        let residuals = (0..points.ncols()).map(variance).collect();
        let mut factor = Self {
            kernel,
            points,
            columns: Vec::new(),
            residuals,
        };
        pivots.iter().for_each(|&pivot| factor.add(pivot));
        factor
    }

    pub fn add(&mut self, pivot: usize) {
        let entry = |j| {
            let value = self
                .kernel
                .value(self.points.col_as_slice(j), self.points.col_as_slice(pivot));
            let explained: f64 = self
                .columns
                .iter()
                .map(|column| column[j] * column[pivot])
                .sum();
            (value - explained) / self.residuals[pivot].sqrt()
        };
        let column: Vec<f64> = (0..self.points.ncols()).map(entry).collect();
        for (residual, entry) in self.residuals.iter_mut().zip(&column) {
            *residual -= entry * entry;
        }
        self.columns.push(column);
    }

    pub fn largest(&self) -> f64 {
        self.residuals.iter().copied().fold(0.0, f64::max)
    }

    pub fn trace(&self) -> f64 {
        self.residuals.iter().sum()
    }

    /// From the N × N matrix Q + v I.
    pub fn elbo(&self, y: &[f64], v: f64) -> f64 {
        let n = y.len();
        let mut covariance = Mat::from_fn(n, n, |i, j| {
            let q: f64 = self
                .columns
                .iter()
                .map(|column| column[i] * column[j])
                .sum();
            q + if i == j { v } else { 0.0 }
        });
        cholesky_in_place(covariance.as_mut()).unwrap();
        let mut whitened = Mat::from_fn(n, 1, |i, _| y[i]);
        solve_lower(covariance.as_ref(), whitened.as_mut());
        let misfit: f64 = whitened.col(0).iter().map(|value| value * value).sum();
        let log_det = cholesky_log_det(covariance.as_ref());
        -0.5 * (n as f64 * std::f64::consts::TAU.ln() + log_det + misfit + self.trace() / v)
    }
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter()
        .zip(b)
        .map(|(a, b)| (a - b).powi(2))
        .sum::<f64>()
        .sqrt()
}

/// From each point to the nearest of `z`.
pub fn distances_to(z: &Mat<f64>, points: &Mat<f64>) -> Vec<f64> {
    let nearest = |j| {
        let all = (0..z.ncols()).map(|i| distance(z.col_as_slice(i), points.col_as_slice(j)));
        all.fold(f64::INFINITY, f64::min)
    };
    (0..points.ncols()).map(nearest).collect()
}

pub fn separation(z: &Mat<f64>) -> f64 {
    let pairs = (0..z.ncols()).flat_map(|j| (0..j).map(move |i| (i, j)));
    pairs
        .map(|(i, j)| distance(z.col_as_slice(i), z.col_as_slice(j)))
        .fold(f64::INFINITY, f64::min)
}
